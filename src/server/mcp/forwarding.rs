//! Selects the parts of a client's request that are forwarded to its upstream.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::ACCEPT;
use serde_json::value::RawValue;

use super::McpRequestContext;
use super::adaptation::adapt_outcome;
use super::responder::Responder;
use crate::app::PIPELINE;
use crate::json::{self, Object};
use crate::pipeline::{CallRequest, CallResponse, Channel, Outcome};
use crate::policy::CallTarget;
use crate::protocol::headers::EVENT_STREAM;
use crate::protocol::{LogLevel, meta};
use crate::upstream::{ClientStream, ForwardedRequest};

/// These are not forwarded in any letter case, so that a forwarded `Name` cannot replace the `name`
/// that was checked. The gateway has no tasks, so a request with `task` runs as a plain call.
const RESERVED_PARAMS: [&str; 7] =
    ["name", "arguments", "_meta", "task", "uri", "ref", "requeststate"];

/// `params` and `meta` are the members that the method's handler has not taken.
pub(super) fn build_forwarded_request<'a>(
    mcp: &McpRequestContext<'a>,
    mut params: Object<'a>,
    mut meta: Object<'a>,
    responder: Responder<'_>,
) -> ForwardedRequest<'a> {
    let is_modern = responder.revision.is_modern();
    let accepts_notifications = mcp.headers.is_none_or(accepts_event_stream);
    let log_level = if !accepts_notifications {
        None
    } else if is_modern {
        meta.get_as(meta::LOG_LEVEL).ok().flatten()
    } else {
        // There is no session in which to store `logging/setLevel`.
        Some(LogLevel::Info)
    };
    let capabilities = meta.take(meta::CLIENT_CAPABILITIES);
    let capabilities = if is_modern { capabilities.map(remove_task_capability) } else { None };

    params.retain(|key| {
        key == "requestState" || !RESERVED_PARAMS.iter().any(|name| json::eq_ignore_case(key, name))
    });
    meta.retain(|key| {
        !json::eq_ignore_case(key, meta::GOVERNED) && !key.starts_with(meta::RESERVED_PREFIX)
    });
    if let Some(headers) = mcp.headers {
        copy_trace_context(headers, &mut meta);
    }
    ForwardedRequest {
        params,
        meta,
        headers: Vec::new(),
        capabilities,
        log_level,
        client_stream: Some(ClientStream {
            sender: mcp.notifications,
            accepts_notifications,
            // Over HTTP before 2026-07-28, a disconnect is not a cancellation.
            cancels_on_disconnect: is_modern || mcp.headers.is_none(),
        }),
        deadline: mcp.limits.deadline,
        memory: Some(mcp.memory),
    }
}

/// Passes a prompt, resource or completion request through the pipeline. `responder` is `None` if the
/// outcome is only one part of the response.
pub(super) async fn forward_request(
    mcp: &McpRequestContext<'_>,
    target: CallTarget<'_>,
    params: &Object<'_>,
    forwarded: ForwardedRequest<'_>,
    responder: Option<Responder<'_>>,
) -> CallResponse {
    let params = json::to_raw(params);
    let adapt = |outcome: &mut Outcome| match (target, responder) {
        (CallTarget::PromptOrResource { method, .. }, Some(responder)) => {
            adapt_outcome(outcome, method, mcp.caller, responder)
        }
        _ => Ok(()),
    };
    let request = CallRequest {
        caller: mcp.caller,
        target,
        arguments: Some(&params),
        forwarded,
        session_id: None,
        uses_stored_session: false,
        channel: Channel::Mcp,
        adapt_outcome: Some(&adapt),
    };
    PIPELINE.handle_call(mcp.context, request).await
}

fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let mut values = headers.get_all(ACCEPT).iter();
    values.any(|value| value.to_str().is_ok_and(|value| value.contains(EVENT_STREAM)))
}

/// A `traceparent` in `meta` takes precedence over the headers.
fn copy_trace_context(headers: &HeaderMap, meta: &mut Object<'_>) {
    if !headers.contains_key("traceparent") || meta.get("traceparent").is_some() {
        return;
    }
    for name in ["traceparent", "tracestate"] {
        if let Some(value) = headers.get(name).and_then(|value| value.to_str().ok()) {
            meta.set(name, json::to_raw(value));
        }
    }
}

/// A client fetches a task's result through methods that the gateway does not implement.
fn remove_task_capability(capabilities: Cow<'_, RawValue>) -> Cow<'_, RawValue> {
    if !capabilities.get().contains("tasks") {
        return capabilities;
    }
    let Ok(mut members) = Object::parse(capabilities.get()) else { return capabilities };
    // An `extensions` that is not an object is replaced by an empty one.
    let mut extensions = members.take_object("extensions").unwrap_or_default();
    extensions.take("io.modelcontextprotocol/tasks");
    members.take("tasks");
    members.set("extensions", json::to_raw(&extensions));
    Cow::Owned(json::to_raw(&members))
}
