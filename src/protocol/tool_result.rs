use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use super::meta;
use crate::crypto::ContentDigest;
use crate::json::{self, Object};

/// The result of a tool call or another forwarded request, with hop-specific members separated
/// from the payload.
#[derive(Debug, Default)]
pub(crate) struct ToolResult {
    /// Every member except `resultType` and `_meta`, verbatim.
    pub(crate) payload: Object<'static>,
    pub(crate) result_type: Option<Box<RawValue>>,
    /// Never contains `governed`, which only the gateway writes.
    pub(crate) meta: Object<'static>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a str,
}

impl ToolResult {
    /// Splits an upstream's result, and drops its `_meta.governed`.
    pub(crate) fn from_upstream(mut result: Object<'static>) -> Self {
        let result_type = result.take("resultType").map(Cow::into_owned);
        let mut meta = result.take_object("_meta").unwrap_or_default();
        meta.retain(|key| !key.eq_ignore_ascii_case(meta::GOVERNED));
        Self { payload: result, result_type, meta }
    }

    /// Builds a built-in's result, with `value` as the first text block and as `structuredContent`.
    pub(crate) fn structured(value: &impl Serialize) -> Self {
        let value = json::to_raw(value);
        let mut result = Self::from_text(value.get());
        result.payload.set("structuredContent", value);
        result
    }

    /// Builds an error for a model to read. It has no `structuredContent`, which clients would check
    /// against the tool's output schema.
    pub(crate) fn from_error(value: &impl Serialize) -> Self {
        Self::from_text(json::to_raw(value).get()).into_error()
    }

    fn from_text(text: &str) -> Self {
        let mut result = Self::default();
        result.payload.set("content", json::to_raw(&[TextBlock { text }]));
        result
    }

    /// Marks a result as an error, and keeps its `structuredContent`.
    pub(crate) fn into_error(mut self) -> Self {
        self.payload.set("isError", RawValue::TRUE.to_owned());
        self
    }

    pub(crate) fn needs_input(&self) -> bool {
        self.result_type.as_ref().is_some_and(|kind| kind.get() == r#""input_required""#)
    }

    /// Before 2026-07-28 `structuredContent` had to be an object. Removes any other value, and
    /// moves it to a text block if `content` is empty.
    pub(crate) fn adapt_for_legacy_client(&mut self) {
        if self.payload.get("structuredContent").is_some_and(|value| !value.get().starts_with('{'))
            && let Some(value) = self.payload.take("structuredContent")
            && self.payload.get_array("content").is_empty()
        {
            self.payload.set("content", json::to_raw(&[TextBlock { text: value.get() }]));
        }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.payload.get("isError").is_some_and(|flag| flag.get() == "true")
    }

    pub(crate) fn compute_digest(&self) -> ContentDigest {
        ContentDigest::hash_json(&self.payload)
    }
}
