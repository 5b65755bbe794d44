//! Serves the embedded files of `public/`, for hosts that have no static hosting.

use http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::routing::get_path;
use crate::api::{ApiError, Response, response};
use crate::config::EmbeddedFiles;

/// Vercel serves these files itself, so `vercel.json` contains the same policy.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) fn serve_file(files: &'static EmbeddedFiles, head: &Parts) -> Response {
    let relative_path = get_path(head).strip_prefix('/').unwrap_or("index.html");
    let Some(file) = files.console.get_file(relative_path) else {
        return ApiError::UnknownRoute.into_response();
    };
    let content_type = match file.path().extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("txt") => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    };
    let content_type = HeaderValue::from_static(content_type);
    let mut response = response::build_full(StatusCode::OK, Some(content_type), file.contents());
    response.headers_mut().extend([
        (CONTENT_SECURITY_POLICY, HeaderValue::from_static(SECURITY_POLICY)),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response
}
