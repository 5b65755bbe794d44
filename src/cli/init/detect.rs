//! Finds the exact span of each secret in a value. The span excludes the surrounding text, because
//! only the substituted value is scrubbed from results.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::external_config::URL_KEYS;
use crate::cli::pattern::compile_regex;
use crate::config::{is_keyed_url, is_secret_key, is_secret_name};
use crate::upstream::build_token_pattern;

const AUTH_SCHEMES: [&str; 3] = ["Bearer ", "Basic ", "Token "];
/// Space-separated values that are not secrets, whatever their name.
const SETTING_VALUES: &str = "0 1 true false yes no on off none null auto basic bearer oauth \
    oauth2 client_credentials authorization_code";

/// Each captures the secret in the group `value`. If it has a group `name`, that must be the name of a
/// secret. Of two overlapping matches, the earlier pattern takes precedence.
static INLINE_PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let name = r"(?<name>[\w.-]+)";
    let scheme = "(?:(?:Bearer|Basic|Token) +)?";
    let patterns = [
        // JSON: plain, escaped for a shell, and with single quotes.
        format!(r#""{name}"\s*:\s*"{scheme}(?<value>(?:[^"\\]|\\.)+)""#),
        format!(r#"\\"{name}\\"\s*:\s*\\"{scheme}(?<value>[^"\\]+)"#),
        format!(r"'{name}'\s*:\s*'{scheme}(?<value>[^']+)'"),
        // A URL's password, which users leave unescaped; the second pattern allows a slash.
        r#"://[^/:\[\s]*:(?<value>[^/\s"]+)@"#.to_owned(),
        r#"://[^/:@\[\s]*:(?<value>\d*[^\d/\s"?][^\s"]*)@"#.to_owned(),
        // Quoted values.
        format!(r#"{name}(?: *= *| +)"{scheme}(?<value>[^"]+)""#),
        format!(r"{name}(?: *= *| +)'{scheme}(?<value>[^']+)'"),
        format!(r#"{name} *= *\{{(?<value>[^}}"]+)\}}"#),
        // Connection strings.
        format!(r#"{name} *= *(?<value>[^;]+);\s*(?:$|["']|[\w ]+=)"#),
        format!(r#"; *{name} *= *(?<value>[^;\s"']+)["']?$"#),
        // A whole argument, then a part of a command, a header or a query.
        r"^(?<name>--[\w.-]+|[A-Z0-9_]+)=(?<value>\S+)$".to_owned(),
        format!(r#"(?:^|[\s?&;,="']){name}={scheme}(?<value>-?[^\s&"'-][^\s&"']*)"#),
        format!(r#"(?:^|[\s,="']){name}: *{scheme}(?<value>-?[^\s"'/-][^\s"']*)"#),
        r#"\s--(?<name>[\w-]+) +(?<value>[^\s"'-][^\s"']*)"#.to_owned(),
        r"\bBearer +(?<value>[\w.~+/=-]{12,})".to_owned(),
        format!("(?<value>{})", build_token_pattern()),
    ];
    patterns.iter().map(|pattern| compile_regex(pattern)).collect()
});

/// Captures the path and query of a URL.
static URL_PATH: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?:^|[\s="'}])(?:https?://[^/\s]+)?(?<path>/[^\s"']+)"#));
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"[\w%+~-]{16,}=*"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\$\{[^}]*\}"));
/// A leading slash alone does not match, because base64 may start with one.
static FILE_PATH: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:~|\.\.?|[A-Za-z]:|/Users|/Volumes|/[a-z]{3,})[/\\]"));

pub(super) struct SecretMatch<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a str,
    pub(super) span: Range<usize>,
}

/// Returns the secrets in `text`, the value of the variable, header, flag or key `name`, by position.
pub(super) fn find_secrets<'a>(name: &'a str, text: &'a str) -> Vec<SecretMatch<'a>> {
    let mut scanner = Scanner { text, used_spans: find_placeholders(text), matches: Vec::new() };
    let is_json = text.trim_start().starts_with(['{', '[']) && text.contains('"');
    let scheme = AUTH_SCHEMES.into_iter().find(|scheme| text.starts_with(scheme));
    let credential_span = scheme.map_or(0, str::len)..text.len();
    if is_secret_name(name) && !is_json {
        scanner.add_span(name, credential_span.clone());
    }
    for pattern in INLINE_PATTERNS.iter() {
        scanner.add_pattern_matches(pattern);
    }
    if is_secret_name(name) && is_json {
        scanner.add_random_words(name, credential_span.clone());
        scanner.add_span(name, credential_span);
    }
    // Hosted servers and webhooks take their key in the path. In other URLs a random word is an id.
    let is_server_url = URL_KEYS.contains(&name);
    for captures in URL_PATH.captures_iter(text) {
        if (is_server_url || is_keyed_url(captures.get_match().as_str()))
            && let Some(path) = captures.name("path")
        {
            scanner.add_random_words("secret", path.range());
        }
    }
    scanner.matches.sort_by_key(|secret| secret.span.start);
    scanner.matches
}

pub(super) fn find_placeholders(text: &str) -> Vec<Range<usize>> {
    PLACEHOLDER.find_iter(text).map(|placeholder| placeholder.range()).collect()
}

pub(super) fn has_overlap(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

struct Scanner<'a> {
    text: &'a str,
    /// The spans of the placeholders and of `matches`.
    used_spans: Vec<Range<usize>>,
    matches: Vec<SecretMatch<'a>>,
}

impl<'a> Scanner<'a> {
    fn add_span(&mut self, name: &'a str, span: Range<usize>) {
        // Variables are trimmed when read, so whitespace around a secret stays in the config.
        let Some(untrimmed) = self.text.get(span.clone()) else { return };
        let value = untrimmed.trim();
        let start = span.end - untrimmed.trim_start().len();
        let span = start..start + value.len();
        let is_public = value.is_empty()
            || SETTING_VALUES.split(' ').any(|setting| setting.eq_ignore_ascii_case(value))
            || FILE_PATH.is_match(value);
        if !is_public && !self.used_spans.iter().any(|used| has_overlap(used, &span)) {
            self.used_spans.push(span.clone());
            self.matches.push(SecretMatch { name, value, span });
        }
    }

    fn add_pattern_matches(&mut self, pattern: &Regex) {
        let mut offset = 0;
        while let Some(captures) = pattern.captures_at(self.text, offset) {
            let Some(value) = captures.name("value") else { return };
            let name = captures.name("name");
            if name.is_none_or(|name| is_secret_key(name.as_str())) {
                self.add_span(name.map_or("secret", |name| name.as_str()), value.range());
            }
            // The value of a public name may contain a secret, as in `--env=TOKEN=…`.
            offset = name.unwrap_or(value).end();
        }
    }

    fn add_random_words(&mut self, name: &'a str, span: Range<usize>) {
        let offset = span.start;
        let Some(text) = self.text.get(span) else { return };
        for word in LONG_WORD.find_iter(text) {
            let is_shared_link = text.get(..word.start()).is_some_and(|head| head.ends_with("/s/"));
            if is_shared_link || word.as_str().split(['-', '_']).any(is_random) {
                self.add_span(name, offset + word.start()..offset + word.end());
            }
        }
    }
}

fn is_random(segment: &str) -> bool {
    let count_bytes = |predicate: fn(&u8) -> bool| segment.bytes().filter(predicate).count();
    let is_mixed_case =
        count_bytes(u8::is_ascii_uppercase) >= 5 && count_bytes(u8::is_ascii_lowercase) >= 5;
    segment.len() >= 12 && (count_bytes(u8::is_ascii_digit) >= 2 || is_mixed_case)
}

#[cfg(test)]
mod tests {
    use super::find_secrets;

    #[test]
    fn finds_password_and_path_key_in_url() {
        let url = "https://user:hunter2@example.com/a1b2c3d4e5f6g7h8/mcp?team=${TEAM}";
        let values: Vec<_> = find_secrets("url", url).iter().map(|secret| secret.value).collect();
        assert_eq!(values, ["hunter2", "a1b2c3d4e5f6g7h8"]);
    }
}
