//! Changes the whitespace of well-formed JSON, and nothing else.

use std::iter::repeat_n;

use super::{Token, Tokens};

pub(crate) fn to_compact(json: &str) -> String {
    let mut output = String::with_capacity(json.len());
    output.extend(Tokens::new(json).map(|(_, text)| text));
    output
}

/// Formats `json` with one member or item per line, two-space indentation and a final newline.
pub(crate) fn to_pretty(json: &str) -> String {
    let mut output = String::with_capacity(json.len() * 2);
    let mut depth = 0_usize;
    let mut previous = Token::Colon;
    for (token, text) in Tokens::new(json) {
        if token == Token::Close {
            depth = depth.saturating_sub(1);
        }
        let starts_line = match (previous, token) {
            (Token::Open, Token::Close) => false,
            (Token::Open | Token::Comma, _) | (_, Token::Close) => true,
            _ => false,
        };
        if starts_line {
            output.push('\n');
            output.extend(repeat_n("  ", depth));
        }
        output.push_str(text);
        match token {
            Token::Open => depth += 1,
            Token::Colon => output.push(' '),
            _ => {}
        }
        previous = token;
    }
    output.push('\n');
    output
}

/// Returns `json` as one newline-terminated line. In JSON an unescaped line break is always whitespace.
pub(crate) fn into_line(mut json: Vec<u8>) -> Vec<u8> {
    if memchr::memchr2(b'\n', b'\r', &json).is_some() {
        json.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    }
    json.push(b'\n');
    json
}
