//! AWS Lambda: function URLs and both API Gateway payload formats, with buffered responses.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Uri;
use http_body_util::{BodyExt, Full};
use lambda_http::request::RequestContext as EventContext;
use lambda_http::{Body, Error, Request, RequestExt, Response};

use super::compute_deadline;
use crate::crypto::is_loopback;
use crate::log;
use crate::server::http::{Platform, Service};
use crate::server::mcp::Limits;

/// Lambda's limit on a response, less room for the headers. The body counts as an escaped JSON string.
const MAX_RESPONSE_BYTES: usize = 6_280_000;
const API_GATEWAY_TIMEOUT: Duration = Duration::from_secs(29);

struct Invocation {
    limits: Limits,
}

impl Invocation {
    fn from_request(request: &Request) -> Self {
        let limits = Limits {
            deadline: find_time_limit(request).map(compute_deadline),
            max_response_bytes: MAX_RESPONSE_BYTES,
            measure_size: measure_escaped_size,
        };
        Self { limits }
    }
}

impl Platform for Invocation {
    fn get_limits(&self) -> Limits {
        self.limits
    }
}

pub(super) async fn run(service: &'static Service) -> Result<(), Error> {
    lambda_http::run(tower::service_fn(move |request| handle_invocation(service, request))).await
}

async fn handle_invocation(
    service: &Service,
    mut request: Request,
) -> Result<Response<Body>, Error> {
    if let Some(uri) = strip_stage(&request) {
        *request.uri_mut() = uri;
    }
    service.init_platform_url(|| find_platform_url(&request));
    let invocation = Invocation::from_request(&request);
    let request = request.map(|body| match body {
        Body::Text(text) => Bytes::from(text),
        Body::Binary(bytes) => Bytes::from(bytes),
        _ => Bytes::new(),
    });
    let (head, body) = service.handle(request.map(Full::new), &invocation).await.into_parts();
    let body = Vec::from(body.collect().await?.to_bytes());
    if let Some(telemetry) = service.get_telemetry() {
        Box::pin(telemetry.flush()).await;
    }
    log::flush_before_freeze().await;
    Ok(Response::from_parts(head, body.into()))
}

/// Returns the invocation's remaining time, capped by API Gateway's timeout if that applies.
fn find_time_limit(request: &Request) -> Option<Duration> {
    let remaining = request
        .lambda_context_ref()
        .and_then(|context| context.deadline().duration_since(SystemTime::now()).ok());
    let is_function_url =
        request.uri().host().is_some_and(|host| host.contains(".lambda-url.") || is_loopback(host));
    if is_function_url {
        return remaining;
    }
    Some(remaining.map_or(API_GATEWAY_TIMEOUT, |remaining| remaining.min(API_GATEWAY_TIMEOUT)))
}

/// The body is embedded in a JSON string, where an escaped byte takes two.
fn measure_escaped_size(text: &[u8]) -> usize {
    text.len() + text.iter().filter(|&&byte| byte < b' ' || matches!(byte, b'"' | b'\\')).count()
}

/// Returns the URI without API Gateway's stage, or `None` if it is unchanged. Whether the path
/// contains the stage depends on the payload format and the domain.
fn strip_stage(request: &Request) -> Option<Uri> {
    let mut path = request.raw_http_path();
    if let EventContext::ApiGatewayV2(context) = request.request_context_ref()?
        && let Some(stage) = &context.stage
        && let Some(rest) = path.strip_prefix('/').and_then(|path| path.strip_prefix(stage))
        && (rest.is_empty() || rest.starts_with('/'))
    {
        path = rest;
    }
    if path == request.uri().path() {
        return None;
    }
    let query = request.uri().query().unwrap_or("");
    format!("/{}?{query}", path.trim_start_matches('/')).parse().ok()
}

/// Uses the event's request context, never a header. A custom domain needs `publicUrl`.
fn find_platform_url(request: &Request) -> Option<String> {
    let (domain, stage) = match request.request_context_ref()? {
        EventContext::ApiGatewayV2(context) => (&context.domain_name, &context.stage),
        EventContext::ApiGatewayV1(context) => (&context.domain_name, &context.stage),
        _ => return None,
    };
    let domain = domain.as_deref()?;
    if !domain.ends_with(".on.aws") && !domain.ends_with(".amazonaws.com") {
        return None;
    }
    let stage = match stage.as_deref() {
        None | Some("$default") => "",
        Some(stage) => stage,
    };
    Some(format!("https://{domain}/{stage}"))
}
