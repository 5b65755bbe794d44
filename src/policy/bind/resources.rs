//! `bind` for resources. A URI is forwarded unchanged, so it is permitted only if every template match
//! that a server could find has the caller's value in each bound variable.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use wildmatch::WildMatch;

use super::{build_denial, matches_any};
use crate::auth::Caller;
use crate::catalog::{Tool, UriTemplate};
use crate::error::CallError;
use crate::json;

const MAX_URI_BYTES: usize = 8_192;
const MAX_DECODING_ROUNDS: usize = 3;
/// The characters that RFC 6570 percent-encodes in a simple expansion.
const ENCODED_CHARACTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Decides which resources of one server with `bind` one caller may read.
#[derive(Debug)]
pub(crate) struct ResourceFilter<'a> {
    templates: Vec<UriTemplate<'a>>,
    exemptions: Vec<WildMatch>,
    /// Each bound name, with the caller's value both plain and percent-encoded.
    caller_values: Vec<(&'a str, Vec<String>)>,
}

impl<'a> ResourceFilter<'a> {
    /// `None` if the server of `entry` has no `bind`.
    pub(crate) fn new(caller: &'a Caller, entry: &'a Tool) -> Option<Self> {
        let config = entry.get_server_config().filter(|config| !config.bind.is_empty())?;
        let caller_values = config.bind.iter().map(|(name, &binding)| {
            let mut encodings = caller.get_bound_value(binding).map_or_default(|value| {
                vec![value.to_owned(), utf8_percent_encode(value, ENCODED_CHARACTERS).to_string()]
            });
            encodings.dedup();
            (name.as_str(), encodings)
        });
        Some(Self {
            templates: caller.access.catalog.parse_uri_templates(entry.server()),
            exemptions: config.unbound_resources.iter().map(|glob| WildMatch::new(glob)).collect(),
            caller_values: caller_values.collect(),
        })
    }

    pub(crate) fn permits_uri(&self, uri: &str) -> bool {
        let Some(decodings) = decode_without_traversal(uri) else { return false };
        if self.exemptions.iter().any(|glob| glob.matches(uri)) {
            return true;
        }
        let has_foreign_match = |text: &String| {
            is_ambiguous(text)
                || self.templates.iter().any(|template| self.has_foreign_match(template, text))
        };
        self.templates.iter().any(|template| self.has_caller_match(template, uri))
            && !decodings.iter().any(has_foreign_match)
    }

    pub(super) fn check_read(&self, uri: &str) -> Result<(), CallError> {
        self.permits_uri(uri).ok_or_else(|| {
            build_denial(
                "the server has `bind`, and `uri` neither matches a resource template with your own \
                 value in the bound variable nor is in `unboundResources`",
            )
        })
    }

    /// Refuses a list request if [`Self::permits_uri`] would reject every item.
    pub(super) fn check_list(&self) -> Result<(), CallError> {
        let has_bound_template = self.templates.iter().any(|template| self.is_bound(template));
        (has_bound_template || !self.exemptions.is_empty()).ok_or_else(|| {
            build_denial(
                "the server has `bind`, but no resource template with a bound variable and no \
                 `unboundResources`",
            )
        })
    }

    /// Yields nothing if no pinned template equals `template_text`.
    pub(super) fn list_variables(&self, template_text: &str) -> impl Iterator<Item = &'a str> {
        let template = self.templates.iter().find(|template| template.text == template_text);
        template.into_iter().flat_map(UriTemplate::list_variables)
    }

    fn get_caller_values(&self, variable: &str) -> Option<&[String]> {
        let (_, values) =
            self.caller_values.iter().find(|(name, _)| json::eq_ignore_case(variable, name))?;
        Some(values)
    }

    fn is_bound(&self, template: &UriTemplate<'_>) -> bool {
        template.list_variables().any(|variable| self.get_caller_values(variable).is_some())
    }

    fn has_caller_match(&self, template: &UriTemplate<'_>, uri: &str) -> bool {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let is_declared = |(key, value): (&str, &str)| {
            template.query.iter().any(|parameter| {
                // A server may or may not decode `+` as a space.
                parameter.key == key
                    && !(value.contains('+')
                        && self.get_caller_values(parameter.variable).is_some())
            })
        };
        self.is_bound(template)
            && split_query(query).all(is_declared)
            && template.match_path(path, |variable| self.get_caller_values(variable)).satisfies
    }

    /// Whether `template` can match `uri` without the caller's value in a bound variable.
    fn has_foreign_match(&self, template: &UriTemplate<'_>, uri: &str) -> bool {
        let is_foreign = |path: &str, query: &str| {
            let outcome = template.match_path(path, |variable| self.get_caller_values(variable));
            outcome.violates
                || (outcome.satisfies
                    && !(self.is_bound(template) && self.has_caller_query(template, query)))
        };
        match uri.split_once('?') {
            None => is_foreign(uri, ""),
            // A server that matches by regular expression lets a variable run past the `?`.
            Some((path, query)) => {
                is_foreign(path, query) || (template.query.is_empty() && is_foreign(uri, ""))
            }
        }
    }

    fn has_caller_query(&self, template: &UriTemplate<'_>, query: &str) -> bool {
        template.query.iter().all(|parameter| {
            let Some(caller_values) = self.get_caller_values(parameter.variable) else {
                return true;
            };
            let mut pairs = split_query(query)
                .filter(|(key, _)| json::eq_ignore_case(key, parameter.key))
                .peekable();
            pairs.peek().is_some()
                && pairs.all(|(_, value)| caller_values.iter().any(|expected| expected == value))
        })
    }
}

pub(super) fn is_exempt_template(entry: &Tool, template: &str) -> bool {
    entry.get_server_config().is_some_and(|config| matches_any(&config.unbound_resources, template))
        && decode_without_traversal(template).is_some()
}

/// Returns `text` and the result of each round of percent-decoding it. Returns `None` if any of them
/// could resolve to a parent path, or if `text` exceeds `MAX_URI_BYTES` or `MAX_DECODING_ROUNDS`.
pub(super) fn decode_without_traversal(text: &str) -> Option<Vec<String>> {
    if text.len() > MAX_URI_BYTES {
        return None;
    }
    let mut decodings = Vec::new();
    let mut current = text.to_owned();
    for _ in 0..=MAX_DECODING_ROUNDS {
        // URL parsers drop tabs and newlines, and read a backslash as a slash.
        let has_traversal = current
            .contains(|character: char| character == '\\' || character.is_control())
            || current
                .split(['/', '?', '#', '&', '=', ';', ',', ':'])
                .any(|segment| segment.trim() == "..");
        if has_traversal {
            return None;
        }
        let decoded = percent_decode_str(&current).decode_utf8_lossy().into_owned();
        let is_final = decoded == current;
        decodings.push(std::mem::replace(&mut current, decoded));
        if is_final {
            return Some(decodings);
        }
    }
    None
}

/// Whether parsers disagree on the components of `uri`, or normalization would shift its segments.
/// An empty segment also makes the remainder an absolute path.
fn is_ambiguous(uri: &str) -> bool {
    let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
    let hierarchy = path.split_once(':').map_or(path, |(_, rest)| rest.trim_start_matches('/'));
    uri.contains('#')
        || query.contains('?')
        || hierarchy.contains("//")
        || hierarchy.split('/').any(|segment| segment == ".")
}

fn split_query(query: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = query.split(['&', ';']).filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}
