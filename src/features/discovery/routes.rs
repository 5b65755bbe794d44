//! `/v1/context` and `/v1/simulate`.

use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::session::SelectionResult;
use super::tools::{ContextCallTool, ContextInspectTool, ContextNeedTool, LoadResult, TokenReport};
use crate::api::{ApiError, Query, RawJson, RestRequest, Route, ToolBody, ToolOutput};
use crate::catalog::{
    CatalogTokenReport, PackTokenCost, ServerTokenCost, TOKEN_HEURISTIC, TokenHeuristic,
};
use crate::config::Thresholds;
use crate::json;
use crate::pipeline::{BuiltinTool, DryRunResult};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SessionQuery {
    #[serde(alias = "session", skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct PackTokenReport<'a> {
    heuristic: TokenHeuristic,
    thresholds: Thresholds,
    packs: Vec<PackTokenCost<'a>>,
    servers: Vec<ServerTokenCost<'a>>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::GET,
            "context/tax",
            "Report what the caller's tools cost in tokens",
            report_token_costs,
        ),
        Route::new(Method::POST, "context/need", "Find and load tools", load_tools)
            .with_tool_body(ToolBody::Arguments(ContextNeedTool::SPEC)),
        Route::new(
            Method::GET,
            "context/packs",
            "Report what each pack costs in tokens",
            report_pack_costs,
        ),
        Route::new(Method::POST, "simulate", "Try a call without running it", simulate_call)
            .with_tool_body(ToolBody::ArgumentsExcept(ContextCallTool::SPEC, "dryRun")),
    ]
}

async fn report_token_costs(
    request: &RestRequest,
    Query(query): Query<SessionQuery>,
) -> Result<ToolOutput<TokenReport<'static>>, ApiError> {
    request.call_builtin(ContextInspectTool::SPEC, &json::to_raw(&query)).await
}

async fn load_tools(
    request: &RestRequest,
) -> Result<ToolOutput<SelectionResult<'static, LoadResult<'static>>>, ApiError> {
    request.call_builtin(ContextNeedTool::SPEC, request.parse_body()?).await
}

async fn report_pack_costs(
    request: &RestRequest,
) -> Result<RawJson<PackTokenReport<'static>>, ApiError> {
    let caller = &request.caller;
    let CatalogTokenReport { packs, servers, .. } =
        CatalogTokenReport::from_access(&caller.access, &caller.get_visible_tools());
    let thresholds = request.context.settings().thresholds;
    Ok(RawJson::new(&PackTokenReport { heuristic: TOKEN_HEURISTIC, thresholds, packs, servers }))
}

async fn simulate_call(request: &RestRequest) -> Result<ToolOutput<DryRunResult>, ApiError> {
    let mut arguments = request.parse_body_members()?;
    arguments.set("dryRun", RawValue::TRUE.to_owned());
    request.call_builtin(ContextCallTool::SPEC, &json::to_raw(&arguments)).await
}
