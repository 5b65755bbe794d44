//! Dispatches a request to the handler of its method.

use http::StatusCode;
use serde_json::{Map, Value, json};

use super::envelope::RpcRequest;
use super::responder::{Responder, Uncached};
use super::{McpRequestContext, Reply, call_tool, completion, list_tools, prompts, resources};
use crate::auth::Caller;
use crate::error::{DenialReason, ErrorKind};
use crate::json::Empty;
use crate::protocol::{GATEWAY, Method, Revision, RpcError, RpcErrorCode};
use crate::runtime::check_not_revoked;
use crate::text::truncate_name;

const INSTRUCTIONS: &str = "You may use more tools than are listed. context_need finds them by a query and returns \
    their definitions, and context_read or context_call runs them. A refusal is JSON with a status and what to do next.";

pub(super) async fn dispatch_request(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Reply {
    let result = if request.method == Method::CallTool.as_str() {
        call_tool::call_tool(mcp, request, responder).await
    } else {
        Box::pin(dispatch_non_call(mcp, request, responder)).await
    };
    let error = match result {
        Ok(reply) => return reply,
        Err(error) => error,
    };
    let reply = responder.build_error(&error);
    let status = match error.code {
        // A failure of the gateway is not a denial, so it is not recorded as one.
        RpcErrorCode::INTERNAL_ERROR => return reply,
        RpcErrorCode::METHOD_NOT_FOUND if responder.revision.is_modern() => StatusCode::NOT_FOUND,
        RpcErrorCode::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
        _ => reply.status,
    };
    mcp.record_bad_request(Reply { status, ..reply }).await
}

/// Checks revocation first. For `tools/call` the pipeline does that.
async fn dispatch_non_call(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let caller = mcp.caller;
    if let Err(error) = check_not_revoked(mcp.context, caller).await {
        if matches!(error.code.kind, ErrorKind::Unauthenticated(_)) {
            mcp.record_denial(&request.method, DenialReason::CredentialRevoked).await;
        }
        return Ok(Reply::auth_failure(Some(responder.id), &error));
    }

    let revision = responder.revision;
    let is_modern = revision.is_modern();
    match Method::parse(&request.method) {
        Some(Method::ListTools) => list_tools::list_tools(mcp, &request, responder).await,
        Some(Method::Initialize) if !is_modern => Ok(handle_initialize(caller, responder)),
        Some(Method::Discover) if is_modern => Ok(handle_discover(caller, responder)),
        Some(Method::Ping | Method::SetLogLevel) if !is_modern => {
            Ok(responder.build_result(&Empty {}, 0))
        }
        Some(Method::ListPrompts) => prompts::list_prompts(caller, responder),
        Some(Method::GetPrompt) => Box::pin(prompts::get_prompt(mcp, request, responder)).await,
        Some(Method::ListTemplates) => resources::list_templates(mcp, responder),
        Some(Method::ListResources) => {
            Box::pin(resources::list_resources(mcp, request, responder)).await
        }
        Some(Method::ReadResource) => {
            Box::pin(resources::read_resource(mcp, request, responder)).await
        }
        Some(Method::Complete) => {
            Box::pin(completion::complete_argument(mcp, request, responder)).await
        }
        _ => {
            let method = truncate_name(&request.method);
            let message = format!("the gateway has no method {method:?} in MCP {revision}");
            Err(RpcError::new(RpcErrorCode::METHOD_NOT_FOUND, message))
        }
    }
}

fn handle_initialize(caller: &Caller, responder: Responder<'_>) -> Reply {
    let result = json!({
        "protocolVersion": responder.revision,
        "capabilities": build_capabilities(caller),
        "serverInfo": {
            "name": GATEWAY.name,
            "version": GATEWAY.version,
            "title": "Governed MCP Gateway",
        },
        "instructions": build_instructions(caller),
    });
    responder.build_result_for(caller, result)
}

fn handle_discover(caller: &Caller, responder: Responder<'_>) -> Reply {
    let result = json!({
        "supportedVersions": Revision::ALL,
        "capabilities": build_capabilities(caller),
        "instructions": build_instructions(caller),
    });
    responder.build_result_for(caller, Uncached::new(result))
}

fn build_instructions(caller: &Caller) -> String {
    match caller.access.project.as_ref().map(|project| project.build_instructions(caller.org())) {
        Some(instructions) if !instructions.is_empty() => instructions,
        _ => INSTRUCTIONS.to_owned(),
    }
}

/// Lists only what `caller` can use, so that no client shows an empty menu.
fn build_capabilities(caller: &Caller) -> Map<String, Value> {
    let has_prompts = caller.access.list_prompts().next().is_some();
    let has_resources = caller.access.list_resource_servers().next().is_some();
    let mut capabilities = Map::new();
    capabilities.insert("logging".to_owned(), json!({}));
    if has_prompts {
        capabilities.insert("prompts".to_owned(), json!({}));
    }
    if has_resources {
        capabilities.insert("resources".to_owned(), json!({}));
    }
    if has_prompts || has_resources {
        capabilities.insert("completions".to_owned(), json!({}));
    }
    capabilities.insert("tools".to_owned(), json!({ "listChanged": false }));
    capabilities
}
