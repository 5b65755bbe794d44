//! Replaces selected scalars in well-formed JSON, and preserves all other text.

use std::borrow::Cow;

use super::{Token, Tokens, to_raw, unquote};

/// The position of a scalar. A value carries the key of its member, or `""` in an array.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Position<'j> {
    Key,
    String(&'j str),
    /// A number, `true`, `false` or `null`.
    Literal(&'j str),
}

/// Calls `edit` with the position and text of each key, string and literal. Each replacement that
/// it returns is written as a JSON string.
pub(crate) fn edit_scalars(
    json: &str,
    mut edit: impl FnMut(Position<'_>, &str) -> Option<String>,
) -> Cow<'_, str> {
    let mut key = "";
    let mut previous_scalar = "";
    replace_tokens(json, |token, raw| {
        let rest = json.get(get_offset(json, raw) + raw.len()..)?;
        let (position, text) = match token {
            Token::String if rest.trim_ascii_start().starts_with(':') => {
                (Position::Key, unquote(raw))
            }
            Token::String => (Position::String(key), unquote(raw)),
            Token::Scalar => (Position::Literal(key), Cow::Borrowed(raw)),
            _ => {
                key = if token == Token::Colon { previous_scalar.trim_matches('"') } else { "" };
                return None;
            }
        };
        previous_scalar = raw;
        edit(position, &text).map(|text| to_raw(&text).to_string())
    })
}

/// Replaces unpaired surrogates with U+FFFD, and numbers that overflow `f64` with ±1e308, so that
/// `serde_json` accepts the result.
pub(crate) fn to_parsable_lossy(json: &str) -> Cow<'_, str> {
    replace_tokens(json, |token, raw| match token {
        Token::String if raw.contains("\\u") => Some(to_raw(&unquote(raw)).to_string()),
        Token::Scalar => {
            let number = raw.parse::<f64>().ok()?;
            number.is_infinite().then(|| format!("{:e}", 1e308_f64.copysign(number)))
        }
        _ => None,
    })
}

fn replace_tokens<'j>(
    json: &'j str,
    mut replace: impl FnMut(Token, &'j str) -> Option<String>,
) -> Cow<'j, str> {
    let mut output = String::new();
    let mut copied_bytes = 0;
    for (token, raw) in Tokens::new(json) {
        if let Some(replacement) = replace(token, raw) {
            let start = get_offset(json, raw);
            output.extend([json.get(copied_bytes..start).unwrap_or_default(), &replacement]);
            copied_bytes = start + raw.len();
        }
    }
    if copied_bytes == 0 {
        Cow::Borrowed(json)
    } else {
        Cow::Owned(output + json.get(copied_bytes..).unwrap_or_default())
    }
}

/// Returns the byte offset of `token_text`, which must be a slice of `json`.
fn get_offset(json: &str, token_text: &str) -> usize {
    token_text.as_ptr().addr() - json.as_ptr().addr()
}
