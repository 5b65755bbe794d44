//! Records a request as a span. A span never contains arguments or results.

use std::time::Instant;

use http::HeaderMap;

use super::dispatch::dispatch_request;
use super::envelope::RpcRequest;
use super::responder::Responder;
use super::{McpRequestContext, Reply};
use crate::protocol::Method;
use crate::telemetry::{Operation, Span, Telemetry, TraceParent};
use crate::text::truncate_name;

pub(super) async fn dispatch_with_span(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
    telemetry: &'static Telemetry,
) -> Reply {
    let method = Method::parse(&request.method);
    let tool = if method == Some(Method::CallTool) {
        request.params.get_str("name").and_then(|name| mcp.caller.access.find_tool(&name))
    } else {
        None
    };
    let parent = find_trace_parent(&request, mcp.headers);
    let request_id = truncate_name(request.id.get().trim_matches('"')).to_owned();

    let start_time = mcp.context.now();
    let start_instant = Instant::now();
    let reply = dispatch_request(mcp, request, responder).await;
    let duration = start_instant.elapsed();

    let operation = Operation {
        method: method.map_or("_OTHER", Method::as_str),
        tool: tool.map(|tool| tool.name.to_string()),
        revision: responder.revision.as_str(),
        transport: if mcp.headers.is_some() { "tcp" } else { "pipe" },
        failure: reply.failure,
    };
    telemetry.record_span(Span {
        operation,
        parent,
        start_time,
        duration,
        request_id,
        principal: mcp.caller.principal.id.to_string(),
    });
    reply
}

/// A valid `traceparent` in `_meta` takes precedence over the header.
fn find_trace_parent(request: &RpcRequest<'_>, headers: Option<&HeaderMap>) -> Option<TraceParent> {
    if let Some(parent) =
        request.meta.get_str("traceparent").and_then(|text| TraceParent::parse(&text))
    {
        return Some(parent);
    }
    TraceParent::parse(headers?.get("traceparent")?.to_str().ok()?)
}
