//! The pages that the gateway renders itself. `maud` escapes every interpolated value.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderValue, StatusCode};
use maud::{DOCTYPE, Html, html};

use super::{Response, response};
use crate::crypto::Sha256Digest;

/// Inline, so that a saved page keeps its style.
const STYLE: &str = include_str!("html.css");

#[expect(clippy::expect_used, reason = "the value is built from constants and base64")]
static SECURITY_POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let style_digest = BASE64_STANDARD.encode(Sha256Digest::hash_bytes(STYLE).0);
    format!(
        "default-src 'none'; style-src 'sha256-{style_digest}'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    )
    .try_into()
    .expect("the policy is a valid header value")
});

/// `layout` is a class in `html.css`.
pub(crate) fn render_document(
    status: StatusCode,
    title: &str,
    layout: &str,
    body: &Html,
) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body { main class=(layout) { (body) } }
        }
    };
    let content_type = HeaderValue::from_static("text/html; charset=utf-8");
    let mut response = response::build_full(status, Some(content_type), page.into_string());
    response.headers_mut().extend([
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY.clone()),
        (X_FRAME_OPTIONS, HeaderValue::from_static("DENY")),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (REFERRER_POLICY, HeaderValue::from_static("same-origin")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}
