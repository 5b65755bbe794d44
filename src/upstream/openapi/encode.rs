//! Serializes arguments for a path, a query, a header or a form. Number literals stay unchanged.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use super::Style;
use crate::json::{self, Object};
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::upstream::UpstreamError;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Characters that a document's path may contain, but a URL may not.
const INVALID_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// The total for all names. Each item repeats its ancestors' keys, so the total can far exceed
/// the size of the request.
const MAX_NAME_BYTES: usize = MAX_MESSAGE_BYTES;

enum ValueShape<'a> {
    Scalar(String),
    Array(Vec<&'a RawValue>),
    Object(Object<'a>),
}

fn parse_shape(value: &RawValue) -> ValueShape<'_> {
    match value.get().as_bytes().first() {
        Some(b'[') => ValueShape::Array(serde_json::from_str(value.get()).unwrap_or_default()),
        Some(b'{') => ValueShape::Object(Object::parse_or_empty(value.get())),
        _ => ValueShape::Scalar(format_scalar(value)),
    }
}

fn format_scalar(value: &RawValue) -> String {
    match value.get() {
        "null" => String::new(),
        text if text.starts_with('"') => json::unquote(text).into_owned(),
        text => json::to_compact(text),
    }
}

pub(super) fn escape_component(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Leaves existing percent-escapes unchanged.
pub(super) fn escape_url(target: &str) -> String {
    utf8_percent_encode(target, INVALID_IN_URL).to_string()
}

/// Serializes `value` as one string, and applies `escape` to each of its parts.
pub(super) fn join_value(value: &RawValue, style: Style, escape: fn(&str) -> String) -> String {
    let parts = match parse_shape(value) {
        _ if style == Style::Json => vec![escape(&json::to_compact(value.get()))],
        ValueShape::Scalar(text) => vec![escape(&text)],
        ValueShape::Array(items) => {
            items.into_iter().map(|item| escape(&format_scalar(item))).collect()
        }
        ValueShape::Object(members) => {
            let separator = if style == Style::Exploded { "=" } else { "," };
            members
                .iter()
                .map(|(key, value)| [escape(key), escape(&format_scalar(value))].join(separator))
                .collect()
        }
    };
    parts.join(&match style {
        Style::Spaces => escape(" "),
        Style::Pipes => escape("|"),
        _ => ",".to_owned(),
    })
}

/// The escaped names and values of a query or a form.
#[derive(Default)]
pub(super) struct FormPairs {
    pairs: Vec<(String, String)>,
    name_bytes: usize,
}

impl FormPairs {
    /// Adds the pairs that represent one field.
    pub(super) fn add_field(
        &mut self,
        name: &str,
        value: &RawValue,
        style: Style,
    ) -> Result<(), UpstreamError> {
        self.name_bytes += name.len();
        if self.name_bytes > MAX_NAME_BYTES {
            let reason =
                "as a form or a query they would be too large; send fewer items or shorter keys";
            return Err(UpstreamError::InvalidArgument(String::new(), reason));
        }
        match (parse_shape(value), style) {
            (ValueShape::Array(items), Style::Exploded)
                if items.iter().all(|item| matches!(parse_shape(item), ValueShape::Scalar(_))) =>
            {
                items.into_iter().try_for_each(|item| self.add_field(name, item, style))
            }
            (ValueShape::Array(items), Style::Exploded | Style::Brackets) => {
                items.into_iter().enumerate().try_for_each(|(index, item)| {
                    self.add_field(&format!("{name}[{index}]"), item, Style::Brackets)
                })
            }
            (ValueShape::Object(members), Style::Exploded) => members
                .iter()
                .try_for_each(|(key, member)| self.add_field(key, member, Style::Brackets)),
            (ValueShape::Object(members), Style::Brackets) => {
                members.iter().try_for_each(|(key, member)| {
                    self.add_field(&format!("{name}[{key}]"), member, style)
                })
            }
            _ => {
                self.pairs
                    .push((escape_component(name), join_value(value, style, escape_component)));
                Ok(())
            }
        }
    }

    /// `predicate` receives each escaped name.
    pub(super) fn retain(&mut self, predicate: impl Fn(&str) -> bool) {
        self.pairs.retain(|(name, _)| predicate(name));
    }

    pub(super) fn to_form_text(&self) -> String {
        self.pairs
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join("&")
    }
}
