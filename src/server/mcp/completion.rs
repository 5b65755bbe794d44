//! `completion/complete`.

use serde_json::{Value, json};

use super::envelope::RpcRequest;
use super::forwarding::{build_forwarded_request, forward_request};
use super::params::require_string;
use super::prompts::find_prompt;
use super::responder::{Responder, to_lookup_error};
use super::{McpRequestContext, Reply};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::json::{self, Object};
use crate::policy::CallTarget;
use crate::protocol::{Method, RpcError};

/// The prompt or resource template that a request's `ref` names.
struct Reference<'a> {
    /// The prompt's name or the template's URI, as the client sent it.
    name: String,
    entry: Option<&'a Tool>,
    /// The `ref` to send upstream.
    upstream_ref: Value,
}

pub(super) async fn complete_argument(
    mcp: &McpRequestContext<'_>,
    mut request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    // A `ref` that is not an object is reported as a missing `uri`.
    let client_ref = request.params.take_object("ref").unwrap_or_default();
    let Reference { name, entry, upstream_ref } = resolve_reference(mcp.caller, &client_ref)?;
    let pinned_server =
        entry.and_then(|entry| mcp.context.catalog().get_pinned_server(entry.server()));
    if pinned_server.is_some_and(|server| !server.completes) {
        let result = json!({ "completion": { "values": [] } });
        return Ok(responder.build_result_for(mcp.caller, result));
    }

    let mut params = Object::default();
    params.set("ref", json::to_raw(&upstream_ref));
    // The policy evaluates these params, so keys that differ from them only in case are not forwarded.
    for key in ["argument", "context"] {
        if let Some(value) = request.params.take(key) {
            params.set(key, value.into_owned());
        }
        request.params.retain(|other_key| !json::eq_ignore_case(other_key, key));
    }
    let target = CallTarget::PromptOrResource { method: Method::Complete, name: &name, entry };
    let forwarded = build_forwarded_request(mcp, request.params, request.meta, responder);
    let response = forward_request(mcp, target, &params, forwarded, Some(responder)).await;
    Ok(responder.build_call_reply(mcp, response, |error| {
        Err(to_lookup_error(&error, "Unknown prompt or template", "ref"))
    }))
}

fn resolve_reference<'a>(
    caller: &'a Caller,
    client_ref: &Object<'_>,
) -> Result<Reference<'a>, RpcError> {
    if client_ref.get_str("type").as_deref() == Some("ref/prompt") {
        let name = require_string(client_ref, "name")?;
        let entry = find_prompt(caller, &name);
        let upstream_ref = json!({ "type": "ref/prompt", "name": entry.map(Tool::original_name) });
        return Ok(Reference { name, entry, upstream_ref });
    }
    let uri = require_string(client_ref, "uri")?;
    let entry = caller.access.find_resource_servers(&uri).first().copied();
    let upstream_ref = json!({ "type": "ref/resource", "uri": uri });
    Ok(Reference { name: uri, entry, upstream_ref })
}
