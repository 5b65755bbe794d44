//! RFC 6570 templates, parsed for matching. The RFC defines only expansion, and servers differ in how
//! they invert it, so a match accounts for every way to assign the variables.

#[derive(Debug)]
pub(crate) struct UriTemplate<'a> {
    pub(crate) text: &'a str,
    /// Everything before the query.
    path: Vec<Part<'a>>,
    pub(crate) query: Vec<QueryParameter<'a>>,
}

#[derive(Debug)]
enum Part<'a> {
    Literal(&'a str),
    Variable {
        /// Keeps a `:N` modifier, since a truncated value is not the variable's value.
        name: &'a str,
        /// Omitted with the variable if that is undefined. Without one, the variable is required.
        prefix: String,
        spans_segments: bool,
    },
}

#[derive(Debug)]
pub(crate) struct QueryParameter<'a> {
    pub(crate) key: &'a str,
    /// Empty unless the value is exactly one variable.
    pub(crate) variable: &'a str,
}

/// The outcomes over all assignments of a template's variables. Both are false if there is none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PathMatch {
    /// Some assignment gives every constrained variable one of its expected values.
    pub(crate) satisfies: bool,
    /// Some assignment does not.
    pub(crate) violates: bool,
}

impl<'a> UriTemplate<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let query_start = ["{?", "{&", "?"].iter().filter_map(|start| text.find(start)).min();
        let (path, query) = text.split_at(query_start.unwrap_or(text.len()));
        Self { text, path: parse_path(path), query: parse_query(query) }
    }

    pub(crate) fn list_variables(&self) -> impl Iterator<Item = &'a str> {
        let in_path = self.path.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(*name),
            Part::Literal(_) => None,
        });
        in_path.chain(self.query.iter().map(|parameter| parameter.variable))
    }

    /// `get_expected` returns the distinct values that a variable may have, or `None` for any value.
    /// It takes time linear in `path` for each part of the template.
    pub(crate) fn match_path<'v>(
        &self,
        path: &str,
        get_expected: impl Fn(&str) -> Option<&'v [String]>,
    ) -> PathMatch {
        let path = path.as_bytes();
        // Indexed by the offset in `path` at which the parts so far end.
        let mut states = vec![PathMatch { satisfies: true, violates: false }];
        states.resize(path.len() + 1, PathMatch::default());
        for part in &self.path {
            states = match part {
                Part::Literal(literal) => match_literal(path, &states, literal),
                Part::Variable { name, prefix, spans_segments } => {
                    let expected = get_expected(name);
                    let starts = match_literal(path, &states, prefix);
                    let mut ends = match_variable(path, &starts, *spans_segments, expected);
                    if !prefix.is_empty() {
                        for (end, omitted) in ends.iter_mut().zip(&states) {
                            end.satisfies |= omitted.satisfies && expected.is_none();
                            end.violates |=
                                omitted.violates || (omitted.satisfies && expected.is_some());
                        }
                    }
                    ends
                }
            };
        }
        states.pop().unwrap_or_default()
    }
}

/// Ignores case, as a server may in a scheme or a host.
fn match_literal(path: &[u8], starts: &[PathMatch], literal: &str) -> Vec<PathMatch> {
    let match_ending_at = |end: usize| {
        let start = end.checked_sub(literal.len())?;
        let is_equal = path.get(start..end)?.eq_ignore_ascii_case(literal.as_bytes());
        if is_equal { starts.get(start).copied() } else { None }
    };
    (0..=path.len()).map(|end| match_ending_at(end).unwrap_or_default()).collect()
}

fn match_variable(
    path: &[u8],
    starts: &[PathMatch],
    spans_segments: bool,
    expected: Option<&[String]>,
) -> Vec<PathMatch> {
    let mut ends = vec![PathMatch::default()];
    // Both cover the offsets from which a value can reach the current byte.
    let mut satisfying_start_count = 0;
    let mut has_violating_start = false;
    for (index, (&byte, start)) in path.iter().zip(starts).enumerate() {
        satisfying_start_count += usize::from(start.satisfies);
        has_violating_start |= start.violates;
        if byte == b'/' && !spans_segments {
            satisfying_start_count = 0;
            has_violating_start = false;
        }
        let is_match_at_index = |value: &&String| {
            let before = path.get(..=index).and_then(|head| head.strip_suffix(value.as_bytes()));
            (spans_segments || !value.contains('/'))
                && before.and_then(|before| starts.get(before.len())).is_some_and(|at| at.satisfies)
        };
        let expected_count = expected.map_or(satisfying_start_count, |values| {
            values.iter().filter(is_match_at_index).count()
        });
        ends.push(PathMatch {
            satisfies: expected_count > 0,
            violates: has_violating_start || satisfying_start_count > expected_count,
        });
    }
    ends
}

fn parse_path(mut rest: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((literal, tail)) = rest.split_once('{') {
        parts.push(Part::Literal(literal));
        // An unclosed expression becomes an unnamed variable that matches anything.
        let (expression, tail) = tail.split_once('}').unwrap_or(("+", ""));
        let names = expression.trim_start_matches(['+', '#', '.', '/', ';']);
        let operator = expression.strip_suffix(names).unwrap_or_default();
        for (index, name) in names.split(',').map(str::trim).enumerate() {
            let spans_segments = matches!(operator, "+" | "#") || name.ends_with('*');
            let name = name.trim_end_matches('*');
            let prefix = match operator {
                ";" => format!(";{name}="),
                "." | "/" => operator.to_owned(),
                _ if index > 0 => ",".to_owned(),
                "#" => operator.to_owned(),
                _ => String::new(),
            };
            parts.push(Part::Variable { name, prefix, spans_segments });
        }
        rest = tail;
    }
    parts.push(Part::Literal(rest));
    parts
}

/// Reads both `{?a,b}{&c}` and `?key={a}&fixed=1`.
fn parse_query(query: &str) -> Vec<QueryParameter<'_>> {
    let mut parameters = Vec::new();
    for item in query.split(['?', '&']).map(|item| item.trim_end_matches('{')) {
        if let Some((key, value)) = item.split_once('=') {
            let variable = value.strip_circumfix('{', '}').unwrap_or_default();
            parameters.push(QueryParameter { key, variable: variable.trim_start_matches('+') });
        } else {
            let names = item.split('}').next().unwrap_or_default().split(',');
            let names = names.map(|name| name.trim().trim_end_matches('*'));
            parameters.extend(names.map(|name| QueryParameter { key: name, variable: name }));
        }
    }
    parameters.retain(|parameter| !parameter.key.is_empty());
    parameters
}
