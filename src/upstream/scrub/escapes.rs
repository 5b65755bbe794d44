//! Percent-escapes, JSON escapes and the line breaks of wrapped base64, decoded in any mixture.

use std::iter;
use std::ops::Range;

use memchr::{memchr_iter, memchr3, memmem};

use super::pattern::is_base64_byte;

/// Tools wrap base64 at 60, 64 or 76 columns.
pub(super) const MIN_WRAP_COLUMNS: usize = 60;

struct Escape {
    range: Range<usize>,
    value: Decoded,
}

#[derive(Clone, Copy)]
enum Decoded {
    Byte(u8),
    Char(char),
    /// A line break inside base64.
    Nothing,
}

impl Decoded {
    fn encode_utf8(self, buffer: &mut [u8; 4]) -> &[u8] {
        match self {
            Self::Byte(byte) => {
                buffer[0] = byte;
                &buffer[..1]
            }
            Self::Char(character) => character.encode_utf8(buffer).as_bytes(),
            Self::Nothing => &[],
        }
    }
}

/// The bytes that occur in some pattern. An escape of any other byte cannot hide a secret.
pub(super) struct Alphabet {
    members: [bool; 256],
    /// Whether JSON writes some member as a backslash and one character, such as `\"`.
    has_json_specials: bool,
}

impl Alphabet {
    pub(super) fn new(bytes: impl Iterator<Item = u8>) -> Self {
        let mut alphabet = Self { members: [false; 256], has_json_specials: false };
        for byte in bytes {
            alphabet.insert_byte(byte);
            alphabet.has_json_specials |= matches!(byte, b'"' | b'\\' | ..b' ');
        }
        // An escape can itself be escaped.
        alphabet.insert_byte(b'%');
        alphabet.insert_byte(b'\\');
        alphabet
    }

    /// Whether decoding `text` could reveal a pattern.
    pub(super) fn has_relevant_escape(&self, text: &[u8]) -> bool {
        let is_relevant = |index| {
            parse_escape(text, index).is_some_and(|escape| {
                escape.value.encode_utf8(&mut [0; 4]).iter().all(|&byte| self.contains_byte(byte))
            })
        };
        if memchr::memchr2_iter(b'%', b'\n', text).any(is_relevant) {
            return true;
        }
        if self.has_json_specials {
            return memchr_iter(b'\\', text).any(is_relevant);
        }
        // JSON inside a string has a backslash every few bytes, so only these are visited.
        ["\\u", "\\/", "\\n"].iter().any(|start| memmem::find_iter(text, start).any(is_relevant))
    }

    fn insert_byte(&mut self, byte: u8) {
        if let Some(is_member) = self.members.get_mut(usize::from(byte)) {
            *is_member = true;
        }
    }

    fn contains_byte(&self, byte: u8) -> bool {
        self.members.get(usize::from(byte)) == Some(&true)
    }
}

/// Decodes one level of escapes. Every space becomes `+`, which is how a form encodes it.
pub(super) fn decode_text(text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    let mut copied_to = 0;
    for escape in find_escapes(text) {
        decoded.extend_from_slice(text.get(copied_to..escape.range.start).unwrap_or_default());
        decoded.extend_from_slice(escape.value.encode_utf8(&mut [0; 4]));
        copied_to = escape.range.end;
    }
    decoded.extend_from_slice(text.get(copied_to..).unwrap_or_default());
    for byte in &mut decoded {
        *byte = if *byte == b' ' { b'+' } else { *byte };
    }
    decoded
}

/// Converts sorted, disjoint `spans` of `decode_text(text)` to spans of `text`.
pub(super) fn map_to_source(text: &[u8], spans: &mut [Range<usize>]) {
    let mut escapes = find_escapes(text).peekable();
    // How many bytes decoding has removed before the current offset.
    let mut shift = 0;
    for offset in spans.iter_mut().flat_map(|span| [&mut span.start, &mut span.end]) {
        while let Some(escape) = escapes.next_if(|escape| escape.range.start < *offset + shift) {
            shift += escape.range.len() - escape.value.encode_utf8(&mut [0; 4]).len();
        }
        *offset += shift;
    }
}

fn find_escapes(text: &[u8]) -> impl Iterator<Item = Escape> {
    let mut index = 0;
    iter::from_fn(move || {
        loop {
            index += memchr3(b'%', b'\\', b'\n', text.get(index..)?)?;
            if let Some(escape) = parse_escape(text, index) {
                index = escape.range.end;
                return Some(escape);
            }
            index += 1;
        }
    })
}

fn parse_escape(text: &[u8], index: usize) -> Option<Escape> {
    let (before, rest) = text.split_at_checked(index)?;
    let (length, value) = match rest {
        [b'%', digits @ ..] => (3, Decoded::Byte(parse_hex(digits.get(..2)?)?.try_into().ok()?)),
        [b'\n', ..] if ends_in_base64_line(before.trim_suffix(b"\r")) => {
            let range = before.trim_suffix(b"\r").len()..index + 1;
            return Some(Escape { range, value: Decoded::Nothing });
        }
        [b'\\', b'r', b'\\', b'n', ..] if ends_in_base64_line(before) => (4, Decoded::Nothing),
        [b'\\', b'n', ..] if ends_in_base64_line(before.trim_suffix(b"\\r")) => {
            (2, Decoded::Nothing)
        }
        [b'\\', b'u', digits @ ..] => {
            let first = parse_hex(digits.get(..4)?)?;
            let second = digits.get(4..10).and_then(|next| parse_hex(next.strip_prefix(b"\\u")?));
            let character = char::decode_utf16(iter::once(first).chain(second)).next()?.ok()?;
            (6 * character.len_utf16(), Decoded::Char(character))
        }
        [b'\\', b'n', ..] => (2, Decoded::Byte(b'\n')),
        [b'\\', b'r', ..] => (2, Decoded::Byte(b'\r')),
        [b'\\', b't', ..] => (2, Decoded::Byte(b'\t')),
        [b'\\', b'b', ..] => (2, Decoded::Byte(0x08)),
        [b'\\', b'f', ..] => (2, Decoded::Byte(0x0c)),
        [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => (2, Decoded::Byte(*byte)),
        _ => return None,
    };
    Some(Escape { range: index..index + length, value })
}

fn parse_hex(digits: &[u8]) -> Option<u16> {
    let value = digits
        .iter()
        .try_fold(0, |value, &digit| Some(value * 16 + char::from(digit).to_digit(16)?))?;
    value.try_into().ok()
}

fn ends_in_base64_line(text: &[u8]) -> bool {
    text.last_chunk::<MIN_WRAP_COLUMNS>()
        .is_some_and(|line| line.iter().rev().copied().all(is_base64_byte))
}
