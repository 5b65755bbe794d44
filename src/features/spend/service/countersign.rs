//! Countersigning, rejecting and cancelling a proposal.

use schemars::JsonSchema;
use serde::Deserialize;

use super::SpendReader;
use crate::auth::Caller;
use crate::config::Role;
use crate::error::{AccessError, NotFound, RequestError};
use crate::features::approvals::{
    ApprovalVerdict, DecisionRequest, ExecutionOutcome, ProposalHandler, prepare_decision,
    prepare_withdrawal,
};
use crate::features::spend::error::SpendError;
use crate::features::spend::model::{
    Proposal, ProposalState, ProposalView, Stage, prepare_transition,
};
use crate::ledger::{Event, Transaction};
use crate::runtime::{AccessBasis, PreparedChange, ReadOnlyContext};
use crate::store::{ReadOnlyStore, StoreError};

/// Applies the decision on an approval request to its proposal.
#[derive(Debug)]
pub(crate) struct Countersigning;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CountersignRequest {
    proposal_id: String,
    decision: Option<ApprovalVerdict>,
    notes: Option<String>,
}

/// Decides the proposal's approval request.
pub(crate) async fn prepare_countersignature(
    context: &ReadOnlyContext,
    approver: &Caller,
    request: CountersignRequest,
) -> Result<PreparedChange<Option<ProposalView>>, RequestError> {
    AccessError::require_role(approver, Role::Approver)?;
    let reader = SpendReader::new(context, approver.org())?;
    let proposal = reader.read_proposal(&request.proposal_id).await?.value;
    let state = proposal.get_state(context.now());
    let input = DecisionRequest {
        lock_id: proposal.lock_id.ok_or(SpendError::WrongState(state))?,
        decision: request.decision.unwrap_or(ApprovalVerdict::Approve),
        notes: request.notes,
    };
    let decision = prepare_decision::<Countersigning>(context, approver, input).await?;
    let view = decision.proposal.map(|proposal| proposal.into_view(context.now()));
    Ok(PreparedChange::new(decision.transaction, view))
}

pub(crate) async fn prepare_cancellation(
    context: &ReadOnlyContext,
    caller: &Caller,
    id: &str,
    basis: AccessBasis,
) -> Result<PreparedChange<ProposalView>, RequestError> {
    let reader = SpendReader::new(context, caller.org())?;
    let mut row = reader.read_proposal(id).await?;
    if basis == AccessBasis::Owner && !row.value.is_owned_by(caller) {
        return Err(NotFound("proposal").into());
    }
    let now = context.now();
    let mut transaction = Transaction::default();
    match (&row.value.stage, &row.value.lock_id) {
        (Stage::Cancelled, _) => {
            return Ok(PreparedChange::new(transaction, row.value.into_view(now)));
        }
        (Stage::Pending, Some(approval_id)) => {
            transaction.writes = prepare_withdrawal(context, reader.store, approval_id).await?;
        }
        (Stage::Ready, _) => {}
        _ => return Err(SpendError::WrongState(row.value.get_state(now)).into()),
    }
    transaction.merge(prepare_transition(
        &mut row,
        Stage::Cancelled,
        Event::PROPOSAL_CANCELLED,
        None,
        now,
    ));
    Ok(PreparedChange::new(transaction, row.value.into_view(now)))
}

impl ProposalHandler for Countersigning {
    type Proposal = Proposal;

    async fn prepare_decision(
        context: &ReadOnlyContext,
        proposal_id: &str,
        approver: &Caller,
        verdict: ApprovalVerdict,
    ) -> Result<(Proposal, Transaction), RequestError> {
        let reader = SpendReader::new(context, approver.org())?;
        let mut row = reader.read_proposal(proposal_id).await?;
        let state = row.value.get_state(context.now());
        if state != ProposalState::Pending {
            return Err(SpendError::WrongState(state).into());
        }
        let (next_stage, event) = match verdict {
            ApprovalVerdict::Approve => {
                reader.check_mandate(&row.value).await?;
                row.value.countersigned_by = Some(approver.format_name());
                (Stage::Ready, Event::PROPOSAL_COUNTERSIGNED)
            }
            ApprovalVerdict::Reject => (Stage::Rejected, Event::PROPOSAL_REJECTED),
        };
        let transaction = prepare_transition(&mut row, next_stage, event, None, context.now());
        Ok((row.value, transaction))
    }

    async fn get_outcome(
        store: ReadOnlyStore,
        proposal_id: &str,
    ) -> Result<Option<ExecutionOutcome>, StoreError> {
        Ok(match store.read::<Proposal>(proposal_id).await?.map(|row| row.value.stage) {
            Some(Stage::Settled(_)) => Some(ExecutionOutcome::Ran),
            Some(Stage::Settling(_)) => Some(ExecutionOutcome::Unknown),
            Some(Stage::Released | Stage::Cancelled) => Some(ExecutionOutcome::Failed),
            _ => None,
        })
    }
}
