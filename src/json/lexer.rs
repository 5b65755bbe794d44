//! A lexer for text that is already known to be JSON. Unlike a parser, it converts nothing.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Open,
    Close,
    Colon,
    Comma,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// Yields each token with its text, and skips whitespace.
#[derive(Debug)]
pub(crate) struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self { rest: json }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = (Token, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let (token, len) = match bytes.first()? {
            b'{' | b'[' => (Token::Open, 1),
            b'}' | b']' => (Token::Close, 1),
            b':' => (Token::Colon, 1),
            b',' => (Token::Comma, 1),
            b'"' => (Token::String, measure_string(bytes)?),
            _ => {
                let is_delimiter =
                    |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
                (Token::Scalar, bytes.iter().position(is_delimiter).unwrap_or(bytes.len()))
            }
        };
        let (text, rest) = rest.split_at_checked(len)?;
        self.rest = rest;
        Some((token, text))
    }
}

/// Returns the length of the string token at the start of `bytes`, including its quotes.
fn measure_string(bytes: &[u8]) -> Option<usize> {
    let mut offset = 1;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes.get(offset) == Some(&b'"') {
            return Some(offset + 1);
        }
        offset += 2;
    }
}

/// Decodes a string token. Each byte of an unpaired surrogate becomes U+FFFD.
pub(crate) fn unquote(token: &str) -> Cow<'_, str> {
    struct LossyStringVisitor;

    impl Visitor<'_> for LossyStringVisitor {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    let content = token.get(1..token.len().saturating_sub(1)).unwrap_or_default();
    if !content.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(content);
    }
    serde_json::Deserializer::from_str(token)
        .deserialize_bytes(LossyStringVisitor)
        .map_or(Cow::Borrowed(content), Cow::Owned)
}
