//! `prompts/list`, which is served from the lockfile, and `prompts/get`.

use super::envelope::RpcRequest;
use super::forwarding::{build_forwarded_request, forward_request};
use super::params::require_string;
use super::responder::{Responder, Uncached, build_list, to_lookup_error};
use super::{McpRequestContext, Reply};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::json::{self, Object};
use crate::policy::CallTarget;
use crate::protocol::{Method, RpcError};

pub(super) fn list_prompts(caller: &Caller, responder: Responder<'_>) -> Result<Reply, RpcError> {
    let list = build_list("prompts", caller.access.list_prompts().map(Tool::get_definition))?;
    Ok(responder.build_result_for(caller, Uncached::new(list)))
}

pub(super) async fn get_prompt(
    mcp: &McpRequestContext<'_>,
    mut request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let name = require_string(&request.params, "name")?;
    let entry = find_prompt(mcp.caller, &name);
    let mut params = Object::default();
    params.set("name", json::to_raw(&entry.map(Tool::original_name)));
    if let Some(arguments) = request.params.take("arguments") {
        params.set("arguments", arguments.into_owned());
    }
    let target = CallTarget::PromptOrResource { method: Method::GetPrompt, name: &name, entry };
    let forwarded = build_forwarded_request(mcp, request.params, request.meta, responder);
    let response = forward_request(mcp, target, &params, forwarded, Some(responder)).await;
    Ok(responder.build_call_reply(mcp, response, |error| {
        Err(to_lookup_error(&error, "Unknown prompt", "name"))
    }))
}

pub(super) fn find_prompt<'a>(caller: &'a Caller, name: &str) -> Option<&'a Tool> {
    caller.access.list_prompts().find(|prompt| *prompt.name == *name)
}
