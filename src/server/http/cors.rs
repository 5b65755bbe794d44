//! Which web pages may call the gateway: the `Origin` and `Host` checks, and CORS.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, HOST,
    ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::api::origin::{get_authority, get_origin};
use crate::api::{ApiError, Response, response};
use crate::config::Settings;
use crate::crypto::is_loopback;
use crate::runtime::HostMode;

const DEFAULT_ALLOWED_HEADERS: HeaderValue = HeaderValue::from_static(
    "Authorization, Content-Type, Accept, MCP-Protocol-Version, Mcp-Method, Mcp-Name",
);
const EXPOSED_HEADERS: HeaderValue = HeaderValue::from_static(
    "MCP-Protocol-Version, WWW-Authenticate, X-Next-Cursor, PAYMENT-REQUIRED, PAYMENT-RESPONSE",
);

/// `settings` is `None` if the gateway failed to start.
pub(super) fn check_origin(
    head: &Parts,
    host_mode: HostMode,
    settings: Option<&Settings>,
) -> Result<(), ApiError> {
    // A value that is not ASCII counts as present, and is treated as empty.
    let host = head.headers.get(HOST).map(|host| host.to_str().unwrap_or(""));

    // With DNS rebinding a page can reach loopback, but `Host` still contains the page's own name.
    if host_mode == HostMode::Loopback
        && let Some(host) = host
        && !is_loopback(strip_port(host))
        && !list_allowed_origins(settings)
            .filter_map(get_authority)
            .any(|allowed| allowed.eq_ignore_ascii_case(host))
    {
        return Err(ApiError::ForeignHost);
    }

    let Some(origin) = head.headers.get(ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or("");
    let forwarded_host = if host_mode == HostMode::Function {
        head.headers.get("x-forwarded-host").and_then(|host| host.to_str().ok())
    } else {
        None
    };
    let is_same_host_or_loopback = get_authority(origin).is_some_and(|authority| {
        is_loopback(strip_port(authority))
            || host
                .into_iter()
                .chain(forwarded_host)
                .any(|host| host.eq_ignore_ascii_case(authority))
    });
    if is_same_host_or_loopback
        || list_allowed_origins(settings).any(|allowed| allowed.eq_ignore_ascii_case(origin))
    {
        Ok(())
    } else {
        Err(ApiError::ForeignOrigin)
    }
}

/// Lets the page at `origin`, which has passed [`check_origin`], read the response.
pub(super) fn allow_origin(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED_HEADERS);
    headers.append(VARY, HeaderValue::from_static("Origin"));
}

/// Allows every requested header, since the `Mcp-Param-*` names are not known in advance.
pub(super) fn build_preflight_response(request_headers: &HeaderMap) -> Response {
    let requested = request_headers.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let mut response = response::build_full(StatusCode::NO_CONTENT, None, "");
    response.headers_mut().extend([
        (ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE, OPTIONS")),
        (ACCESS_CONTROL_ALLOW_HEADERS, requested.unwrap_or(DEFAULT_ALLOWED_HEADERS)),
        (ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("86400")),
    ]);
    response
}

fn list_allowed_origins(settings: Option<&Settings>) -> impl Iterator<Item = &str> {
    settings
        .into_iter()
        .flat_map(|settings| settings.allowed_origins.iter().chain(&settings.public_url))
        .map(|url| get_origin(url))
}

fn strip_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    }
}
