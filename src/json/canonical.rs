//! One encoding for JSON texts that differ only in whitespace, key order and escapes. Numbers keep
//! their text, so two numbers that round to the same `f64` stay distinct.

use std::borrow::Cow;
use std::iter::from_fn;

use super::{Text, Token, Tokens, to_raw};

/// `json` must have passed [`check_strict`](super::check_strict), which bounds the recursion.
pub(crate) fn canonicalize(json: &str) -> String {
    let mut tokens =
        Tokens::new(json).filter(|(token, _)| !matches!(token, Token::Colon | Token::Comma));
    encode_next_value(&mut tokens).unwrap_or_default()
}

/// Returns `None` at the end of the enclosing array or object.
fn encode_next_value(tokens: &mut dyn Iterator<Item = (Token, &str)>) -> Option<String> {
    Some(match tokens.next()? {
        (Token::Close, _) => return None,
        (Token::Open, "[") => {
            let items: Vec<_> = from_fn(|| encode_next_value(tokens)).collect();
            format!("[{}]", items.join(","))
        }
        (Token::Open, _) => {
            let mut members: Vec<_> = from_fn(|| encode_next_member(tokens)).collect();
            members.sort_unstable();
            format!("{{{}}}", members.join(","))
        }
        (Token::String, raw) => match serde_json::from_str(raw) {
            Ok(Text(Cow::Owned(text))) => to_raw(&text).to_string(),
            // `raw` has no escape, or has an unpaired surrogate, which cannot be decoded.
            _ => raw.to_owned(),
        },
        (_, raw) => raw.to_owned(),
    })
}

fn encode_next_member(tokens: &mut dyn Iterator<Item = (Token, &str)>) -> Option<String> {
    let key = encode_next_value(tokens)?;
    let value = encode_next_value(tokens)?;
    Some([key, value].join(":"))
}
