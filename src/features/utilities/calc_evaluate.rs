//! `calc__evaluate`, which evaluates an arithmetic expression.

use serde::Deserialize;

use super::calculator::evaluate_expression;
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema};
use crate::config::CALC;
use crate::error::CallError;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

pub(crate) struct CalcEvaluateTool;

#[derive(Deserialize)]
struct CalcArguments {
    expression: String,
}

impl BuiltinTool for CalcEvaluateTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "calc__evaluate",
        pack: CALC,
        title: "Calculate",
        description: "Evaluate an expression with exact decimals, scientific functions and units, such as 0.1 + 0.2, sqrt(2) to 4 dp or 5 ft to cm. Use for all arithmetic. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "expression": {"type": "string", "minLength": 1, "maxLength": 1000}
        }"#,
            &["expression"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let CalcArguments { expression } = tool.parse_arguments()?;
        Ok(ToolResult::structured(&evaluate_expression(expression).await?))
    }
}
