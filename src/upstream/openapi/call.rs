//! Calls one operation, and converts its HTTP response to a tool result.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::request;
use crate::crypto;
use crate::http_client::read_body;
use crate::json::{self, Object};
use crate::protocol::{ToolResult, meta};
use crate::upstream::http::{Endpoint, MemoryMeter};
use crate::upstream::redact::RedactionFilter;
use crate::upstream::{Reply, UpstreamCall, UpstreamError};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OperationResult<'a> {
    status: &'static str,
    http_status: u16,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_have_run: bool,
    data: &'a RawValue,
}

pub(in crate::upstream) async fn call_operation(
    endpoint: &Endpoint,
    call: &UpstreamCall<'_>,
    filter: RedactionFilter<'_>,
) -> Result<Reply, UpstreamError> {
    let response = send_request(endpoint, call).await?;
    let status = response.status();
    if status == StatusCode::UNAUTHORIZED {
        return Err(UpstreamError::Unauthorized(status));
    }
    let mut meter =
        MemoryMeter::for_openapi(call.forwarded.memory, endpoint.client.max_response_bytes);
    let data = convert_body(&read_body(response.into_body(), &mut meter).await?, endpoint, filter);
    meter.retain_reservation();
    let redacted = filter.redact_json(&endpoint.scrubber.scrub_json(data.get())).into_owned();
    drop(data);
    let result = ToolResult::structured(&OperationResult {
        status: if status.is_success() { "ok" } else { "error" },
        http_status: status.as_u16(),
        may_have_run: !call.tool.is_read_only()
            && (status.is_server_error() || status.is_redirection()),
        // Fails closed: invalid JSON becomes `null`, and not the original data.
        data: &RawValue::from_string(redacted).unwrap_or_default(),
    });
    Ok(Reply::Result(if status.is_success() { result } else { result.into_error() }.payload))
}

async fn send_request(
    endpoint: &Endpoint,
    call: &UpstreamCall<'_>,
) -> Result<Response<Incoming>, UpstreamError> {
    let build_route_error = || {
        let reason =
            "this tool was not locked from its `openapi`; run `governed-mcp lock --accept`";
        UpstreamError::Misconfigured(reason.to_owned())
    };
    let route = call.tool.get_route().ok_or_else(build_route_error)?;
    let method: Method = route.method.parse().map_err(|_| build_route_error())?;
    let arguments = Object::parse(call.arguments.get())
        .map_err(|_| UpstreamError::InvalidArgument(String::new(), "a name is not Unicode"))?;

    let uri = request::build_uri(route, &endpoint.uri, &arguments)?;
    let mut call_headers = request::build_headers(route, &arguments)?;
    add_gateway_headers(&mut call_headers, call)?;
    let body = request::build_body(route, &arguments)?;
    let add_headers = |headers: &mut HeaderMap| {
        headers.remove(CONTENT_TYPE);
        if let Some(body) = &body {
            headers.insert(CONTENT_TYPE, body.content_type.clone());
        }
        // A configured header takes precedence over an argument.
        for (name, value) in &call_headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
    };
    let send = || {
        let bytes = body.as_ref().map_or_else(Bytes::new, |body| body.bytes.clone());
        endpoint.send(method.clone(), &uri, add_headers, bytes)
    };

    let response = send().await.map_err(|error| match error {
        // A GET that has already run may also be redirected, with 302 or 303.
        UpstreamError::Redirected if method == Method::GET && !call.tool.is_read_only() => {
            UpstreamError::Malformed("it redirects to another origin, or too often")
        }
        error => error,
    })?;
    let Some(delay) = get_retry_delay(&response) else { return Ok(response) };
    tokio::time::sleep(delay).await;
    send().await
}

fn add_gateway_headers(
    headers: &mut HeaderMap,
    call: &UpstreamCall<'_>,
) -> Result<(), UpstreamError> {
    for name in meta::TRACE {
        if let Some(value) = call.forwarded.meta.get_str(name).and_then(|text| text.parse().ok()) {
            headers.append(name, value);
        }
    }
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*;q=0.5"));
    if !call.tool.is_read_only() {
        let key = crypto::generate_random_bytes::<16>()
            .map_err(|error| UpstreamError::Unreachable(error.to_string()))?;
        if let Ok(key) = key.to_string().try_into() {
            headers.insert("idempotency-key", key);
        }
    }
    Ok(())
}

/// A request that was rejected with 429 has not run, so it is retried once after a short delay.
fn get_retry_delay(response: &Response<Incoming>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    let delay = Duration::from_secs(seconds);
    (delay <= MAX_RETRY_AFTER).then_some(delay)
}

/// JSON stays unchanged, other text becomes a string, and binary data is encoded as base64.
fn convert_body(body: &[u8], endpoint: &Endpoint, filter: RedactionFilter<'_>) -> Box<RawValue> {
    let contains_secret = || {
        let text = String::from_utf8_lossy(body);
        filter.redact_text(&endpoint.scrubber.scrub_text(&text)) != text
    };
    match simdutf8::basic::from_utf8(body).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok("") => RawValue::NULL.to_owned(),
        Ok(text) => serde_json::from_str(text).unwrap_or_else(|_| json::to_raw(text)),
        // The `redact` rules cannot match in base64, but the client could decode it.
        Err(_) if contains_secret() => json::to_raw("[redacted]"),
        Err(_) => {
            json::to_raw(&json!({ "encoding": "base64", "blob": BASE64_STANDARD.encode(body) }))
        }
    }
}
