//! The tools of the pack `payments`. None can grant a mandate, countersign, or settle another proposal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::error::SpendError;
use super::model::{
    ChargeAcknowledgement, DedupKind, Merchant, Proposal, ProposalKind, ProposalView, Stage, Terms,
};
use super::rails::Rails;
use super::service::{
    ProposalPlanner, ProposalRequest, ProposalService, ReportService, SettleOptions, SettleOutcome,
    SettlementService, SpendWriter, get_stripe_customer, prepare_cancellation,
};
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema, Violation};
use crate::error::{CallError, DenialReason};
use crate::json;
use crate::log::FailureCounter;
use crate::money::{Cents, Currency, MerchantUrl};
use crate::pipeline::{BuiltinTool, Call, Channel, ToolContext, Verdict};
use crate::policy::parse_arguments;
use crate::protocol::ToolResult;
use crate::runtime::{AccessBasis, ReadOnlyContext, RequestContext, commit_with_retry};
use crate::store::Write;

const DUPLICATE_CHARGE_NOTE: &str = "This is the earlier, identical charge; it was not charged twice. To charge again, give a new idempotencyKey.";

static RELEASE_FAILURES: FailureCounter = FailureCounter::new("releasing an unsent charge");

#[derive(Debug)]
pub(crate) struct StripeChargeTool;

#[derive(Debug)]
pub(crate) struct SpendProposeTool;

#[derive(Debug)]
pub(crate) struct SpendStatusTool;

#[derive(Debug)]
pub(crate) struct SpendCancelTool;

/// A new proposal, or the one that an equal request made.
#[derive(Serialize, JsonSchema)]
pub(super) struct ProposeResult {
    #[serde(flatten)]
    proposal: ProposalView,
    /// Present if an earlier, equal request made the proposal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeated: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChargeResult<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    amount_cents: Cents,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    simulated: bool,
    #[serde(flatten)]
    proposal: ProposeResult,
    principal: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChargeArguments {
    amount_cents: Cents,
    idempotency_key: Option<String>,
}

#[derive(Deserialize)]
struct ProposeArguments<'a> {
    #[serde(default)]
    kind: ProposalKind,
    merchant: Merchant,
    #[serde(borrow)]
    total: &'a RawValue,
    currency: Option<Currency>,
    rationale: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusArguments {
    proposal_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CancelArguments {
    proposal_id: String,
}

impl BuiltinTool for StripeChargeTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "stripe_charge",
        pack: "payments",
        title: "Charge through Stripe",
        description: "Charge an amount through Stripe, within a mandate that a person granted. Use only when asked to pay. Spends real money; a large amount waits for a person first.",
        effect: Effect::Modifies,
        input: InputSchema::closed(
            r#"{
            "amountCents": {"type": "integer", "minimum": 0, "description": "Amount in cents"},
            "idempotencyKey": {"type": "string", "minLength": 1, "maxLength": 255, "description": "Names this charge, so that a retry never charges twice"}
        }"#,
            &["amountCents"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let context = tool.context;
        let caller = tool.caller();
        let service = ProposalService::new(context, caller)?;
        let request = build_charge_request(context, tool.permit.call())?;
        let outcome = service.propose_payment(&request, None).await?;
        let proposal = outcome.proposal;
        service.planner.check_authorized(&proposal).await?;
        // The retry that follows a countersignature is the first charge, not a duplicate.
        let repeated = outcome.is_duplicate
            && (proposal.stage.as_settlement().is_some() || proposal.countersigned_by.is_none());

        let settled = settle_charge(context, service.writer, &proposal).await?;
        let now = context.now();
        let acknowledgement = Write::insert(&settled.id, &ChargeAcknowledgement(now));
        let retention = context.settings().approvals.get_retention();
        tool.transaction.writes.push(acknowledgement.with_ttl(retention).into_optional());
        Ok(ToolResult::structured(&ChargeResult {
            note: repeated.then_some(DUPLICATE_CHARGE_NOTE),
            amount_cents: settled.terms.total_cents,
            simulated: settled.stage.as_settlement().is_some_and(|settlement| settlement.simulated),
            proposal: ProposeResult { proposal: settled.into_view(now), repeated },
            principal: &caller.principal_json,
        }))
    }

    async fn check(context: &ReadOnlyContext, call: &Call<'_>) -> Result<Verdict, CallError> {
        let request = build_charge_request(context, call)?;
        ProposalPlanner::new(context, call.caller().org())?.simulate_proposal(&request).await
    }
}

impl BuiltinTool for SpendProposeTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "spend_propose",
        pack: "payments",
        title: "Propose a payment",
        description: "Propose paying a merchant and learn its lane: auto, approval or blocked. Use before a purchase. Reserves the amount and pays nothing.",
        effect: Effect::Modifies,
        input: InputSchema::closed(
            r#"{
            "merchant": {"type": "object", "required": ["url"], "additionalProperties": false, "properties": {
                "url": {"type": "string"}, "name": {"type": "string", "maxLength": 200}, "country": {"type": "string", "maxLength": 60}}},
            "total": {"type": ["string", "number"], "description": "A decimal string such as \"12.00\""},
            "currency": {"type": "string", "description": "ISO 4217; yours by default"},
            "kind": {"type": "string", "enum": ["purchase", "renewal", "topup"]},
            "rationale": {"type": "string", "maxLength": 2000, "description": "Why, for whoever countersigns"}
        }"#,
            &["merchant", "total"],
        ),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let call = tool.permit.call();
        let request = build_propose_request(call, call.channel)?;
        let service = ProposalService::new(tool.context, call.caller())?;
        let outcome = service.propose_payment(&request, call.channel.idempotency()).await?;
        if matches!(outcome.proposal.stage, Stage::Blocked) {
            *tool.denial = Some(DenialReason::SpendBlocked);
        }
        let proposal = outcome.proposal.into_view(tool.context.now());
        Ok(ToolResult::structured(&ProposeResult { proposal, repeated: outcome.is_duplicate }))
    }

    async fn check(context: &ReadOnlyContext, call: &Call<'_>) -> Result<Verdict, CallError> {
        let request = build_propose_request(call, Channel::Mcp)?;
        ProposalPlanner::new(context, call.caller().org())?.simulate_proposal(&request).await
    }
}

impl BuiltinTool for SpendStatusTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "spend_status",
        pack: "payments",
        title: "Spending status",
        description: "Report your caps and what is left of your mandates, or one proposal. Use before spending, or to see if a person has decided. Spends nothing.",
        effect: Effect::None,
        input: InputSchema::closed(r#"{"proposalId": {"type": "string"}}"#, &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let caller = tool.caller();
        if let Some(id) = tool.parse_arguments::<StatusArguments>()?.proposal_id {
            let proposal = ReportService::new(tool.context, caller).get_proposal(&id).await?;
            return Ok(ToolResult::structured(&proposal));
        }
        let writer = SpendWriter::for_caller(tool.context, caller)?;
        writer.release_expired().await?;
        let reader = writer.reader;
        let mandates = reader.list_active_mandates(&caller.principal.id).await?;
        let mandates = reader.load_mandate_views(mandates).await?;
        let used_cents = reader.read_cap_usage(caller, &[]).await?;
        let caps = &caller.config.spend;
        Ok(ToolResult::structured(&json!({
            "caps": {
                "currency": caps.currency,
                "autoCapCents": caps.auto_cap_cents,
                "totalCapCents": caps.total_cap_cents,
                "maxCents": caps.max_cents,
                "per": caps.per,
                "merchants": caps.merchants,
                "usedCents": used_cents,
            },
            "mandates": mandates,
        })))
    }
}

impl BuiltinTool for SpendCancelTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "spend_cancel",
        pack: "payments",
        title: "Cancel a proposal",
        description: "Cancel your own unsettled proposal. Use when a purchase is no longer needed. Releases its reserved amount; it refunds nothing.",
        effect: Effect::Modifies,
        input: InputSchema::closed(r#"{"proposalId": {"type": "string"}}"#, &["proposalId"]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let context = tool.context;
        let caller = tool.caller();
        let CancelArguments { proposal_id } = tool.parse_arguments()?;
        let prepare = || prepare_cancellation(context, caller, &proposal_id, AccessBasis::Owner);
        let change =
            commit_with_retry(context, caller, tool.permit.channel.idempotency(), prepare).await?;
        Ok(ToolResult::structured(&change.response))
    }
}

/// Returns the settled proposal. After an error, it releases `proposal` if that was not sent.
async fn settle_charge(
    context: &RequestContext,
    writer: SpendWriter<'_>,
    proposal: &Proposal,
) -> Result<Box<Proposal>, CallError> {
    let service = SettlementService::new(context, writer);
    let error = match service.settle_proposal(&proposal.id, SettleOptions::CHARGE).await {
        Ok(SettleOutcome::Settled(settled)) => return Ok(settled),
        Ok(_) => return Err(SpendError::WrongState(proposal.get_state(context.now())).into()),
        Err(error) => error,
    };
    // If the release fails, the reservation expires.
    let released = RELEASE_FAILURES.record_if_error(writer.release_unsent(&proposal.id).await);
    let may_have_run = released.is_none() || proposal.stage.as_intent().is_some();
    Err(match error {
        CallError::Unavailable(detail) if may_have_run => {
            CallError::Unavailable(detail.with_may_have_run())
        }
        error => error,
    })
}

fn build_charge_request<'a>(
    context: &ReadOnlyContext,
    call: &Call<'a>,
) -> Result<ProposalRequest<'a>, CallError> {
    let caller = call.caller();
    let ChargeArguments { amount_cents, idempotency_key } = parse_arguments(call.arguments())?;
    // A charge that could never be sent must not reserve money or request a countersignature.
    if !context.is_demo() {
        context.get_store(caller.org())?;
        context.snapshot.get_state::<Rails>().get_stripe()?;
        get_stripe_customer(context.settings(), caller.org(), &caller.principal.id)?;
    }
    let terms = Terms {
        kind: ProposalKind::Purchase,
        merchant: MerchantUrl::stripe().into(),
        total_cents: amount_cents,
        currency: caller.config.spend.currency,
        rationale: None,
    };
    let request = ProposalRequest::new(call.evaluated, terms);
    Ok(match idempotency_key {
        Some(key) => request.with_dedup(DedupKind::KeyedCharge, &key),
        None => request.with_dedup(DedupKind::Charge, &amount_cents),
    })
}

/// Only MCP calls are deduplicated by their terms, since a model may repeat a call. A REST client uses
/// `Idempotency-Key`.
fn build_propose_request<'a>(
    call: &Call<'a>,
    channel: Channel<'_>,
) -> Result<ProposalRequest<'a>, CallError> {
    let ProposeArguments { kind, merchant, total, currency, rationale } =
        parse_arguments(call.arguments())?;
    let currency = currency.unwrap_or(call.caller().config.spend.currency);
    let total_text =
        if total.get().starts_with('"') { json::unquote(total.get()) } else { total.get().into() };
    let total_cents = Cents::parse(&total_text, currency)
        .map_err(|error| CallError::invalid(vec![Violation::new("/total", &error.to_string())]))?;
    let terms = Terms { kind, merchant, total_cents, currency, rationale };
    let request = ProposalRequest::new(call.evaluated, terms.clone());
    Ok(match channel {
        Channel::Mcp => request.with_dedup(DedupKind::Proposal, &terms),
        Channel::Rest(_) | Channel::Simulation | Channel::Settlement => request,
    })
}
