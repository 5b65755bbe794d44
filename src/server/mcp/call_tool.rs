//! `tools/call`.

use http::{HeaderMap, StatusCode};
use serde_json::value::RawValue;

use super::adaptation::adapt_outcome;
use super::envelope::RpcRequest;
use super::forwarding::build_forwarded_request;
use super::negotiation::check_header_matches;
use super::params::find_session_id;
use super::responder::Responder;
use super::{McpRequestContext, Reply};
use crate::app::PIPELINE;
use crate::catalog::Tool;
use crate::error::CallError;
use crate::json::Text;
use crate::pipeline::{CallRequest, Channel, Outcome};
use crate::policy::CallTarget;
use crate::protocol::headers::PARAM_PREFIX;
use crate::protocol::{Method, RpcError, RpcErrorCode, ToolResult};
use crate::upstream::ForwardedRequest;

pub(super) async fn call_tool(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let caller = mcp.caller;
    let RpcRequest { mut params, meta, .. } = request;
    let raw_name = params.take("name");
    let arguments = params.take("arguments");
    let Some(Text(name)) = raw_name.as_ref().and_then(|name| serde_json::from_str(name.get()).ok())
    else {
        let message = "`params.name` must be the tool's name, as a string";
        return Err(RpcError::new(RpcErrorCode::INVALID_PARAMS, message));
    };
    let session_id = find_session_id(&params, &meta, mcp.query);
    params.take("sessionId");

    let is_modern = responder.revision.is_modern();
    let mut forwarded = build_forwarded_request(mcp, params, meta, responder);
    if is_modern
        && let Some(headers) = mcp.headers
        && let Some(tool) = caller.access.find_tool(&name)
        && tool.builtin().is_none()
    {
        check_param_headers(tool, headers, arguments.as_deref())?;
        forward_undeclared_param_headers(tool, headers, &mut forwarded);
    }
    let request = CallRequest {
        caller,
        target: CallTarget::Tool(&name),
        arguments: arguments.as_deref(),
        forwarded,
        session_id: session_id.as_deref(),
        uses_stored_session: !is_modern,
        channel: Channel::Mcp,
        adapt_outcome: Some(&|outcome| adapt_outcome(outcome, Method::CallTool, caller, responder)),
    };
    let response = PIPELINE.handle_call(mcp.context, request).await;

    if let Outcome::Refused(CallError::UnknownTool { name }) = &response.outcome
        && let Some(scopes) = caller.access.find_required_scopes(name)
    {
        let message = format!("The token's scopes do not cover {name}.");
        let reply = responder.build_error(&RpcError::new(RpcErrorCode::INVALID_PARAMS, message));
        return Ok(Reply { status: StatusCode::FORBIDDEN, required_scopes: Some(scopes), ..reply });
    }
    Ok(responder.build_call_reply(mcp, response, |error| match error {
        CallError::UnknownTool { name } => Err(RpcError::new(
            RpcErrorCode::INVALID_PARAMS,
            format!("Unknown tool: {name}. context_need finds the tools that you may use."),
        )),
        error => Ok(ToolResult::from_error(&error)),
    }))
}

/// Requires each `Mcp-Param-*` header that the schema of `tool` declares to match its argument.
fn check_param_headers(
    tool: &Tool,
    headers: &HeaderMap,
    arguments: Option<&RawValue>,
) -> Result<(), RpcError> {
    for param in tool.get_param_headers() {
        match arguments.and_then(|arguments| param.format_value(arguments)) {
            Some(value) => check_header_matches(headers, &param.header, &value)?,
            None if headers.contains_key(&param.header) => {
                let message =
                    format!("the header {} is present, but its argument is absent", param.header);
                return Err(RpcError::new(RpcErrorCode::HEADER_MISMATCH, message));
            }
            None => {}
        }
    }
    Ok(())
}

fn forward_undeclared_param_headers(
    tool: &Tool,
    headers: &HeaderMap,
    forwarded: &mut ForwardedRequest<'_>,
) {
    for (name, value) in headers {
        if name.as_str().starts_with(PARAM_PREFIX)
            && tool.get_param_headers().iter().all(|param| param.header != name)
        {
            forwarded.headers.push((name.clone(), value.clone()));
        }
    }
}
