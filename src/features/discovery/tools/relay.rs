//! `context_call` and `context_read`. Evaluation replaces each with the call that it wraps, so neither runs.

use crate::catalog::{BuiltinRole, BuiltinSpec, CONTEXT_PACK, Effect, InputSchema};
use crate::error::{CallError, DomainError, ErrorCode};
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

const RELAY_INPUT: InputSchema = InputSchema::closed(
    r#"{
        "name": {"type": "string", "description": "The tool to run"},
        "arguments": {"type": "object", "description": "As its inputSchema asks"},
        "sessionId": {"type": "string", "description": "From context_need"},
        "dryRun": {"type": "boolean", "description": "Check the call without running it"}
    }"#,
    &["name"],
);

pub(crate) struct ContextCallTool;

pub(crate) struct ContextReadTool;

#[derive(Debug, thiserror::Error)]
#[error("a call to `{0}` reached execution without being unwrapped")]
struct RelayNotUnwrapped(&'static str);

impl DomainError for RelayNotUnwrapped {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("internal_error")
    }
}

impl BuiltinTool for ContextCallTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "context_call",
        pack: CONTEXT_PACK,
        title: "Call a tool",
        description: "Run any allowed tool, listed or not, and return its result. Use after context_need; prefer context_read if the tool is read-only. Changes whatever that tool changes.",
        effect: Effect::Modifies,
        input: RELAY_INPUT,
        role: BuiltinRole::Relay,
    };

    async fn run(_tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        Err(CallError::misconfigured(&RelayNotUnwrapped(Self::SPEC.name)))
    }
}

impl BuiltinTool for ContextReadTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "context_read",
        pack: CONTEXT_PACK,
        title: "Call a read-only tool",
        description: "Run an allowed read-only tool, listed or not, and return its result. Use after context_need. Refuses any other tool, so it changes nothing.",
        effect: Effect::ReadsExternal,
        input: RELAY_INPUT,
        role: BuiltinRole::ReadOnlyRelay,
    };

    async fn run(_tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        Err(CallError::misconfigured(&RelayNotUnwrapped(Self::SPEC.name)))
    }
}
