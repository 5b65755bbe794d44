//! `engine_lease`, `engine_revenue` and `engine_sbc`.

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::returns_full_result;
use crate::accounting::Engine;
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema};
use crate::crypto;
use crate::error::{CallError, RequestError};
use crate::features::evidence::error::EngineRunError;
use crate::features::evidence::model::{Attachment, EngineRun};
use crate::features::evidence::service::read_claim;
use crate::json::{self, Object};
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::protocol::ToolResult;
use crate::runtime::{AccessBasis, PreparedChange, commit_with_retry};

const SUMMARY_NOTE: &str = "Call again with full: true for the schedule and the journal entries.";

/// Limits the engines' share of the blocking thread pool, which the store's commits also use.
static ENGINE_PERMITS: Semaphore = Semaphore::const_new(8);

pub(crate) trait EngineTool: BuiltinTool {
    const ENGINE: Engine;
}

pub(crate) struct EngineLeaseTool;

pub(crate) struct EngineRevenueTool;

pub(crate) struct EngineSbcTool;

/// The arguments that are not inputs of the engine.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EngineOptions {
    claim_id: Option<String>,
    #[serde(default)]
    full: bool,
}

struct Measurement {
    inputs: Box<RawValue>,
    payload: Box<RawValue>,
}

impl EngineTool for EngineLeaseTool {
    const ENGINE: Engine = Engine::Lease;
}

impl BuiltinTool for EngineLeaseTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "engine_lease",
        pack: "evidence",
        title: "Measure a lease",
        description: "Measure a lessee's lease under ASC 842: classification, liability, right-of-use asset and schedule. Use for all lease figures. Decides no judgment. Changes nothing, unless claimId attaches the run.",
        effect: Effect::Appends,
        input: InputSchema::closed(include_str!("../schemas/lease.json"), &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        run_engine_tool(tool, Self::ENGINE).await
    }
}

impl EngineTool for EngineRevenueTool {
    const ENGINE: Engine = Engine::Revenue;
}

impl BuiltinTool for EngineRevenueTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "engine_revenue",
        pack: "evidence",
        title: "Measure revenue",
        description: "Measure a contract's revenue under ASC 606: progress, loss provision and contract balance. Use for all revenue figures. Decides no judgment. Changes nothing, unless claimId attaches the run.",
        effect: Effect::Appends,
        input: InputSchema::closed(include_str!("../schemas/revenue.json"), &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        run_engine_tool(tool, Self::ENGINE).await
    }
}

impl EngineTool for EngineSbcTool {
    const ENGINE: Engine = Engine::Sbc;
}

impl BuiltinTool for EngineSbcTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "engine_sbc",
        pack: "evidence",
        title: "Measure stock compensation",
        description: "Measure share-based compensation under ASC 718: option value, vesting and expense. Use for all equity award figures. Decides no judgment. Changes nothing, unless claimId attaches the run.",
        effect: Effect::Appends,
        input: InputSchema::closed(include_str!("../schemas/sbc.json"), &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        run_engine_tool(tool, Self::ENGINE).await
    }
}

async fn run_engine_tool(tool: ToolContext<'_>, engine: Engine) -> Result<ToolResult, CallError> {
    let EngineOptions { claim_id, full } = tool.parse_arguments()?;
    let inputs = extract_inputs(tool.permit.arguments())?;
    let measurement = measure_inputs(engine, inputs).await?;
    if let Some(claim_id) = &claim_id {
        attach_run(&tool, claim_id, engine, &measurement).await?;
    }
    if returns_full_result(full, tool.permit.channel) {
        return Ok(ToolResult::structured(&measurement.payload));
    }
    Ok(ToolResult::structured(&summarize_payload(&measurement.payload)?))
}

fn extract_inputs(arguments: &RawValue) -> Result<Box<RawValue>, EngineRunError> {
    let mut inputs = Object::parse(arguments.get())?;
    inputs.retain(|key| !matches!(key, "claimId" | "full"));
    Ok(json::to_raw(&inputs))
}

/// Uses a blocking thread: the largest award takes almost a second, and a function has only one
/// async thread for all its calls.
async fn measure_inputs(
    engine: Engine,
    inputs: Box<RawValue>,
) -> Result<Measurement, RequestError> {
    let permit = ENGINE_PERMITS.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        engine.measure_json(inputs.get()).map(|payload| Measurement { inputs, payload })
    });
    Ok(task.await.map_err(EngineRunError::Task)??)
}

/// The response that is stored under an idempotency key is the engine's payload, not the attachment.
async fn attach_run(
    tool: &ToolContext<'_>,
    claim_id: &str,
    engine: Engine,
    measurement: &Measurement,
) -> Result<(), RequestError> {
    let Measurement { inputs, payload } = measurement;
    let caller = tool.caller();
    let store = tool.context.get_store(caller.org())?;
    let prepare = || async {
        let id = crypto::generate_id("run")?;
        let run = EngineRun::new(id, engine, inputs.clone(), payload.clone());
        let mut row = read_claim(store, caller, claim_id, AccessBasis::Owner).await?;
        let (transaction, _) = row.value.add_attachment(row.version, Attachment::Run(run))?;
        Ok::<_, RequestError>(PreparedChange::new(transaction, payload))
    };
    commit_with_retry(tool.context, caller, tool.permit.channel.idempotency(), prepare).await?;
    Ok(())
}

fn summarize_payload(payload: &RawValue) -> Result<Object<'_>, EngineRunError> {
    let mut summary = Object::parse(payload.get())?;
    summary.retain(|key| !Engine::DETAIL_FIELDS.contains(&key));
    summary.set("note", json::to_raw(SUMMARY_NOTE));
    Ok(summary)
}
