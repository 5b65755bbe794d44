//! `tools/list`.

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::envelope::RpcRequest;
use super::params::{build_invalid_cursor_error, find_cursor, find_session_id};
use super::responder::{Responder, Uncached, to_rpc_error};
use super::{McpRequestContext, Reply};
use crate::catalog::{ListMode, ListTokenCost, SelectionRequest};
use crate::config::OneOrMany;
use crate::features::discovery::{self, ListRequest};
use crate::json::Object;
use crate::protocol::{Revision, RpcError, RpcErrorCode};

/// The largest page that every platform can send. Some clients never request a second page.
const MAX_PAGE_BYTES: usize = 3_500_000;
/// The approximate size of a page without its tools.
const EMPTY_PAGE_BYTES: usize = 1_024;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolPage<'a> {
    tools: Vec<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// `_meta.governed` of a tool list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta<'a> {
    principal: &'a RawValue,
    session_id: String,
    #[serde(rename = "tax")]
    token_cost: ListTokenCost,
    denied: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum ListParamsError {
    #[error("`{0}` must be a name or a list of names")]
    NotNames(&'static str),
    #[error(
        "`pack` and `need` take at most {} names; use a pack, or `mode` \"full\"",
        SelectionRequest::MAX_NAMES
    )]
    TooManyNames,
    #[error("`mode` must be \"pack\" or \"full\"")]
    UnknownMode,
}

pub(super) async fn list_tools(
    mcp: &McpRequestContext<'_>,
    request: &RpcRequest<'_>,
    responder: Responder<'_>,
) -> Result<Reply, RpcError> {
    let start_index = match find_cursor(&request.params) {
        Some(cursor) => cursor.parse().map_err(|_| build_invalid_cursor_error())?,
        None => 0,
    };
    let list_request = parse_list_request(request, mcp.query, responder.revision)
        .map_err(|error| RpcError::new(RpcErrorCode::INVALID_PARAMS, error.to_string()))?;
    let list = discovery::list_tools(mcp.context, mcp.caller, &list_request)
        .await
        .map_err(|error| to_rpc_error(&error))?;

    let mut page = ToolPage { tools: Vec::with_capacity(list.tools.len()), next_cursor: None };
    let mut page_bytes = EMPTY_PAGE_BYTES;
    for (index, tool) in list.tools.iter().enumerate().skip(start_index) {
        let definition = mcp.caller.access.get_definition(tool, responder.revision);
        let definition = definition.map_err(|error| to_rpc_error(&error.into()))?;
        if page_bytes + definition.get().len() > MAX_PAGE_BYTES && index > start_index {
            page.next_cursor = Some(index.to_string());
            break;
        }
        page_bytes += definition.get().len() + 1;
        page.tools.push(definition);
    }
    let list_meta = ListMeta {
        principal: &mcp.caller.principal_json,
        session_id: list.session_id,
        token_cost: list.token_cost,
        denied: list.denied,
    };
    let result = responder.attach_meta(Uncached::new(page), None, list_meta);
    Ok(responder.build_result(&result, page_bytes))
}

/// `pack` and `need` from the params and from `query` are combined. For `mode`, the params take precedence.
fn parse_list_request(
    request: &RpcRequest<'_>,
    query: &str,
    revision: Revision,
) -> Result<ListRequest, ListParamsError> {
    let mut packs = read_names(&request.params, "pack")?;
    let mut tools = read_names(&request.params, "need")?;
    let mut mode = request.params.get_str("mode");
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        match &*key {
            "pack" => packs.push(value.into_owned()),
            "need" => tools.push(value.into_owned()),
            "mode" if mode.is_none() => mode = Some(value),
            _ => {}
        }
    }

    let requested = SelectionRequest {
        packs: SelectionRequest::split_names(&packs).collect(),
        tools: SelectionRequest::split_names(&tools).collect(),
    };
    if requested.packs.len() + requested.tools.len() > SelectionRequest::MAX_NAMES {
        return Err(ListParamsError::TooManyNames);
    }
    let mode = match mode {
        Some(mode) => ListMode::deserialize(mode.into_deserializer())
            .map_err(|_: value::Error| ListParamsError::UnknownMode)?,
        None => ListMode::default(),
    };
    Ok(ListRequest {
        requested,
        mode,
        session_id: find_session_id(&request.params, &request.meta, query),
        uses_stored_session: !revision.is_modern(),
    })
}

fn read_names(params: &Object<'_>, key: &'static str) -> Result<Vec<String>, ListParamsError> {
    let names: Option<OneOrMany<String>> =
        params.get_as(key).map_err(|_| ListParamsError::NotNames(key))?;
    Ok(names.map_or_else(Vec::new, |names| names.as_slice().to_vec()))
}
