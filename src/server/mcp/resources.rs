//! The `resources/*` methods. Templates are served from the lockfile. Resources are not pinned, so
//! their list is requested from the servers.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::join_all;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::envelope::RpcRequest;
use super::forwarding::{build_forwarded_request, forward_request};
use super::params::{build_invalid_cursor_error, find_cursor, require_string};
use super::responder::{Responder, Uncached, build_list, to_lookup_error};
use super::{McpRequestContext, Reply};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::error::CallError;
use crate::json::{self, Object};
use crate::pipeline::Outcome;
use crate::policy::{CallTarget, ResourceFilter};
use crate::protocol::{Method, RpcError};
use crate::upstream::ForwardedRequest;

/// For each server, so that one slow server does not block the whole list.
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// The cursor of each server that has another page, by server name.
type ServerCursors = BTreeMap<String, String>;

struct ServerPage<'a> {
    entry: &'a Tool,
    outcome: Outcome,
}

pub(super) fn list_templates(
    mcp: &McpRequestContext<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let catalog = mcp.context.catalog();
    let templates = mcp
        .caller
        .access
        .list_resource_servers()
        .flat_map(|entry| catalog.list_templates(entry.server()));
    let list = build_list("resourceTemplates", templates)?;
    Ok(responder.build_result_for(mcp.caller, Uncached::new(list)))
}

/// Returns one page of each server.
pub(super) async fn list_resources(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let cursors = find_cursor(&request.params).map(|cursor| decode_cursor(&cursor)).transpose()?;
    let mut page_requests = Vec::new();
    for entry in mcp.caller.access.list_resource_servers() {
        match &cursors {
            None => page_requests.push(fetch_server_page(mcp, entry, None)),
            Some(cursors) if let Some(cursor) = cursors.get(entry.server()) => {
                page_requests.push(fetch_server_page(mcp, entry, Some(cursor)));
            }
            Some(_) => {}
        }
    }
    // Created before any request starts, so that upstream connections see that the requests share it.
    mcp.memory.get_reservation();
    let pages = join_all(page_requests).await;

    let mut resources = Vec::new();
    let mut next_cursors = ServerCursors::new();
    let mut unavailable_servers = Vec::new();
    for ServerPage { entry, outcome } in &pages {
        let Outcome::Result(page) = outcome else {
            unavailable_servers.push(entry.server());
            continue;
        };
        let mut items = page.payload.get_array("resources");
        if let Some(filter) = ResourceFilter::new(mcp.caller, entry) {
            items.retain(|item| is_resource_allowed(&filter, item));
        }
        resources.extend(items);
        if let Some(cursor) = page.payload.get_str("nextCursor")
            && !cursor.is_empty()
        {
            next_cursors.insert(entry.server().to_owned(), cursor.into_owned());
        }
    }

    let mut list = build_list("resources", resources.into_iter().map(Ok))?;
    if !next_cursors.is_empty() {
        list.set("nextCursor", json::to_raw(&encode_cursor(&next_cursors)));
    }
    let governed = json!({ "principal": mcp.caller.principal, "unavailable": unavailable_servers });
    let result = responder.attach_meta(Uncached::new(&list), None, governed);
    Ok(responder.build_result(&result, list.estimate_size()))
}

/// Tries the best-matching server first, and the next one only if that one does not have the resource.
pub(super) async fn read_resource(
    mcp: &McpRequestContext<'_>,
    request: RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    // The `bind` check treats params without a string `uri` as a list request, so it must never get them.
    let uri = require_string(&request.params, "uri")?;
    let mut params = Object::default();
    params.set("uri", json::to_raw(&uri));
    let mut candidates = select_resource_servers(mcp.caller, &uri).into_iter().peekable();
    let response = loop {
        let entry = candidates.next();
        let target =
            CallTarget::PromptOrResource { method: Method::ReadResource, name: &uri, entry };
        let forwarded =
            build_forwarded_request(mcp, request.params.clone(), request.meta.clone(), responder);
        let response = forward_request(mcp, target, &params, forwarded, Some(responder)).await;
        let may_be_on_other_server =
            matches!(response.outcome, Outcome::Error(_) | Outcome::Refused(CallError::StaleState));
        if !may_be_on_other_server || candidates.peek().is_none() {
            break response;
        }
    };
    Ok(responder.build_call_reply(mcp, response, |error| {
        Err(to_lookup_error(&error, "Resource not found", "uri"))
    }))
}

async fn fetch_server_page<'a>(
    mcp: &McpRequestContext<'_>,
    entry: &'a Tool,
    cursor: Option<&str>,
) -> ServerPage<'a> {
    let mut params = Object::default();
    if let Some(cursor) = cursor {
        params.set("cursor", json::to_raw(cursor));
    }
    let list_deadline = Instant::now() + LIST_TIMEOUT;
    let deadline = mcp.limits.deadline.map_or(list_deadline, |limit| limit.min(list_deadline));
    let target = CallTarget::PromptOrResource {
        method: Method::ListResources,
        name: &entry.name,
        entry: Some(entry),
    };
    let forwarded = ForwardedRequest {
        deadline: Some(deadline),
        memory: Some(mcp.memory),
        ..ForwardedRequest::default()
    };
    let response = forward_request(mcp, target, &params, forwarded, None).await;
    ServerPage { entry, outcome: response.outcome }
}

/// Skips the servers whose `bind` forbids `uri`. If all do, one remains so that its refusal is recorded.
fn select_resource_servers<'a>(caller: &'a Caller, uri: &str) -> Vec<&'a Tool> {
    let mut entries = caller.access.find_resource_servers(uri);
    if let [best_match, _, ..] = *entries {
        entries.retain(|entry| {
            ResourceFilter::new(caller, entry).is_none_or(|filter| filter.permits_uri(uri))
        });
        if entries.is_empty() {
            entries.push(best_match);
        }
    }
    entries
}

fn is_resource_allowed(filter: &ResourceFilter<'_>, resource: &RawValue) -> bool {
    let Ok(members) = Object::parse(resource.get()) else { return false };
    members.get_str("uri").is_some_and(|uri| filter.permits_uri(&uri))
}

fn encode_cursor(cursors: &ServerCursors) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(cursors, 0))
}

fn decode_cursor(cursor: &str) -> Result<ServerCursors, RpcError> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).map_err(|_| build_invalid_cursor_error())?;
    serde_json::from_slice(&bytes).map_err(|_| build_invalid_cursor_error())
}
