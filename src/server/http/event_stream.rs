//! Server-sent event responses, and `GET /mcp/sse`, whose every event contains the principal.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method};
use http_body_util::combinators::BoxBody;
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};

use super::Platform;
use super::platform::{record_denial_to_completion, run_to_completion};
use crate::api::{ApiError, Response, get_bearer_token};
use crate::json;
use crate::protocol::Request;
use crate::protocol::headers::EVENT_STREAM;
use crate::runtime::{HostMode, RequestContext, authenticate, check_not_revoked};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

/// Sends one event, and then heartbeats unless the query has `once=1` or the host bills for idle time.
pub(super) async fn open_stream(
    context: &RequestContext,
    head: &Parts,
    platform: &impl Platform,
) -> Result<Response, ApiError> {
    let caller = authenticate(context, get_bearer_token(head)).await?;
    platform.check_detached_capacity()?;
    let revocation_check = {
        let context = context.clone();
        let caller = Arc::clone(&caller);
        async move { check_not_revoked(&context, &caller).await }
    };
    if let Err(error) = run_to_completion(platform, revocation_check).await {
        return Err(
            record_denial_to_completion(context, caller, head, error.into(), platform).await
        );
    }

    // The stream owns only this JSON, so that it keeps no caller or snapshot alive.
    let principal = json!(caller.principal);
    let first_event = stream::iter([build_event(1, "sse-open", &principal)]);
    let sends_heartbeats = context.runtime().host_mode != HostMode::Function
        && head.method == Method::GET
        && !requests_single_event(head.uri.query().unwrap_or(""));
    if !sends_heartbeats {
        return Ok(build_response(first_event));
    }
    let heartbeats = stream::iter(2..).then(move |id| {
        let event = build_event(id, "heartbeat", &principal);
        async {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            event
        }
    });
    Ok(build_response(first_event.chain(heartbeats)))
}

pub(super) fn build_response(
    events: impl Stream<Item = Bytes> + Send + Sync + 'static,
) -> Response {
    let body = StreamBody::new(events.map(|event| Ok(Frame::data(event))));
    let mut response = Response::new(Either::Right(BoxBody::new(body)));
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM)),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no")),
    ]);
    response
}

fn requests_single_event(query: &str) -> bool {
    form_urlencoded::parse(query.as_bytes()).any(|(key, value)| key == "once" && value != "0")
}

fn build_event(id: u64, message: &str, principal: &Value) -> Bytes {
    let params = json!({
        "level": "info",
        "message": message,
        "data": message,
        "_meta": { "governed": { "principal": principal } },
    });
    let data = json::to_raw(&Request::notification("notifications/message", params));
    format!("id: {id}\nevent: message\ndata: {data}\n\n").into()
}
