//! `context_inspect`, which reports the token costs of the tools that a caller may see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::auth::Caller;
use crate::catalog::{
    BuiltinRole, BuiltinSpec, CONTEXT_PACK, CatalogTokenReport, Effect, InputSchema,
    SessionTokenCost, TOKEN_HEURISTIC, TokenHeuristic,
};
use crate::config::{Role, Thresholds};
use crate::error::CallError;
use crate::features::audit::find_records;
use crate::features::discovery::session::{SessionService, SessionSummary, list_sessions};
use crate::json::{self, Object};
use crate::ledger::RecordFilter;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;
use crate::runtime::RequestContext;
use crate::time::Time;

const MAX_REPORTED_TOOLS: usize = 300;
const MAX_RECENT_RECORDS: usize = 20;

pub(crate) struct ContextInspectTool;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::features::discovery) struct TokenReport<'a> {
    heuristic: TokenHeuristic,
    thresholds: Thresholds,
    generated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    estate: Option<CatalogTokenReport<'a>>,
    session: SessionReport<'a>,
    /// The organisation's stored sessions, for an admin or an auditor.
    #[serde(skip_serializing_if = "Option::is_none")]
    sessions: Option<Vec<SessionSummary>>,
    /// The latest `schema.*` records that the caller may read.
    recent_ledger: Vec<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SessionReport<'a> {
    id: String,
    principal_id: &'a str,
    #[serde(flatten)]
    token_cost: SessionTokenCost<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InspectArguments {
    session_id: Option<String>,
    include_estate: Option<bool>,
}

impl BuiltinTool for ContextInspectTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "context_inspect",
        pack: CONTEXT_PACK,
        title: "Inspect tools and their cost",
        description: "Report the servers, packs and tools you may use and what each costs in tokens. Use for an overview. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "includeEstate": {"type": "boolean", "description": "false reports only the listed tools"},
            "sessionId": {"type": "string", "description": "From context_need"}
        }"#,
            &[],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let context = tool.context;
        let caller = tool.caller();
        let access = &caller.access;
        let InspectArguments { session_id, include_estate } = tool.parse_arguments()?;
        let session_service = SessionService::for_call(context, tool.permit.call());
        let session = session_service.load_session(session_id.as_deref()).await;

        let estate = include_estate.unwrap_or(true).then(|| {
            CatalogTokenReport::from_access(access, &caller.get_visible_tools())
                .truncate_tools(MAX_REPORTED_TOOLS)
        });
        let sessions = if caller.has_role(Role::Admin) || caller.has_role(Role::Auditor) {
            list_sessions(context, caller.org()).await
        } else {
            None
        };
        Ok(ToolResult::structured(&TokenReport {
            heuristic: TOKEN_HEURISTIC,
            thresholds: context.settings().thresholds,
            generated_at: context.now(),
            estate,
            session: SessionReport {
                id: session.id,
                principal_id: &caller.principal.id,
                token_cost: SessionTokenCost::new(
                    access,
                    &session.selection.compute_listed_tools(access),
                ),
            },
            sessions,
            recent_ledger: list_recent_records(context, caller).await,
        }))
    }
}

/// Returns no records if `caller` may not read the ledger or it is unavailable.
async fn list_recent_records(context: &RequestContext, caller: &Caller) -> Vec<Box<RawValue>> {
    let filter = RecordFilter {
        event: Some("schema.*".to_owned()),
        limit: Some(MAX_RECENT_RECORDS),
        ..RecordFilter::default()
    };
    let Ok(page) = find_records(context, caller, filter).await else { return Vec::new() };
    page.records.iter().filter_map(|line| summarize_record(line)).collect()
}

/// Omits the members that only a verifier needs.
fn summarize_record(line: &RawValue) -> Option<Box<RawValue>> {
    let mut record = Object::parse(line.get()).ok()?;
    record.retain(|key| matches!(key, "event" | "actor" | "inputs" | "ts"));
    Some(json::to_raw(&record))
}
