//! The part of a call that an approver reads.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::json;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct ReviewPayload {
    /// The arguments exactly as they are sent.
    #[schemars(with = "serde_json::Value")]
    pub(crate) arguments: Box<RawValue>,
    /// The call's other params, such as `_meta` and `inputResponses`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub(crate) params: Option<Box<RawValue>>,
}

impl ReviewPayload {
    pub(crate) fn count_bytes(&self) -> usize {
        self.arguments.get().len() + self.params.as_ref().map_or(0, |params| params.get().len())
    }

    /// Returns the stored form: the `arguments` object alone, or else the array `[arguments, params]`.
    pub(super) fn encode(self) -> Box<RawValue> {
        if self.params.is_none() && self.arguments.get().starts_with('{') {
            return self.arguments;
        }
        json::to_raw(&(self.arguments, self.params))
    }

    pub(super) fn decode(text: &str) -> serde_json::Result<Self> {
        let (arguments, params) = if text.starts_with('[') {
            serde_json::from_str(text)?
        } else {
            (serde_json::from_str(text)?, None)
        };
        Ok(Self { arguments, params })
    }
}
