//! Selects the endpoint for a request's method and path.

use http::Method;
use http::request::Parts;

use crate::api::{ApiError, PublicRoute};
use crate::app::PUBLIC_ROUTES;
use crate::features::oauth_server::McpEndpoint;

pub(super) const REST_PREFIX: &str = "/v1/";
pub(super) const READ_METHODS: &str = "GET, HEAD, OPTIONS";

#[derive(Clone, Copy, Debug)]
pub(super) enum Endpoint {
    Preflight,
    Mcp,
    Health,
    Identity,
    EventStream,
    OpenApi,
    Public(&'static PublicRoute),
    Rest,
    Console,
}

pub(super) fn resolve_endpoint(head: &Parts) -> Result<Endpoint, ApiError> {
    let method = &head.method;
    if method == Method::OPTIONS {
        return Ok(Endpoint::Preflight);
    }
    let is_read = is_read_method(method);
    let path = get_path(head);
    match path {
        "/health" | "/healthz" if is_read => Ok(Endpoint::Health),
        "/mcp/sse" if is_read => Ok(Endpoint::EventStream),
        "/health" | "/healthz" | "/mcp/sse" => Err(ApiError::MethodNotAllowed(READ_METHODS.into())),
        "" if is_read => Ok(Endpoint::Console),
        _ if let Some(endpoint) = McpEndpoint::parse(path) => match endpoint {
            _ if method == Method::POST => Ok(Endpoint::Mcp),
            McpEndpoint::Root => Err(ApiError::UnknownRoute),
            _ => Err(ApiError::MethodNotAllowed("POST, OPTIONS".into())),
        },
        "/.well-known/governed-mcp.json" if is_read => Ok(Endpoint::Identity),
        "/v1/openapi.json" => Ok(Endpoint::OpenApi),
        _ if let Some(route) = find_public_route(method, path) => Ok(Endpoint::Public(route)),
        _ if path.starts_with(REST_PREFIX) => Ok(Endpoint::Rest),
        _ if is_read => Ok(Endpoint::Console),
        _ => Err(ApiError::UnknownRoute),
    }
}

/// Returns the path without trailing slashes, so the root is `""`.
pub(super) fn get_path(head: &Parts) -> &str {
    head.uri.path().trim_end_matches('/')
}

pub(super) fn is_read_method(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
}

fn find_public_route(method: &Method, path: &str) -> Option<&'static PublicRoute> {
    PUBLIC_ROUTES.iter().copied().flatten().find(|route| route.matches(method, path))
}
