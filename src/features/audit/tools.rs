//! `audit_verify` and `evidence_export`.

use serde::{Deserialize, Serialize};

use super::service::restrict_filter;
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema};
use crate::error::CallError;
use crate::ledger::{self, Receipt};
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;

pub(crate) struct AuditVerifyTool;

pub(crate) struct EvidenceExportTool;

#[derive(Deserialize)]
struct VerifyArguments {
    receipt: Option<Receipt>,
}

#[derive(Serialize)]
struct ReceiptVerification {
    ok: bool,
}

impl BuiltinTool for AuditVerifyTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "audit_verify",
        pack: "governance",
        title: "Verify the ledger",
        description: "Check the ledger's links and signatures, or with a receipt that one record is stored unchanged. Use to confirm the audit trail. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "receipt": {"type": "object", "description": "From a result's _meta.governed", "required": ["chain", "seq", "hash"],
                "properties": {"chain": {"type": "string"}, "seq": {"type": "integer"}, "hash": {"type": "string"}}}
        }"#,
            &[],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let ledger = tool.context.get_tenant(tool.caller().org())?.ledger;
        let VerifyArguments { receipt } = tool.parse_arguments()?;
        let Some(receipt) = receipt else {
            return Ok(ToolResult::structured(&ledger::verify_partial(ledger).await?));
        };
        let record = ledger.find_verified_record(receipt).await?;
        Ok(ToolResult::structured(&ReceiptVerification { ok: record.is_some() }))
    }
}

impl BuiltinTool for EvidenceExportTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "evidence_export",
        pack: "governance",
        title: "Export signed records",
        description: "Return your ledger records, newest first, signed as a whole. Use to show someone what you did; it proves origin, not completeness. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed(
            r#"{
            "actor": {"type": "string", "description": "A principal id; auditors only"},
            "event": {"type": "string", "description": "Such as tool.called or tool.*"},
            "tool": {"type": "string", "description": "A listed tool name"},
            "since": {"type": "string", "description": "RFC 3339 time"},
            "until": {"type": "string", "description": "RFC 3339 time, exclusive"},
            "limit": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "100 by default"},
            "cursor": {"type": "string", "description": "An earlier nextCursor"}
        }"#,
            &[],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let filter = tool.parse_arguments()?;
        let ledger = tool.context.get_tenant(tool.caller().org())?.ledger;
        let filter = restrict_filter(tool.caller(), filter)?;
        Ok(ToolResult::structured(&ledger::build_extract(ledger, filter).await?))
    }
}
