//! `context_need` and `begin_session`, which add tools to a session and return their definitions.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::arguments::SelectionArguments;
use crate::catalog::{
    BuiltinRole, BuiltinSpec, CONTEXT_PACK, Effect, InputSchema, Project, Selection,
    SelectionOutcome, SelectionRequest, Tool,
};
use crate::error::{CallError, DomainError, ErrorCode};
use crate::features::discovery::search::search_tools;
use crate::features::discovery::session::{SessionService, build_selection_entry};
use crate::json::{self, Object};
use crate::ledger::{Event, Transaction};
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;
use crate::search::ToolSearch;

/// Tools beyond this total size are named in the result, but not defined.
const MAX_DEFINITION_BYTES: usize = 1 << 20;
const MAX_SUGGESTED_PACKS: usize = 200;
const DEFAULT_MATCH_LIMIT: usize = 5;

pub(crate) struct ContextNeedTool;

pub(crate) struct BeginSessionTool;

#[derive(Default, Serialize, JsonSchema)]
pub(in crate::features::discovery) struct LoadResult<'a> {
    /// The project's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
    #[serde(flatten)]
    outcome: SelectionOutcome<'a>,
    definitions: Vec<Box<RawValue>>,
    /// How the matches of the query were ranked.
    #[serde(skip_serializing_if = "Option::is_none")]
    ranking: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
    /// The caller's packs, if no tool was loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    packs: Option<Vec<&'a str>>,
}

impl BuiltinTool for ContextNeedTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "context_need",
        pack: CONTEXT_PACK,
        title: "Load tools",
        description: "Find and load allowed tools that are not listed. Use when a task needs a tool you do not see. Returns definitions, best first, for context_read or context_call. Runs nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "query": {"type": "string", "maxLength": 2000, "description": "What you want to do, or a tool name"},
            "limit": {"type": "integer", "minimum": 1, "maximum": 50, "description": "Matches; 5 by default"},
            "tools": {"type": "array", "items": {"type": "string"}, "maxItems": 64, "description": "Exact names"},
            "pack": {"type": "string", "description": "Whole packs, comma-separated"},
            "sessionId": {"type": "string", "description": "From an earlier result, to add to it"}
        }"#,
            &[],
        ),
        role: BuiltinRole::Loader,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let snapshot = &tool.context.snapshot;
        let access = &tool.caller().access;
        let arguments: SelectionArguments = tool.parse_arguments()?;
        let session_id = arguments.session_id.as_deref();
        let sessions = SessionService::for_call(tool.context, tool.permit.call());
        let mut selection = sessions.load_session(session_id).await.selection;
        let index = snapshot.get_state::<ToolSearch>();

        let outcome = selection.load_tools(access, &arguments.to_request()?);
        let mut result = LoadResult { outcome, ..LoadResult::default() };
        if let Some(query) = &arguments.query
            && !query.trim().is_empty()
        {
            let embedder = snapshot.upstreams.embedder.as_ref();
            let limit = arguments.limit.unwrap_or(DEFAULT_MATCH_LIMIT);
            let matches = search_tools(&index, embedder, access, query, limit).await;
            // A full handle drops its oldest overrides first, so the best match is added last.
            for matched_tool in matches.tools.iter().rev() {
                selection.set_listed(access, matched_tool, true);
            }
            result.prepend_tools(matches.tools);
            result.ranking = Some(matches.ranking);
        }
        if result.outcome.admitted.is_empty() {
            let pack_names = access.list_packs().into_iter().map(|(name, _)| name);
            result.next = Some("No tool matches. Try other words, or load one of `packs`.");
            result.packs = Some(pack_names.take(MAX_SUGGESTED_PACKS).collect());
        }
        result.add_definitions()?;
        result.record_outcome(tool.transaction);
        let saved = sessions.save_selection(session_id, selection, result, tool.transaction);
        Ok(ToolResult::structured(&saved))
    }
}

impl BuiltinTool for BeginSessionTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "begin_session",
        pack: "project",
        title: "Begin the session",
        description: "Open this project. Call it first: it returns the project's instructions, its tools' definitions, and a sessionId to pass to context_read and context_call. Changes nothing else.",
        effect: Effect::None,
        input: InputSchema::closed("{}", &[]),
        role: BuiltinRole::Gate,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let caller = tool.caller();
        let access = &caller.access;
        let has_allowed_tool = |server: &&str| {
            access.catalog.get_server_tools(server).iter().any(|tool| access.is_allowed(tool))
        };
        let servers = access.project.iter().flat_map(Project::list_attached_servers);
        let packs = servers.filter(has_allowed_tool).map(str::to_owned).collect();

        let mut selection = Selection::default();
        let outcome = selection.load_tools(access, &SelectionRequest { packs, tools: Vec::new() });
        selection.is_gate_open = true;

        let prompt =
            access.project.as_ref().map(|project| project.build_instructions(caller.org()));
        let mut result = LoadResult { prompt, outcome, ..LoadResult::default() };
        result.add_definitions()?;
        result.record_outcome(tool.transaction);
        let sessions = SessionService::for_call(tool.context, tool.permit.call());
        let saved = sessions.save_selection(None, selection, result, tool.transaction);
        Ok(ToolResult::structured(&saved))
    }
}

impl<'a> LoadResult<'a> {
    /// Puts `tools` before the other loaded tools, without duplicates.
    fn prepend_tools(&mut self, mut tools: Vec<&'a Tool>) {
        let loaded = &mut self.outcome.admitted;
        loaded.retain(|tool| tools.iter().all(|other| other.id != tool.id));
        tools.append(loaded);
        *loaded = tools;
    }

    /// Omits the members of a definition that only a client's user interface needs.
    fn add_definitions(&mut self) -> Result<(), CallError> {
        let mut total_bytes = 0;
        for tool in &self.outcome.admitted {
            total_bytes += tool.get_model_bytes();
            if total_bytes > MAX_DEFINITION_BYTES {
                self.next = Some("Too many to define at once. Find the rest with a query.");
                break;
            }
            let mut definition = Object::parse(tool.get_definition()?.get())
                .map_err(|_| InvalidDefinition(tool.name.to_string()))?;
            definition.retain(|key| !matches!(key, "icons" | "_meta" | "execution"));
            self.definitions.push(json::to_raw(&definition));
        }
        Ok(())
    }

    fn record_outcome(&self, transaction: &mut Transaction) {
        let SelectionOutcome { admitted, denied } = &self.outcome;
        if !admitted.is_empty() {
            transaction.entries.push(build_selection_entry(Event::PACK_OPENED, admitted));
        }
        if !denied.is_empty() {
            transaction.entries.push(build_selection_entry(Event::PACK_DENIED, denied));
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the definition of `{0}` is not a JSON object")]
struct InvalidDefinition(String);

impl DomainError for InvalidDefinition {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("internal_error")
    }
}
