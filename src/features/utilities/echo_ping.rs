//! `echo_ping`, which returns its arguments and the caller's identity.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::catalog::{BuiltinRole, BuiltinSpec, CORE_PACK, Effect, InputSchema};
use crate::error::CallError;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

pub(crate) struct EchoPingTool;

#[derive(Serialize)]
struct PingResult<'a> {
    pong: bool,
    echo: &'a RawValue,
    principal: &'a RawValue,
}

impl BuiltinTool for EchoPingTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "echo_ping",
        pack: CORE_PACK,
        title: "Ping",
        description: "Echo any arguments with the identity you are calling as. Use to test the connection and key. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::Open(r#"{"message": {"description": "Anything to echo"}}"#),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        Ok(ToolResult::structured(&PingResult {
            pong: true,
            echo: tool.permit.arguments(),
            principal: &tool.caller().principal_json,
        }))
    }
}
