//! `claim_open`, `claim_attach` and `claim_read`.

use serde::Deserialize;

use super::returns_full_result;
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema};
use crate::error::{CallError, FieldError, RequestError};
use crate::features::evidence::model::Claim;
use crate::features::evidence::service::{attach_to_claim, read_claim, read_full_claim};
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;
use crate::runtime::{AccessBasis, PreparedChange, commit_with_retry};

const MAX_TITLE_BYTES: usize = 2_000;

pub(crate) struct ClaimOpenTool;

pub(crate) struct ClaimAttachTool;

pub(crate) struct ClaimReadTool;

#[derive(Deserialize)]
struct OpenArguments {
    title: String,
    #[serde(default)]
    narrative: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadArguments {
    claim_id: String,
    #[serde(default)]
    full: bool,
}

impl BuiltinTool for ClaimOpenTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "claim_open",
        pack: "evidence",
        title: "Open a claim",
        description: "Open a claim: a statement that you back with documents and engine runs, for a person to lock. Use before attaching evidence. Stores it and returns its id.",
        effect: Effect::Appends,
        input: InputSchema::closed(
            r#"{
            "title": {"type": "string", "maxLength": 500},
            "narrative": {"type": "string", "maxLength": 20000, "description": "What is claimed, and why"}
        }"#,
            &["title"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let context = tool.context;
        let caller = tool.caller();
        let OpenArguments { title, narrative } = tool.parse_arguments()?;
        FieldError::check_length("title", &title, MAX_TITLE_BYTES)?;
        let prepare = || async {
            let claim = Claim::new(caller, title.clone(), narrative.clone(), context.now())?;
            Ok::<_, RequestError>(PreparedChange::new(claim.prepare_insert(), claim.into_view()))
        };
        let idempotency = tool.permit.channel.idempotency();
        let change = commit_with_retry(context, caller, idempotency, prepare).await?;
        Ok(ToolResult::structured(&change.response))
    }
}

impl BuiltinTool for ClaimAttachTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "claim_attach",
        pack: "evidence",
        title: "Attach to a claim",
        description: "Attach one document, token spend, settled proposal or ledger receipt to your open claim. Use for each source; locking needs a document. Keeps a document's hash, not its content.",
        effect: Effect::Appends,
        input: InputSchema::closed(
            r#"{
            "claimId": {"type": "string"},
            "document": {"type": "object", "description": "A name, and one of the others", "properties": {
                "name": {"type": "string"}, "content": {"type": "string"}, "contentBase64": {"type": "string"}, "sha256": {"type": "string"}}},
            "tokens": {"type": "object", "required": ["model", "tokens", "amountCents"], "properties": {
                "model": {"type": "string"}, "tokens": {"type": "integer"}, "amountCents": {"type": "integer"}}},
            "proposalId": {"type": "string"},
            "receipt": {"type": "object", "description": "From a result's _meta.governed"}
        }"#,
            &["claimId"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let request = tool.parse_arguments()?;
        let idempotency = tool.permit.channel.idempotency();
        let attachment =
            attach_to_claim(tool.context, tool.caller(), request, AccessBasis::Owner, idempotency)
                .await?;
        Ok(ToolResult::structured(&attachment))
    }
}

impl BuiltinTool for ClaimReadTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "claim_read",
        pack: "evidence",
        title: "Read a claim",
        description: "Return your claim with its attachments and lock state. Use to see what it holds, or if a person has locked it. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "claimId": {"type": "string"},
            "full": {"type": "boolean", "description": "Include each engine's inputs and outputs"}
        }"#,
            &["claimId"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let caller = tool.caller();
        let ReadArguments { claim_id, full } = tool.parse_arguments()?;
        let store = tool.context.get_store(caller.org())?;
        let view = if returns_full_result(full, tool.permit.channel) {
            read_full_claim(store, caller, &claim_id, AccessBasis::Owner).await?
        } else {
            read_claim(store, caller, &claim_id, AccessBasis::Owner).await?.value.into_view()
        };
        Ok(ToolResult::structured(&view))
    }
}
