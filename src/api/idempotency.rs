//! Gives a repeated request the response that it got the first time.

use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};

use super::input::parse_json_object;
use super::{ApiError, Response, RestRequest, Route, response};
use crate::auth::Caller;
use crate::json;
use crate::ledger::{LedgerError, Transaction};
use crate::runtime::{Idempotency, IdempotentResponse};
use crate::store::StoreError;

/// Two requests are the same if their paths and bodies are, apart from whitespace and key order.
pub(super) fn read_key(caller: &Caller, head: &Parts, body: &[u8]) -> Option<Idempotency> {
    if head.method != Method::POST {
        return None;
    }
    let key = head.headers.get("idempotency-key")?;
    let canonical_body = match parse_json_object(body) {
        Ok(body) => json::canonicalize(body.get()).into_bytes(),
        Err(_) => body.to_vec(),
    };
    let fingerprint_input = [head.uri.path().as_bytes(), b" ", &canonical_body].concat();
    Some(Idempotency::new(caller, key.as_bytes(), fingerprint_input))
}

/// `handle` stores a successful response itself, in the commit of its change. This stores a final error.
pub(super) async fn run_once(
    route: &Route,
    request: &RestRequest,
    idempotency: &Idempotency,
    handle: impl Future<Output = Result<Response, ApiError>>,
) -> Result<Response, ApiError> {
    let context = &request.context;
    let org = request.caller.org();
    if let Some(stored) = idempotency.find_response(context, org).await? {
        return Ok(replay_response(route, request, &stored));
    }
    let error = match handle.await {
        Err(error) if is_final(error.status()) => error,
        other => return other,
    };
    let body = json::to_raw(&error.to_body());
    let write = idempotency.prepare_write(context.keyring(), error.status().as_u16(), body);
    match context.commit(&request.caller, Transaction::from_writes(vec![write])).await {
        Ok(_) => Err(error),
        // A concurrent request with the same key has stored its response first.
        Err(LedgerError::Store(StoreError::Conflict(_))) => {
            let stored = idempotency.find_response(context, org).await?.ok_or(error)?;
            Ok(replay_response(route, request, &stored))
        }
        Err(commit_error) => Err(commit_error.into()),
    }
}

/// Whether sending the same request again could not have another result.
fn is_final(status: StatusCode) -> bool {
    status.is_client_error()
        && !matches!(status, StatusCode::PAYMENT_REQUIRED | StatusCode::TOO_MANY_REQUESTS)
}

fn replay_response(route: &Route, request: &RestRequest, stored: &IdempotentResponse) -> Response {
    let mut response = match StatusCode::from_u16(stored.status) {
        Ok(StatusCode::OK) => (route.replay)(&stored.body, request),
        status => {
            response::build_json(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), &stored.body)
        }
    };
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    response
}
