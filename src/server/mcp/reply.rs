//! A serialized JSON-RPC response, with what the transport needs to send it.

use std::fmt::Display;

use http::StatusCode;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{ErrorKind, RequestError};
use crate::protocol::{ErrorResponse, MAX_MESSAGE_BYTES, Revision, RpcError, RpcErrorCode};
use crate::{json, telemetry};

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) revision: Option<Revision>,
    /// Empty if no message was a request.
    pub(crate) body: Vec<u8>,
    /// With status 403, the scopes that the token needs.
    pub(crate) required_scopes: Option<String>,
    /// The error that `body` reports, so that telemetry does not parse `body`.
    pub(super) failure: Option<telemetry::Failure>,
}

impl Reply {
    pub(crate) fn too_large() -> Self {
        let message = format!(
            "the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes; send less at once"
        );
        let error = RpcError::new(RpcErrorCode::INVALID_REQUEST, message);
        Self::from_error(StatusCode::PAYLOAD_TOO_LARGE, None, &error)
    }

    pub(super) fn new(status: StatusCode, revision: Option<Revision>, body: Vec<u8>) -> Self {
        Self { status, revision, body, required_scopes: None, failure: None }
    }

    pub(super) fn accepted() -> Self {
        Self::new(StatusCode::ACCEPTED, None, Vec::new())
    }

    pub(super) fn bad_request(id: Option<&RawValue>, error: &RpcError) -> Self {
        Self::from_error(StatusCode::BAD_REQUEST, id, error)
    }

    pub(super) fn invalid_request(id: Option<&RawValue>, reason: impl Display) -> Self {
        Self::bad_request(id, &RpcError::new(RpcErrorCode::INVALID_REQUEST, reason.to_string()))
    }

    /// For a credential that is no longer valid, or that could not be checked.
    pub(super) fn auth_failure(id: Option<&RawValue>, error: &RequestError) -> Self {
        let (status, code) = match error.code.kind {
            ErrorKind::Unauthenticated(_) => {
                (StatusCode::UNAUTHORIZED, RpcErrorCode::INVALID_REQUEST)
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, RpcErrorCode::INTERNAL_ERROR),
        };
        Self::from_error(status, id, &RpcError::new(code, error.to_string()))
    }

    pub(super) fn from_error(status: StatusCode, id: Option<&RawValue>, error: &RpcError) -> Self {
        Self::from_error_object(status, id, error, Some(error.code))
    }

    /// `code` is the code in `error`, or `None` if `error` is malformed.
    pub(super) fn from_error_object(
        status: StatusCode,
        id: Option<&RawValue>,
        error: &impl Serialize,
        code: Option<RpcErrorCode>,
    ) -> Self {
        let body = json::to_vec(&ErrorResponse::new(id, error), 0);
        let failure = code.map(|code| telemetry::Failure::Rpc(code.as_i64()));
        Self { failure, ..Self::new(status, None, body) }
    }
}
