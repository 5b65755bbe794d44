//! A call that a rule prices: the price is reserved when the call starts, and debited when it completes.
//! If the call requests input, its further round trips cost nothing more.

use std::time::Duration;

use super::model::{
    DedupKind, Delivery, Intent, Order, PrepaidRound, Proposal, ProposalKind, Rail, Settlement,
    Stage, Terms, prepare_transition,
};
use super::service::{
    ProposalLookup, ProposalPlanner, ProposalRequest, ProposalService, SpendWriter,
};
use crate::error::{CallError, RequestError};
use crate::features::approvals::{build_review_payload, restore_held_call};
use crate::json;
use crate::ledger::{Event, Transaction};
use crate::log::FailureCounter;
use crate::pipeline::{
    Call, Completion, DispatchState, Outcome, REQUEST_STATE_KEY, RequestStage, ResultStage,
    StageFuture, Verdict,
};
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RequestContext, RetryError};
use crate::store::Write;
use crate::time::Time;

/// The params that mark a further round trip of a call.
const CONTINUATION_PARAMS: [&str; 2] = [REQUEST_STATE_KEY, "inputResponses"];
/// Equal to the lifetime of a `requestState`.
const PREPAID_ROUND_TTL: Duration = Duration::from_hours(1);

static DEBIT_FAILURES: FailureCounter = FailureCounter::new("settling the price of a call");
static PREPAY_FAILURES: FailureCounter = FailureCounter::new("storing a call's prepaid round");

#[derive(Debug)]
pub(crate) struct PriceStage;

/// If its commit fails, the price stays reserved until an admin resolves the proposal.
#[derive(Debug)]
pub(crate) struct DebitStage;

/// The call extension that passes the proposal from [`PriceStage`] to [`DebitStage`].
#[derive(Clone, Debug)]
struct ReservedPrice(Proposal);

impl RequestStage for PriceStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        call.price().is_some()
    }

    fn requires_store(&self) -> bool {
        true
    }

    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(async move {
            let Some(request) = build_request(call.evaluated) else { return Ok(Verdict::Allowed) };
            let planner = ProposalPlanner::new(context, call.caller().org())?;
            if is_continuation(call) && planner.find_prepayment(&request).await?.is_some() {
                return Ok(Verdict::Allowed);
            }
            planner.simulate_proposal(&request).await
        })
    }

    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            let Some(mut request) = build_request(call.evaluated) else { return Ok(()) };
            request.priced_call = Some(build_review_payload(call));
            let proposal = reserve_price(context, &request, call, reservations).await?;
            call.proposal_id = Some(proposal.id.clone());
            call.extensions.insert(ReservedPrice(proposal));
            Ok(())
        })
    }
}

impl ResultStage for DebitStage {
    fn applies_to(&self, call: &Call<'_>, _completion: &Completion) -> bool {
        call.proposal_id.is_some() && call.has_started()
    }

    fn process_result<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a Call<'_>,
        completion: &'a mut Completion,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            let Some(ReservedPrice(proposal)) = call.extensions.get() else { return Ok(()) };
            let writer = SpendWriter::for_caller(context, call.caller())?;
            let delivery = build_delivery(completion, &proposal.id, context.now());
            // The proposal of a prepaid round trip is already settled.
            let is_paid = proposal.stage.as_intent().is_none() || {
                let recorded = writer.record_delivery(proposal, &delivery, &Stage::Released).await;
                DEBIT_FAILURES
                    .record_if_error(recorded)
                    .is_some_and(|current| current.stage.as_settlement().is_some())
            };
            let is_unfinished =
                completion.outcome.needs_input() || matches!(delivery, Delivery::Refused(_));
            if is_paid && is_unfinished {
                PREPAY_FAILURES
                    .record_if_error(store_prepaid_round(writer, call, &proposal.id).await);
            }
            Ok(())
        })
    }
}

/// Adds to `reservations` the writes that commit the price to `call`, and returns the paying proposal.
async fn reserve_price(
    context: &RequestContext,
    request: &ProposalRequest<'_>,
    call: &mut Call<'_>,
    reservations: &mut Transaction,
) -> Result<Proposal, CallError> {
    let service = ProposalService::new(context, call.caller())?;
    let planner = service.planner;
    if is_continuation(call)
        && let Some(prepayment) = planner.find_prepayment(request).await?
    {
        if let Some(approval) = planner.read_approval(&prepayment.proposal).await? {
            restore_held_call(context, &approval, &CONTINUATION_PARAMS, call);
        }
        reservations.writes.push(prepayment.consume_write);
        return Ok(prepayment.proposal);
    }

    let build_settling_stage = |now| Stage::Settling(Intent::new(Order::Upstream, now));
    match service.find_or_draft(request).await? {
        ProposalLookup::Earlier(mut row) => {
            if let Some(approval) = planner.read_approval(&row.value).await? {
                restore_held_call(context, &approval, &[REQUEST_STATE_KEY], call);
            }
            planner.check_authorized(&row.value).await?;
            planner.reader.check_mandate(&row.value).await?;
            let now = context.now();
            let stage = build_settling_stage(now);
            reservations.merge(prepare_transition(
                &mut row,
                stage,
                Event::PROPOSAL_SETTLING,
                None,
                now,
            ));
            Ok(row.value)
        }
        ProposalLookup::Draft {
            proposal: draft @ Proposal { stage: Stage::Ready, .. }, ..
        } => {
            let now = context.now();
            let proposal = Proposal { stage: build_settling_stage(now), ..draft };
            let retention = context.settings().approvals.get_retention();
            reservations.merge(proposal.prepare_insert(
                &call.caller().config.spend,
                retention,
                now,
            ));
            Ok(proposal)
        }
        // A pending or blocked proposal has its own commit, since the call is refused.
        ProposalLookup::Draft { mut proposal, dedup_version } => {
            service.store_proposal(request, &mut proposal, dedup_version, None).await?;
            if call.approval_id.is_none() {
                call.approval_id.clone_from(&proposal.lock_id);
            }
            planner.check_authorized(&proposal).await?;
            // `check_authorized` refuses both stages. Any other must not pass without its transition.
            Err(RetryError::StaleRead.into())
        }
    }
}

async fn store_prepaid_round(
    writer: SpendWriter<'_>,
    call: &Call<'_>,
    proposal_id: &str,
) -> Result<(), RequestError> {
    let request = build_request(call.evaluated);
    let Some(fingerprint) = request.as_ref().and_then(ProposalRequest::fingerprint) else {
        return Ok(());
    };
    let id = format!("{fingerprint}{proposal_id}");
    let write = Write::put(&id, &PrepaidRound(proposal_id.to_owned())).with_ttl(PREPAID_ROUND_TTL);
    writer.commit_ignoring_conflict(Transaction::from_writes(vec![write])).await
}

fn build_delivery(completion: &Completion, proposal_id: &str, now: Time) -> Delivery {
    match completion.outcome {
        Outcome::Result(_) | Outcome::Error(_) => {
            let reference = Rail::Upstream.format_reference(proposal_id);
            Delivery::Confirmed(Settlement::new(Rail::Upstream, reference, now))
        }
        Outcome::Refused(_) if completion.dispatch == DispatchState::Unknown => {
            Delivery::Unknown("the call left, and got no answer".to_owned())
        }
        Outcome::Refused(_) => Delivery::Refused("the call did not run".to_owned()),
    }
}

fn is_continuation(call: &Call<'_>) -> bool {
    CONTINUATION_PARAMS.into_iter().any(|key| call.forwarded.params.get(key).is_some())
}

/// Returns `None` if `call` has no price. The fingerprint binds a countersignature to the caller, the pinned
/// tool, the rule, the terms and the arguments.
fn build_request(call: EvaluatedCall<'_>) -> Option<ProposalRequest<'_>> {
    let tool = call.tool();
    let rule = call.source().rule_config()?;
    let terms = Terms {
        kind: ProposalKind::Call,
        merchant: rule.spend.as_ref()?.merchant.clone().into(),
        total_cents: call.price()?,
        currency: call.caller().config.spend.currency,
        rationale: Some(format!("A call to {}", tool.name)),
    };
    let fingerprint_input = (
        tool.format_stable_name(),
        tool.compute_content_digest(),
        rule,
        terms.clone(),
        json::canonicalize(call.arguments().get()),
    );
    Some(ProposalRequest::new(call, terms).with_dedup(DedupKind::Call, &fingerprint_input))
}
