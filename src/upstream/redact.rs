//! A server's `redact` rules. Each replaces the spans that it matches with `[redacted:NAME]`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::value::RawValue;

use super::{Reply, UpstreamError};
use crate::config::{KnownFormat, Redaction};
use crate::json::{self, Object, Position};

/// Formats with a fixed prefix, which ordinary text does not match.
const TOKEN_RULES: [(&str, &str); 10] = [
    (
        "private_key",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    ),
    ("aws_key", r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)"),
    ("github_token", r"(?:gh[opusr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{22,})"),
    ("gitlab_token", r"glpat-[A-Za-z0-9_-]{20,}"),
    ("slack_token", r"xox[abeprs]-[A-Za-z0-9-]{10,}"),
    ("stripe_key", r"(?-u:\b)(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    ("model_api_key", r"(?-u:\b)sk-(?:(?:ant|proj|svcacct)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})"),
    ("google_key", r"AIza[A-Za-z0-9_-]{35}"),
    ("npm_token", r"npm_[A-Za-z0-9]{36}"),
    ("jwt", r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}"),
];
const CARD_RULE: (&str, &str) = (
    "card",
    r"(?-u:\b)(?:3[47][0-9]{2}[ -]?[0-9]{6}[ -]?[0-9]{5}|(?:2[2-7]|[3-6][0-9])[0-9]{2}(?:[ -]?[0-9]{4}){3}|[2-6][0-9]{12,18})(?-u:\b)",
);

const WORD_START: &str = r"(?-u:\b)";
/// In JSON inside a text, an escape that ends in a letter may come right before a word.
const ESCAPED_WORD_START: &str = r"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|(?-u:\b))";

/// The number of matches of each rule during one call.
#[derive(Debug, Default)]
pub(crate) struct RedactionCounts(Mutex<BTreeMap<String, usize>>);

/// A server's rules, which are compiled on first use.
#[derive(Debug)]
pub(super) struct Redactor {
    sources: Vec<RuleSource>,
    rules: OnceCell<Vec<Rule>>,
}

/// Applies a server's rules to one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct RedactionFilter<'a> {
    rules: &'a [Rule],
    counts: &'a RedactionCounts,
}

/// A rule before it is compiled.
#[derive(Debug, PartialEq)]
pub(super) struct RuleSource {
    name: Cow<'static, str>,
    pattern: Cow<'static, str>,
}

#[derive(Debug)]
struct Rule {
    name: String,
    pattern: Regex,
    is_card: bool,
    /// Whether a match may begin with a JSON escape, which is not replaced.
    may_start_with_escape: bool,
}

/// Returns a regular expression that matches any of the well-known token formats.
pub(crate) fn build_token_pattern() -> String {
    TOKEN_RULES.map(|(_, pattern)| pattern).join("|")
}

pub(super) fn list_rule_sources(configs: &[Redaction]) -> Vec<RuleSource> {
    let to_source = |(name, pattern): (&'static str, &'static str)| RuleSource {
        name: name.into(),
        pattern: pattern.into(),
    };
    let mut sources = Vec::new();
    for config in configs {
        match config {
            Redaction::Known(KnownFormat::Tokens) => sources.extend(TOKEN_RULES.map(to_source)),
            Redaction::Known(KnownFormat::Cards) => sources.push(to_source(CARD_RULE)),
            Redaction::Custom { name, pattern } => {
                sources.push(RuleSource {
                    name: name.clone().into(),
                    pattern: pattern.clone().into(),
                });
            }
        }
    }
    sources
}

impl RedactionCounts {
    pub(crate) fn into_counts(self) -> BTreeMap<String, usize> {
        self.0.into_inner()
    }

    fn add_matches(&self, rule_name: &str, match_count: usize) {
        let mut counts = self.0.lock();
        match counts.get_mut(rule_name) {
            Some(count) => *count += match_count,
            None => _ = counts.insert(rule_name.to_owned(), match_count),
        }
    }
}

impl Redactor {
    pub(super) fn new(configs: &[Redaction]) -> Self {
        Self { sources: list_rule_sources(configs), rules: OnceCell::new() }
    }

    pub(super) fn create_filter<'a>(
        &'a self,
        counts: &'a RedactionCounts,
    ) -> Result<RedactionFilter<'a>, UpstreamError> {
        let rules =
            self.rules.get_or_try_init(|| self.sources.iter().map(Rule::from_source).collect())?;
        Ok(RedactionFilter { rules, counts })
    }
}

impl RedactionFilter<'_> {
    pub(super) fn redact_reply(self, reply: Reply) -> Reply {
        match reply {
            Reply::Result(result) => Reply::Result(self.redact_object(result)),
            Reply::Error(_) if self.rules.is_empty() => reply,
            Reply::Error(error) => {
                // An error that is not an object becomes `{}`, so it cannot bypass the rules.
                let error = Object::parse_or_empty(error.get()).into_owned();
                Reply::Error(json::to_raw(&self.redact_object(error)))
            }
        }
    }

    /// Leaves the members that the protocol interprets unchanged.
    pub(super) fn redact_object(self, mut object: Object<'static>) -> Object<'static> {
        if !self.rules.is_empty() {
            object.replace_values(|key, value| match key {
                "requestState" | "resultType" | "nextCursor" | "code" | "progress" | "total"
                | "level" | "ttlMs" => None,
                _ => match self.redact_json(value.get()) {
                    Cow::Borrowed(_) => None,
                    // Fails closed: invalid JSON becomes `null`, and not the original value.
                    Cow::Owned(redacted) => {
                        Some(RawValue::from_string(redacted).unwrap_or_default())
                    }
                },
            });
        }
        object
    }

    pub(super) fn redact_json(self, text: &str) -> Cow<'_, str> {
        if self.rules.is_empty() {
            return Cow::Borrowed(text);
        }
        json::edit_scalars(text, |position, content| {
            // Replacing an accidental match inside an image would only corrupt it.
            let is_binary = matches!(position, Position::String("data" | "blob"))
                && content.len() > 256
                && content
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
            if is_binary { None } else { self.apply_rules(content) }
        })
    }

    pub(super) fn redact_text(self, text: &str) -> String {
        self.apply_rules(text).unwrap_or_else(|| text.to_owned())
    }

    /// Returns `None` if no rule matches.
    fn apply_rules(self, text: &str) -> Option<String> {
        let mut redacted: Option<String> = None;
        for rule in self.rules {
            if let Some(output) = self.apply_rule(rule, redacted.as_deref().unwrap_or(text)) {
                redacted = Some(output);
            }
        }
        redacted
    }

    fn apply_rule(self, rule: &Rule, text: &str) -> Option<String> {
        let mut output = String::new();
        let mut copied_to = 0;
        let mut match_count = 0;
        while let Some(span) = rule.find_span(text, copied_to) {
            output.push_str(text.get(copied_to..span.start).unwrap_or_default());
            output.extend(["[redacted:", &rule.name, "]"]);
            copied_to = span.end;
            match_count += 1;
        }
        if match_count == 0 {
            return None;
        }
        self.counts.add_matches(&rule.name, match_count);
        output.push_str(text.get(copied_to..).unwrap_or_default());
        Some(output)
    }
}

impl Rule {
    fn from_source(RuleSource { name, pattern }: &RuleSource) -> Result<Self, UpstreamError> {
        let is_card = (&**name, &**pattern) == CARD_RULE;
        let is_builtin = is_card || TOKEN_RULES.contains(&(name, pattern));
        let escaped_pattern = match pattern.strip_prefix(WORD_START) {
            Some(word) if is_builtin => Some(format!("{ESCAPED_WORD_START}{word}")),
            _ => None,
        };
        let pattern = Regex::new(escaped_pattern.as_deref().unwrap_or(pattern)).map_err(|_| {
            UpstreamError::Misconfigured(format!("the pattern of `{name}` is too large"))
        })?;
        Ok(Self {
            name: name.to_string(),
            pattern,
            is_card,
            may_start_with_escape: escaped_pattern.is_some(),
        })
    }

    /// Returns the first span to redact that starts at or after `offset`.
    fn find_span(&self, text: &str, mut offset: usize) -> Option<Range<usize>> {
        while offset < text.len() {
            let matched = self.pattern.find_at(text, offset)?;
            let escape_length = match matched.as_str().as_bytes() {
                [b'\\', b'u', ..] if self.may_start_with_escape => 6,
                [b'\\', ..] if self.may_start_with_escape => 2,
                _ => 0,
            };
            let span = matched.start() + escape_length..matched.end();
            if !span.is_empty() && (!self.is_card || is_card_number(text, &span)) {
                return Some(span);
            }
            // A card number may begin inside a rejected match.
            offset = text.ceil_char_boundary(span.start + 1);
        }
        None
    }
}

fn is_card_number(text: &str, span: &Range<usize>) -> bool {
    let integer_part = text.get(..span.start).and_then(|before| before.strip_suffix('.'));
    let is_fraction = integer_part.is_some_and(|part| part.ends_with(|c: char| c.is_ascii_digit()));
    !is_fraction && text.get(span.clone()).is_some_and(has_valid_luhn_checksum)
}

fn has_valid_luhn_checksum(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|c| c.to_digit(10));
    let weighted = digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighted.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}
