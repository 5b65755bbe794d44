//! Parses the messages that a server sends, and scrubs secrets from them.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::json::{self, Empty};
use crate::protocol::{ErrorResponse, Message, RpcError, RpcErrorCode, SuccessResponse};
use crate::upstream::scrub::Scrubber;
use crate::upstream::{Notification, Reply};

#[derive(Debug)]
pub(super) enum IncomingMessage {
    /// The response to the request with this id.
    Reply(u64, Reply),
    /// An error response without a usable request id.
    UncorrelatedError(Box<RawValue>),
    Notification(Notification),
    /// A request from the server, which waits until the gateway sends `response`.
    Request {
        response: Vec<u8>,
    },
}

impl IncomingMessage {
    /// Returns `None` if `text` is not JSON-RPC, or is a message that the gateway ignores.
    pub(super) fn parse(text: &str, scrubber: &Scrubber) -> Option<Self> {
        let message: Message<'_> = serde_json::from_str(text).ok()?;
        // The scrubber requires well-formed JSON. It rarely matches, so a second parse is rare.
        match scrubber.scrub_json(text) {
            Cow::Borrowed(_) => Self::from_message(message),
            Cow::Owned(output) => Self::from_message(serde_json::from_str(&output).ok()?),
        }
    }

    fn from_message(message: Message<'_>) -> Option<Self> {
        let request_id = message.id.and_then(|id| id.get().trim_matches('"').parse().ok());
        match message {
            Message { method: Some(method), id: Some(id), .. } => {
                Some(Self::Request { response: build_response(id, &method.0) })
            }
            Message { method: Some(method), params: Some(params), .. } => {
                let is_progress = method.0 == "notifications/progress";
                if !is_progress && method.0 != "notifications/message" {
                    return None;
                }
                Some(Self::Notification(Notification { is_progress, params: params.into_owned() }))
            }
            Message { error: Some(error), .. } => Some(match request_id {
                Some(id) => Self::Reply(id, Reply::Error(error.to_owned())),
                None => Self::UncorrelatedError(error.to_owned()),
            }),
            Message { result: Some(result), .. } => {
                Some(Self::Reply(request_id?, Reply::Result(result.into_owned())))
            }
            _ => None,
        }
    }
}

fn build_response(id: &RawValue, method: &str) -> Vec<u8> {
    if method == "ping" {
        return json::to_vec(&SuccessResponse::new(id, Empty {}), 0);
    }
    let error =
        RpcError::new(RpcErrorCode::METHOD_NOT_FOUND, "the gateway declared no such capability");
    json::to_vec(&ErrorResponse::new(Some(id), error), 0)
}
