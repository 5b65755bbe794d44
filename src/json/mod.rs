//! JSON stored as text, so that number text, key order and unknown fields survive the gateway.

mod canonical;
mod error_message;
mod format;
mod lexer;
mod object;
mod rewrite;
mod strict;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde_json::value::RawValue;

pub(crate) use canonical::canonicalize;
pub(crate) use error_message::{deserialize, format_parse_error, from_str};
pub(crate) use format::{into_line, to_compact, to_pretty};
pub(crate) use lexer::{Token, Tokens, unquote};
pub(crate) use object::{Object, Text, get_at_path};
pub(crate) use rewrite::{Position, edit_scalars, to_parsable_lossy};
pub(crate) use strict::{check_strict, eq_ignore_case, fold_case, has_unpaired_surrogate_key};

/// The capacity reserved for the JSON-RPC members around a payload.
const ENVELOPE_BYTES: usize = 640;
const INFALLIBLE: &str = "the gateway's types have string keys and serialize into memory";

/// Appends `value` to `output` as compact JSON.
#[expect(clippy::expect_used, reason = "no input can make it fail")]
pub(crate) fn write(output: &mut impl std::io::Write, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(output, value).expect(INFALLIBLE);
}

/// Serializes `value` as compact JSON, preallocating for `payload_bytes` and an envelope.
pub(crate) fn to_vec(value: &impl Serialize, payload_bytes: usize) -> Vec<u8> {
    let mut output = Vec::with_capacity(payload_bytes + ENVELOPE_BYTES);
    write(&mut output, value);
    output
}

/// Serializes `value` as compact JSON that can be embedded without being parsed again.
#[expect(clippy::expect_used, reason = "no input can make it fail")]
pub(crate) fn to_raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect(INFALLIBLE)
}

/// The empty object, `{}`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Empty {}

/// Strips a leading byte order mark and whitespace from `document`.
pub(crate) fn trim_start(document: &[u8]) -> &[u8] {
    document.trim_prefix("\u{feff}".as_bytes()).trim_ascii_start()
}
