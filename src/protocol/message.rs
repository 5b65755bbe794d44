//! JSON-RPC 2.0 messages.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::json::{self, Object, Text};

const VERSION: &str = "2.0";

/// An incoming message, parsed one level deep in a single pass.
#[derive(Debug, Deserialize)]
#[serde(expecting = "a JSON-RPC message, which is an object")]
pub(crate) struct Message<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Text<'a>>,
    /// `Some` even if it is `null`, which is an invalid request and not a notification.
    #[serde(borrow, default, deserialize_with = "deserialize_some")]
    pub(crate) id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) method: Option<Text<'a>>,
    #[serde(borrow)]
    pub(crate) params: Option<Object<'a>>,
    #[serde(borrow)]
    pub(crate) result: Option<Object<'a>>,
    #[serde(borrow)]
    pub(crate) error: Option<&'a RawValue>,
}

impl Message<'_> {
    pub(crate) fn has_valid_version(&self) -> bool {
        self.jsonrpc.as_ref().is_some_and(|text| text.0 == VERSION)
    }
}

fn deserialize_some<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// An outgoing request, or a notification if `id` is `None`.
#[derive(Debug, Serialize)]
pub(crate) struct Request<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    method: &'a str,
    params: P,
}

impl<'a, P> Request<'a, P> {
    pub(crate) fn new(id: u64, method: &'a str, params: P) -> Self {
        Self { jsonrpc: VERSION, id: Some(id), method, params }
    }

    pub(crate) fn notification(method: &'a str, params: P) -> Self {
        Self { jsonrpc: VERSION, id: None, method, params }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct SuccessResponse<'a, R> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    result: R,
}

impl<'a, R> SuccessResponse<'a, R> {
    pub(crate) fn new(id: &'a RawValue, result: R) -> Self {
        Self { jsonrpc: VERSION, id, result }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct ErrorResponse<'a, E> {
    jsonrpc: &'static str,
    id: Option<&'a RawValue>,
    error: E,
}

impl<'a, E> ErrorResponse<'a, E> {
    pub(crate) fn new(id: Option<&'a RawValue>, error: E) -> Self {
        Self { jsonrpc: VERSION, id, error }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RpcErrorCode(i64);

impl RpcErrorCode {
    pub(crate) const PARSE_ERROR: Self = Self(-32700);
    pub(crate) const INVALID_REQUEST: Self = Self(-32600);
    pub(crate) const METHOD_NOT_FOUND: Self = Self(-32601);
    pub(crate) const INVALID_PARAMS: Self = Self(-32602);
    pub(crate) const INTERNAL_ERROR: Self = Self(-32603);
    /// Only before 2026-07-28.
    pub(crate) const RESOURCE_NOT_FOUND: Self = Self(-32002);
    pub(crate) const HEADER_MISMATCH: Self = Self(-32020);
    pub(crate) const MISSING_CAPABILITY: Self = Self(-32021);
    pub(crate) const UNSUPPORTED_VERSION: Self = Self(-32022);

    pub(crate) fn as_i64(self) -> i64 {
        self.0
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RpcError {
    pub(crate) code: RpcErrorCode,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
}

impl RpcError {
    pub(crate) fn parse(error: &RawValue) -> Option<Self> {
        serde_json::from_str(error.get()).ok()
    }

    pub(crate) fn new(code: RpcErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub(crate) fn with_data(self, data: &impl Serialize) -> Self {
        Self { data: Some(json::to_raw(data)), ..self }
    }
}
