//! `context_release`, which removes tools from a session's list.

use serde::Serialize;

use super::arguments::SelectionArguments;
use crate::catalog::{BuiltinRole, BuiltinSpec, CONTEXT_PACK, Effect, InputSchema, Tool};
use crate::error::CallError;
use crate::features::discovery::session::{SessionService, build_selection_entry};
use crate::ledger::Event;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

pub(crate) struct ContextReleaseTool;

#[derive(Serialize)]
struct ReleaseResult<'a> {
    released: Vec<&'a Tool>,
}

impl BuiltinTool for ContextReleaseTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "context_release",
        pack: CONTEXT_PACK,
        title: "Unload tools",
        description: "Drop tools or packs from a session's list, or reset it if none is named. Use to save tokens after a task. Returns a new sessionId; the tools stay allowed.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "tools": {"type": "array", "items": {"type": "string"}, "maxItems": 64, "description": "Tool names"},
            "pack": {"type": "string", "description": "Pack names, comma-separated"},
            "sessionId": {"type": "string", "description": "From context_need"}
        }"#,
            &[],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let access = &tool.caller().access;
        let arguments: SelectionArguments = tool.parse_arguments()?;
        let session_id = arguments.session_id.as_deref();
        let sessions = SessionService::for_call(tool.context, tool.permit.call());
        let mut selection = sessions.load_session(session_id).await.selection;

        let mut released_ids = selection.compute_listed_tools(access);
        selection.release_tools(access, &arguments.to_request()?);
        released_ids.difference_with(&selection.compute_listed_tools(access));

        let released: Vec<_> = access.catalog.iter_tools(&released_ids).collect();
        tool.transaction.entries.push(build_selection_entry(Event::PACK_RELEASED, &released));
        let result = ReleaseResult { released };
        let saved = sessions.save_selection(session_id, selection, result, tool.transaction);
        Ok(ToolResult::structured(&saved))
    }
}
