//! Parses bytes into well-formed JSON-RPC requests.

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::value::RawValue;

use super::Reply;
use crate::json::{self, Object};
use crate::protocol::{Message, RpcError, RpcErrorCode};

const MAX_BATCH_MESSAGES: usize = 100;

pub(super) enum IncomingMessage<'a> {
    Request(RpcRequest<'a>),
    /// A notification, or a response. The gateway never sends a request to a client.
    Ignored,
}

pub(super) struct RpcRequest<'a> {
    pub(super) id: &'a RawValue,
    pub(super) method: Cow<'a, str>,
    /// Without `_meta`.
    pub(super) params: Object<'a>,
    pub(super) meta: Object<'a>,
}

pub(super) fn is_batch(body: &[u8]) -> bool {
    json::trim_start(body).starts_with(b"[")
}

pub(super) fn parse_batch(body: &[u8]) -> Result<Vec<&RawValue>, Reply> {
    let messages: Vec<_> =
        serde_json::from_str(decode_utf8(body)?).map_err(|error| build_parse_error(&error))?;
    match messages.len() {
        1..=MAX_BATCH_MESSAGES => Ok(messages),
        count => Err(Reply::invalid_request(
            None,
            format!("a batch holds 1 to {MAX_BATCH_MESSAGES} messages, not {count}; split it"),
        )),
    }
}

pub(super) fn decode_utf8(body: &[u8]) -> Result<&str, Reply> {
    simdutf8::basic::from_utf8(json::trim_start(body))
        .map_err(|_| build_parse_error(&"it is not UTF-8"))
}

pub(super) fn parse_message(text: &str) -> Result<IncomingMessage<'_>, Reply> {
    let message: Message<'_> =
        serde_json::from_str(text).map_err(|_| diagnose_malformed_message(text))?;
    let id = message.id.filter(|id| is_valid_id(id));
    json::check_strict(text).map_err(|error| Reply::invalid_request(id, error))?;
    if !message.has_valid_version() {
        return Err(Reply::invalid_request(id, r#"a message needs "jsonrpc": "2.0""#));
    }
    match (message.method, id) {
        (None, _) if message.result.is_some() || message.error.is_some() => {
            Ok(IncomingMessage::Ignored)
        }
        (None, _) => Err(Reply::invalid_request(id, "a request needs a `method`")),
        (Some(_), None) if message.id.is_some() => {
            Err(Reply::invalid_request(None, "`id` must be a string or a number"))
        }
        (Some(_), None) => Ok(IncomingMessage::Ignored),
        (Some(method), Some(id)) => {
            let mut params = message.params.unwrap_or_default();
            let meta = params
                .take_object("_meta")
                .map_err(|_| Reply::invalid_request(Some(id), "`_meta` must be an object"))?;
            Ok(IncomingMessage::Request(RpcRequest { id, method: method.0, params, meta }))
        }
    }
}

fn is_valid_id(value: &RawValue) -> bool {
    value.get().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

fn build_parse_error(cause: &impl Display) -> Reply {
    let message = format!("the message is not valid JSON: {cause}");
    Reply::bad_request(None, &RpcError::new(RpcErrorCode::PARSE_ERROR, message))
}

/// Parses `text` again after it failed to deserialize, to find the cause and the request's id.
fn diagnose_malformed_message(text: &str) -> Reply {
    if let Err(error) = serde_json::from_str::<&RawValue>(text) {
        return build_parse_error(&error);
    }
    let members = Object::parse(text).ok();
    let id = members.as_ref().and_then(|members| members.get("id")).filter(|id| is_valid_id(id));
    match json::check_strict(text) {
        Err(error) => Reply::invalid_request(id, error),
        Ok(()) => Reply::invalid_request(
            id,
            "a request is an object whose `method` is a string and whose `params` is an object",
        ),
    }
}
