//! What the gateway publishes about itself, without authentication.

use std::sync::LazyLock;

use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;

use super::routing::{READ_METHODS, is_read_method};
use crate::api::{ApiError, Response, build_openapi_document, response};
use crate::app::ROUTER;
use crate::features::oauth_server;
use crate::json;
use crate::protocol::GATEWAY;
use crate::protocol::headers::JSON;
use crate::runtime::ReadOnlyContext;

static OPENAPI_DOCUMENT: LazyLock<Vec<u8>> =
    LazyLock::new(|| json::to_vec(&build_openapi_document(&ROUTER.routes), 0));

pub(super) fn serve_health(context: &ReadOnlyContext) -> Response {
    let health = json!({
        "ok": true,
        "service": GATEWAY.name,
        "version": GATEWAY.version,
        "transport": "streamable-http",
        "mode": "stateless",
        "demo": context.is_demo(),
        "store": context.store_name(),
        "configDigest": context.catalog().config.get_digest(),
    });
    response::build_json(StatusCode::OK, &health)
}

pub(super) fn serve_identity(context: &ReadOnlyContext) -> Response {
    response::build_json(StatusCode::OK, &context.snapshot.identity.build_document())
}

pub(super) fn serve_openapi(method: &Method) -> Response {
    if !is_read_method(method) {
        return ApiError::MethodNotAllowed(READ_METHODS.into()).into_response();
    }
    response::build_full(StatusCode::OK, Some(JSON), OPENAPI_DOCUMENT.as_slice())
}

/// Renders an error, and adds the URL of the OAuth resource metadata to a `WWW-Authenticate` challenge.
pub(super) fn finish_response(
    result: Result<Response, ApiError>,
    context: &ReadOnlyContext,
    head: &Parts,
) -> Response {
    let mut response = result.unwrap_or_else(ApiError::into_response);
    if response.status().is_client_error() {
        oauth_server::add_resource_metadata_url(context, head.uri.path(), response.headers_mut());
    }
    response
}
