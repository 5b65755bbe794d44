//! Rejects JSON that different parsers could interpret differently.

use std::borrow::Cow;

use super::{Text, Token, Tokens, unquote};
use crate::text::truncate_name;

/// Below the recursion limit of `serde_json` (128), so that every later parse succeeds.
const MAX_DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StrictJsonError {
    #[error("the key {0:?} appears twice in one object; send each key once")]
    DuplicateKey(String),
    #[error("the JSON is nested more than {MAX_DEPTH} levels deep; flatten it")]
    TooDeep,
}

/// Checks well-formed `json` for duplicate keys and excessive nesting.
pub(crate) fn check_strict(json: &str) -> Result<(), StrictJsonError> {
    // The keys of all open objects share one stack; `starts` holds each object's first index.
    let mut keys: Vec<Cow<'_, str>> = Vec::with_capacity(16);
    let mut starts = Vec::with_capacity(8);
    let mut last_string = "";
    for (token, text) in Tokens::new(json) {
        match token {
            Token::String => last_string = text,
            Token::Colon => keys.push(unquote(last_string)),
            Token::Open if starts.len() == MAX_DEPTH => return Err(StrictJsonError::TooDeep),
            Token::Open => starts.push(keys.len()),
            Token::Close => {
                let start = starts.pop().unwrap_or_default();
                check_unique(keys.get_mut(start..).unwrap_or_default())?;
                keys.truncate(start);
            }
            Token::Comma | Token::Scalar => {}
        }
    }
    Ok(())
}

fn check_unique(keys: &mut [Cow<'_, str>]) -> Result<(), StrictJsonError> {
    keys.sort_unstable_by(|left, right| left.len().cmp(&right.len()).then_with(|| left.cmp(right)));
    match keys.array_windows().find(|[left, right]| left == right) {
        Some([key, _]) => Err(StrictJsonError::DuplicateKey(truncate_name(key).to_owned())),
        None => Ok(()),
    }
}

/// Whether `key` equals `name` under Unicode case folding, which is how Go's parser matches keys.
pub(crate) fn eq_ignore_case(key: &str, name: &str) -> bool {
    if key.is_ascii() && name.is_ascii() {
        return key.eq_ignore_ascii_case(name);
    }
    fold_case(key) == fold_case(name)
}

/// Returns the form of `key` that [`eq_ignore_case`] compares.
pub(crate) fn fold_case(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// Whether a key of well-formed `json` contains an unpaired surrogate.
pub(crate) fn has_unpaired_surrogate_key(json: &str) -> bool {
    let mut previous_text = "";
    json.contains("\\u")
        && Tokens::new(json).any(|(token, text)| {
            let key = std::mem::replace(&mut previous_text, text);
            token == Token::Colon && serde_json::from_str::<Text<'_>>(key).is_err()
        })
}
