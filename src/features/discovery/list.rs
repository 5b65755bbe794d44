//! Builds a tool list from the caller and the request. It contacts no upstream.

use super::session::{Session, SessionService, build_selection_entry};
use crate::auth::Caller;
use crate::catalog::{ListMode, ListTokenCost, SelectionRequest, Tool};
use crate::error::CallError;
use crate::ledger::Event;
use crate::runtime::RequestContext;

#[derive(Debug, Default)]
pub(crate) struct ListRequest {
    /// Packs and tools to add to this response only.
    pub(crate) requested: SelectionRequest,
    pub(crate) mode: ListMode,
    pub(crate) session_id: Option<String>,
    /// Whether the list includes the tools that earlier calls loaded into the stored session.
    pub(crate) uses_stored_session: bool,
}

#[derive(Debug)]
pub(crate) struct ToolList<'a> {
    pub(crate) tools: Vec<&'a Tool>,
    pub(crate) session_id: String,
    pub(crate) token_cost: ListTokenCost,
    /// The requested names that are unknown or not allowed.
    pub(crate) denied: Vec<String>,
}

pub(crate) async fn list_tools<'a>(
    context: &'a RequestContext,
    caller: &Caller,
    request: &ListRequest,
) -> Result<ToolList<'a>, CallError> {
    let access = &caller.access;
    let sessions =
        SessionService { context, caller, uses_stored_session: request.uses_stored_session };
    let Session { id: session_id, mut selection } =
        sessions.load_session(request.session_id.as_deref()).await;
    let denied = selection.load_tools(access, &request.requested).denied;
    if !denied.is_empty() {
        let entry = build_selection_entry(Event::PACK_DENIED, &denied);
        context.commit(caller, entry.into()).await?;
    }
    let tools: Vec<_> = match request.mode {
        ListMode::Pack => {
            context.catalog().iter_tools(&selection.compute_listed_tools(access)).collect()
        }
        ListMode::Full => context.catalog().iter_tools(access.get_allowed_tools()).collect(),
    };
    let token_cost = ListTokenCost::new(access, &tools, request.mode);
    Ok(ToolList { tools, session_id, token_cost, denied })
}
