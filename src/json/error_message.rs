//! Rewrites serde errors as advice. No message quotes a value, which could be a secret.

use serde::{Deserialize, Deserializer};

use crate::text::{did_you_mean, truncate_name};

/// Deserializes a `T`. The error message names the invalid field and the reason.
pub(crate) fn deserialize<'de, T: Deserialize<'de>>(
    input: impl Deserializer<'de>,
) -> Result<T, String> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let message = error.inner().to_string();
        let advice =
            format_parse_error(message.rsplit_once(" at line ").map_or(&message, |(text, _)| text));
        let path = error.path().to_string();
        if path == "." { advice } else { format!("`{}`: {advice}", truncate_name(&path)) }
    })
}

/// Calls [`deserialize`] on JSON text.
pub(crate) fn from_str<'de, T: Deserialize<'de>>(text: &'de str) -> Result<T, String> {
    deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// Rewrites the serde error `message` without the value that it quotes.
pub(crate) fn format_parse_error(message: &str) -> String {
    let Some((actual, expected)) = message.rsplit_once(", expected ") else {
        return match message.strip_prefix("missing field ") {
            Some(key) => format!("the key {key} is missing; add it"),
            None => message.replace("duplicate field", "remove the repeated key"),
        };
    };
    if actual.starts_with("unknown field")
        && let Some(key) = find_quoted_names(actual).next().map(truncate_name)
    {
        let hint = did_you_mean(key, find_quoted_names(expected));
        if hint.is_empty() {
            return format!("unknown key `{key}`; remove it, or use {expected}");
        }
        return format!("unknown key `{key}`{hint}");
    }
    format!("expected {}", expected.replace("a sequence", "a list in [ ]"))
}

fn find_quoted_names(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
