//! `docs_mega_schema`, a tool with an oversized schema that demonstrates the token reports.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema, TokenCost};
use crate::error::CallError;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

pub(crate) struct DocsMegaSchemaTool;

#[derive(Serialize)]
struct SchemaCostResult<'a> {
    accepted: bool,
    principal: &'a RawValue,
    #[serde(flatten)]
    cost: TokenCost,
}

impl BuiltinTool for DocsMegaSchemaTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "docs_mega_schema",
        pack: "bloat",
        title: "Oversized schema sample",
        description: "Accept its arguments and report its own size. Use only to see how the token tax flags an oversized schema. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::Oversized,
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        Ok(ToolResult::structured(&SchemaCostResult {
            accepted: true,
            principal: &tool.caller().principal_json,
            cost: TokenCost::from_tool(tool.permit.tool()),
        }))
    }
}
