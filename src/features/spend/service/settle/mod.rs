//! Settles a proposal on a rail. The intent is committed before anything is sent.

mod x402;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::SpendWriter;
use super::reader::IdleProposal;
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::config::{Role, Settings};
use crate::error::{CallError, NotFound, RequestError};
use crate::features::spend::error::{SpendError, build_rail_error, build_unknown_outcome_error};
use crate::features::spend::model::{
    Delivery, Intent, Order, Proposal, ProposalKind, ProposalState, Rail, Settlement, Stage,
    prepare_settlement, prepare_transition,
};
use crate::features::spend::rails::{Challenge, Rails};
use crate::features::spend::tools::{SpendProposeTool, StripeChargeTool};
use crate::json;
use crate::ledger::{Event, Transaction};
use crate::pipeline::{BuiltinTool, Pipeline};
use crate::policy::{SettlementTools, SuspensionTarget, check_suspensions, evaluate_settlement};
use crate::runtime::{AuthorizationService, MAX_STATE_AGE, RequestContext, retry_on_conflict};
use crate::store::Row;

#[derive(Debug)]
pub(crate) struct SettlementService<'a> {
    context: &'a RequestContext,
    writer: SpendWriter<'a>,
    rails: Arc<Rails>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SettleRequest {
    proposal_id: String,
    #[serde(default)]
    rail: Rail,
}

#[derive(Debug)]
pub(crate) enum SettleOutcome {
    Settled(Box<Proposal>),
    PaymentRequired(Box<Challenge>),
    MalformedPayment,
}

/// How to begin a round. A proposal that is already settling resends its stored order instead.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SettleOptions<'a> {
    rail: Option<Rail>,
    /// The x402 `PAYMENT-SIGNATURE` header.
    payment_header: Option<&'a [u8]>,
    proposer: Option<Proposer<'a>>,
}

/// A caller whom neither a role nor a tool's permit authorizes to settle.
#[derive(Clone, Copy, Debug)]
struct Proposer<'a> {
    caller: &'a Caller,
    propose_tool: &'a Tool,
    pipeline: &'a Pipeline,
}

enum NextStep {
    Return(SettleOutcome),
    /// The intent is committed, and its `order` must be sent.
    Send {
        proposal: Box<Proposal>,
        order: Order,
    },
}

/// Returns the Stripe customer whose invoice `agent`'s payments are added to.
pub(crate) fn get_stripe_customer<'a>(
    settings: &'a Settings,
    org: &'a str,
    agent: &str,
) -> Result<&'a str, CallError> {
    let principal = settings.list_org_principals(org).find(|principal| principal.id == agent);
    let customer_id = principal.and_then(|principal| principal.spend.stripe_customer.as_deref());
    customer_id.ok_or_else(|| {
        CallError::misconfigured(&SpendError::MissingStripeCustomer(agent.to_owned()))
    })
}

impl SettleOptions<'_> {
    pub(super) const RESEND_ONLY: Self = Self { rail: None, payment_header: None, proposer: None };
    /// For `stripe_charge`, whose permit authorizes the settlement.
    pub(crate) const CHARGE: Self = Self { rail: Some(Rail::Stripe), ..Self::RESEND_ONLY };
}

impl<'a> SettlementService<'a> {
    pub(crate) fn new(context: &'a RequestContext, writer: SpendWriter<'a>) -> Self {
        Self { context, writer, rails: context.snapshot.get_state() }
    }

    /// Settles for `caller`, who must be an approver or the proposer.
    pub(crate) async fn settle_as_caller(
        &self,
        pipeline: &Pipeline,
        caller: &Caller,
        request: SettleRequest,
        payment_header: Option<&[u8]>,
    ) -> Result<SettleOutcome, CallError> {
        if request.rail == Rail::Upstream {
            return Err(SpendError::InvalidRail.into());
        }
        let mut options =
            SettleOptions { rail: Some(request.rail), payment_header, proposer: None };
        if !caller.has_role(Role::Approver) {
            let propose_tool = caller
                .access
                .find_tool(SpendProposeTool::SPEC.name)
                .ok_or(SpendError::SettlementNotAllowed)?;
            self.check_not_suspended(|target| target.matches_tool(propose_tool)).await?;
            options.proposer = Some(Proposer { caller, propose_tool, pipeline });
        }
        self.settle_proposal(&request.proposal_id, options).await
    }

    pub(crate) async fn settle_proposal(
        &self,
        id: &str,
        options: SettleOptions<'_>,
    ) -> Result<SettleOutcome, CallError> {
        match retry_on_conflict(|| self.start_attempt(id, options)).await? {
            NextStep::Return(outcome) => Ok(outcome),
            NextStep::Send { proposal, order } => self.send_order(&proposal, &order).await,
        }
    }

    async fn start_attempt(
        &self,
        id: &str,
        options: SettleOptions<'_>,
    ) -> Result<NextStep, CallError> {
        let IdleProposal { row, changed_during_wait } =
            self.writer.reader.wait_until_idle(id).await?;
        if options.proposer.is_some_and(|proposer| !row.value.is_owned_by(proposer.caller)) {
            return Err(NotFound("proposal").into());
        }
        match &row.value.stage {
            Stage::Settled(_) => Ok(NextStep::Return(SettleOutcome::Settled(Box::new(row.value)))),
            _ if row.value.terms.kind == ProposalKind::Call => Err(SpendError::PriceOfCall.into()),
            Stage::Settling(intent) if changed_during_wait => {
                let reason = "a concurrent attempt has just ended without a response";
                Err(build_unknown_outcome_error(&row.value.id, intent.order.rail(), reason))
            }
            Stage::Settling(intent) => {
                self.check_still_authorized(&row.value, intent.order.rail()).await?;
                let intent = intent
                    .to_next_attempt(self.context.now())
                    .ok_or(SpendError::ResendWindowElapsed)?;
                self.commit_intent(row, intent, Transaction::default()).await
            }
            _ => self.start_round(row, options).await,
        }
    }

    async fn start_round(
        &self,
        mut row: Row<Proposal>,
        options: SettleOptions<'_>,
    ) -> Result<NextStep, CallError> {
        let state = row.value.get_state(self.context.now());
        let (Some(rail), ProposalState::Ready) = (options.rail, state) else {
            return Err(SpendError::WrongState(state).into());
        };
        self.check_still_authorized(&row.value, rail).await?;
        let reservations = match options.proposer.zip(self.get_equivalent_tool(rail)) {
            Some((proposer, charge_tool)) => {
                self.reserve_as_charge(proposer, charge_tool, &row.value).await?
            }
            None => Transaction::default(),
        };

        if self.context.is_demo() {
            let now = self.context.now();
            let settlement = Settlement::new(rail, rail.format_reference(&row.id), now);
            let mut transaction = prepare_settlement(
                &mut row,
                Settlement { simulated: true, ..settlement },
                None,
                now,
            );
            transaction.merge(reservations);
            self.writer.commit(transaction).await?;
            return Ok(NextStep::Return(SettleOutcome::Settled(Box::new(row.value))));
        }
        if rail == Rail::Stripe {
            self.start_stripe_round(row, reservations).await
        } else {
            self.start_x402_round(row, options.payment_header, reservations).await
        }
    }

    async fn start_stripe_round(
        &self,
        row: Row<Proposal>,
        reservations: Transaction,
    ) -> Result<NextStep, CallError> {
        let stripe = self.rails.get_stripe()?;
        let org = self.writer.reader.store.org;
        let customer_id = get_stripe_customer(self.context.settings(), org, &row.value.agent)?;
        let now = self.context.now();
        let order = Order::Stripe(stripe.build_event(&row.value, customer_id, now));
        self.commit_intent(row, Intent::new(order, now), reservations).await
    }

    async fn commit_intent(
        &self,
        mut row: Row<Proposal>,
        intent: Intent,
        reservations: Transaction,
    ) -> Result<NextStep, CallError> {
        let order = intent.order.clone();
        let stage = Stage::Settling(intent);
        let mut transaction =
            prepare_transition(&mut row, stage, Event::PROPOSAL_SETTLING, None, self.context.now());
        transaction.merge(reservations);
        self.writer.commit(transaction).await?;
        Ok(NextStep::Send { proposal: Box::new(row.value), order })
    }

    async fn send_order(&self, sent: &Proposal, order: &Order) -> Result<SettleOutcome, CallError> {
        let rail = order.rail();
        let build_unknown_error =
            |reason: &str| build_unknown_outcome_error(&sent.id, rail, reason);
        let delivery = self.rails.send_order(order, self.context.clock()).await;
        let recorded = self.writer.record_delivery(sent, &delivery, &Stage::Ready).await;
        let proposal = recorded.map_err(|error| build_unknown_error(&error.to_string()))?;
        match (&proposal.stage, delivery) {
            (Stage::Settled(_), _) => Ok(SettleOutcome::Settled(Box::new(proposal))),
            (Stage::Ready, Delivery::Refused(reason)) if rail == Rail::X402 => {
                self.issue_challenge(&proposal, reason).await
            }
            (Stage::Ready, Delivery::Refused(reason)) => Err(build_rail_error(rail, reason)),
            (_, Delivery::Refused(reason) | Delivery::Unknown(reason)) => {
                Err(build_unknown_error(&reason))
            }
            (_, Delivery::Confirmed(_)) => {
                Err(build_unknown_error("a concurrent request changed it"))
            }
        }
    }

    async fn check_still_authorized(
        &self,
        proposal: &Proposal,
        rail: Rail,
    ) -> Result<(), RequestError> {
        let equivalent_tool = self.get_equivalent_tool(rail);
        self.check_not_suspended(|target| {
            target.matches_identity(&proposal.agent, proposal.subject.as_deref())
                || equivalent_tool.is_some_and(|tool| target.matches_tool(tool))
        })
        .await?;
        self.writer.reader.check_mandate(proposal).await
    }

    async fn check_not_suspended(
        &self,
        applies: impl Fn(&SuspensionTarget) -> bool,
    ) -> Result<(), RequestError> {
        let service = AuthorizationService::new(self.context, self.writer.reader.store.org)?;
        let state = service.get_state(MAX_STATE_AGE).await?;
        Ok(check_suspensions(&state.suspensions, applies)?)
    }

    /// Returns `stripe_charge` if `rail` is `Stripe`. Its suspensions, rules and rate limits also apply to a
    /// settlement.
    fn get_equivalent_tool(&self, rail: Rail) -> Option<&'a Tool> {
        match rail {
            Rail::Stripe => self.context.catalog().find_tool(StripeChargeTool::SPEC.name),
            Rail::X402 | Rail::Upstream => None,
        }
    }

    /// Applies the rules of `charge_tool`, and returns the writes that count the settlement in its limits.
    async fn reserve_as_charge(
        &self,
        proposer: Proposer<'_>,
        charge_tool: &Tool,
        proposal: &Proposal,
    ) -> Result<Transaction, CallError> {
        let context = self.context;
        let tools = SettlementTools { propose: proposer.propose_tool, charge: charge_tool };
        let arguments =
            json::to_raw(&serde_json::json!({ "amountCents": proposal.terms.total_cents }));
        let call = evaluate_settlement(
            &context.snapshot.rules,
            proposer.caller,
            tools,
            &arguments,
            context.clock(),
        )?;
        proposer.pipeline.reserve_settlement(context, call).await
    }
}
