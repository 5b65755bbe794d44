//! The byte strings that a secret can appear as, and the contexts in which each counts.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::escapes;

/// Anything shorter occurs in most texts.
const MIN_SECRET_BYTES: usize = 4;
/// From this length a secret does not occur inside a word by chance.
pub(super) const MIN_LONG_BYTES: usize = 12;
/// From this length a secret's base64 has 42 bits or more, and does not occur in a blob by chance.
const MIN_EMBEDDED_BYTES: usize = 6;

/// Values that switch a credential on or off.
const SETTINGS: [&str; 14] = [
    "auto", "basic", "bearer", "disabled", "empty", "enabled", "false", "none", "null", "oauth",
    "oauth2", "optional", "required", "true",
];
/// Default passwords that are also common words in results and tool definitions.
const COMMON_WORDS: [&str; 18] = [
    "admin", "default", "demo", "dummy", "example", "guest", "local", "mongo", "mysql", "pass",
    "password", "postgres", "redis", "root", "secret", "test", "token", "user",
];

/// Whose output a matcher searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// The server that was given the secret.
    OwnServer,
    AllServers,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern {
    pub(super) bytes: Vec<u8>,
    context: Context,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Context {
    Anywhere,
    /// The characters before and after the pattern may also encode some bits of the secret.
    Base64 {
        shares_previous: bool,
        shares_next: bool,
    },
    /// Not next to a letter or a digit.
    Token,
    /// A token that follows `=`, or that is a URL's password.
    AssignedValue,
}

/// Whether `secret` can be distinguished from ordinary text.
pub(crate) fn is_scrubbable(secret: &str) -> bool {
    secret.len() >= MIN_SECRET_BYTES && !is_listed(&SETTINGS, secret)
}

/// Whether `secret` is short and could be an ordinary word or number.
pub(super) fn is_plain_word(secret: &str) -> bool {
    secret.len() < MIN_LONG_BYTES
        && (secret.bytes().all(|byte| byte.is_ascii_alphabetic())
            || secret.bytes().all(|byte| byte.is_ascii_digit()))
}

pub(super) fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

pub(super) fn build_patterns(secret: &str, scope: Scope) -> Vec<Pattern> {
    // A child's standard error gives a key of many lines one line at a time.
    let lines = secret.lines().map(str::trim);
    let lines = lines.filter(|line| line.len() >= MIN_LONG_BYTES && !line.starts_with("-----"));
    let mut patterns = Vec::new();
    for value in lines.chain([secret]).filter(|value| is_scrubbable(value)) {
        let is_ambiguous =
            is_listed(&COMMON_WORDS, value) || (scope == Scope::AllServers && is_plain_word(value));
        let context = match value.len() {
            MIN_LONG_BYTES.. => Context::Anywhere,
            _ if is_ambiguous => Context::AssignedValue,
            _ => Context::Token,
        };
        // The decoded form matches where the text's own escapes are decoded along with the secret's.
        let forms = [value.as_bytes().to_vec(), escapes::decode_text(value.as_bytes())];
        let forms = forms.into_iter().filter(|bytes| bytes.len() >= MIN_SECRET_BYTES);
        patterns.extend(forms.map(|bytes| Pattern { bytes, context }));
        if !is_ambiguous {
            patterns.extend(build_base64_patterns(value.as_bytes()));
        }
    }
    patterns
}

fn build_base64_patterns(secret: &[u8]) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        if secret.len() < MIN_EMBEDDED_BYTES {
            patterns.push(Pattern { bytes: engine.encode(secret).into(), context: Context::Token });
            continue;
        }
        for alignment in 0..3 {
            let padded = [&vec![0; alignment], secret].concat();
            // The characters that depend on no byte outside the secret.
            let range = (alignment * 8).div_ceil(6)..padded.len() * 8 / 6;
            let context = Context::Base64 {
                shares_previous: alignment > 0,
                shares_next: !padded.len().is_multiple_of(3),
            };
            let bytes = engine.encode(&padded).as_bytes().get(range).unwrap_or_default().to_vec();
            patterns.push(Pattern { bytes, context });
        }
    }
    patterns
}

fn is_listed(words: &[&str], value: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(value))
}

impl Pattern {
    pub(super) fn is_short(&self) -> bool {
        self.bytes.len() < MIN_LONG_BYTES
    }

    /// The span to replace for an occurrence at `range`, or `None` if its context rules it out.
    pub(super) fn get_span(&self, text: &[u8], range: Range<usize>) -> Option<Range<usize>> {
        let before = text.get(..range.start)?;
        let previous = before.last().copied();
        let next = text.get(range.end).copied();
        let is_joined = |neighbour: Option<u8>, edge: Option<&u8>| {
            neighbour.is_some_and(|byte| byte.is_ascii_alphanumeric())
                && edge.is_some_and(u8::is_ascii_alphanumeric)
        };
        let starts_token = !is_joined(previous, self.bytes.first()) || before.ends_with(b"\\n");
        let is_token = starts_token && !is_joined(next, self.bytes.last());
        match self.context {
            Context::Anywhere => Some(range),
            Context::Base64 { shares_previous, shares_next } => {
                let lead = usize::from(shares_previous && previous.is_some_and(is_base64_byte));
                let trail = usize::from(shares_next && next.is_some_and(is_base64_byte));
                Some(range.start - lead..range.end + trail)
            }
            Context::Token => is_token.then_some(range),
            Context::AssignedValue => {
                let is_assigned = match before {
                    [.., b'='] | [.., b'=', b'"' | b'\''] => next != Some(b':'),
                    [.., b':'] => next == Some(b'@'),
                    _ => false,
                };
                (is_token && is_assigned).then_some(range)
            }
        }
    }
}
