//! Building HTTP responses.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{Either, Full};
use serde::Serialize;

use crate::auth::AuthenticationError;
use crate::json;
use crate::protocol::headers::JSON;

/// Carries the cursor of a page that is not JSON.
pub(crate) const NEXT_CURSOR: HeaderName = HeaderName::from_static("x-next-cursor");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// The body is either complete or a stream.
pub(crate) type Response = http::Response<Either<Full<Bytes>, BoxBody<Bytes, !>>>;

pub(crate) fn build_full(
    status: StatusCode,
    content_type: Option<HeaderValue>,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    if let Some(content_type) = content_type {
        response.headers_mut().insert(CONTENT_TYPE, content_type);
    }
    response
}

pub(crate) fn build_json(status: StatusCode, value: &(impl Serialize + ?Sized)) -> Response {
    let mut response = build_full(status, Some(JSON), json::to_vec(&value, 0));
    response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
    response
}

pub(crate) fn build_redirect(location: &str) -> Response {
    let mut response = build_full(StatusCode::SEE_OTHER, None, "");
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, NO_STORE);
    headers.extend(location.try_into().map(|location| (LOCATION, location)));
    response
}

/// For a page of a list that is not JSON.
pub(crate) fn build_list_page(
    content_type: HeaderValue,
    body: impl Into<Vec<u8>>,
    next_cursor: Option<String>,
) -> Response {
    let mut response = build_full(StatusCode::OK, Some(content_type), body.into());
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, NO_STORE);
    if let Some(cursor) = next_cursor.and_then(|cursor| cursor.try_into().ok()) {
        headers.insert(NEXT_CURSOR, cursor);
    }
    response
}

pub(crate) fn add_challenge(response: &mut Response, cause: AuthenticationError) {
    let challenge = match cause {
        AuthenticationError::Missing => r#"Bearer realm="governed-mcp-gateway""#,
        _ => r#"Bearer realm="governed-mcp-gateway", error="invalid_token""#,
    };
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
}
