//! The headers of the Streamable HTTP transport.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

pub(crate) const PARAM_PREFIX: &str = "mcp-param-";

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Encodes `text` as a header value, using `=?base64?…?=` unless HTTP preserves it verbatim.
#[expect(clippy::expect_used, reason = "both forms are visible ASCII")]
pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && strip_base64_markers(text).is_none();
    let value = if is_plain {
        HeaderValue::from_str(text)
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into()
    };
    value.expect("visible ASCII is a valid header value")
}

/// Reverses [`encode`]. Returns `None` if `value` is malformed.
pub(crate) fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    let Some(encoded) = strip_base64_markers(text) else {
        return Some(Cow::Borrowed(text));
    };
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
}

fn strip_base64_markers(text: &str) -> Option<&str> {
    text.strip_circumfix("=?base64?", "?=")
}

/// Returns the key of the parameter that the `Mcp-Name` header repeats for `method`.
pub(crate) fn get_name_parameter(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        _ => None,
    }
}

pub(crate) fn is_event_stream(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}
