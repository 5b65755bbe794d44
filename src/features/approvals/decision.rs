//! Prepares the transaction that approves or rejects a request.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ApprovalError;
use super::model::{ApprovalRequest, ApprovalVerdict, Decision, ExecutionOutcome};
use super::queue::prepare_dequeue;
use crate::auth::Caller;
use crate::config::Role;
use crate::error::{AccessError, FieldError, NotFound, RequestError};
use crate::ledger::{Event, Transaction};
use crate::runtime::ReadOnlyContext;
use crate::store::{ReadOnlyStore, StoreError};

/// Connects a `Countersign` request to its proposal, which belongs to a feature above this one.
pub(crate) trait ProposalHandler: 'static {
    type Proposal: Send;

    /// Returns the proposal as `verdict` leaves it, and the transaction that stores it.
    fn prepare_decision(
        context: &ReadOnlyContext,
        proposal_id: &str,
        approver: &Caller,
        verdict: ApprovalVerdict,
    ) -> impl Future<Output = Result<(Self::Proposal, Transaction), RequestError>> + Send;

    /// Returns `None` if the proposal has no outcome yet.
    fn get_outcome(
        store: ReadOnlyStore,
        proposal_id: &str,
    ) -> impl Future<Output = Result<Option<ExecutionOutcome>, StoreError>> + Send;
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DecisionRequest {
    pub(crate) lock_id: String,
    pub(crate) decision: ApprovalVerdict,
    pub(crate) notes: Option<String>,
}

#[derive(Debug)]
pub(crate) struct PreparedDecision<P> {
    pub(crate) transaction: Transaction,
    /// Set for a `Countersign` request.
    pub(crate) proposal: Option<P>,
    pub(super) request: ApprovalRequest,
}

pub(crate) async fn prepare_decision<H: ProposalHandler>(
    context: &ReadOnlyContext,
    approver: &Caller,
    input: DecisionRequest,
) -> Result<PreparedDecision<H::Proposal>, RequestError> {
    AccessError::require_role(approver, Role::Approver)?;
    let notes = FieldError::check_notes(input.notes)?;
    let store = context.get_store(approver.org())?;
    let mut row = store.read::<ApprovalRequest>(&input.lock_id).await?.ok_or(NotFound("lock"))?;
    let now = context.now();
    row.value.check_approver(approver)?;
    if let Some(previous) = row.value.decision {
        return Err(ApprovalError::AlreadyDecided { decided_by: previous.decided_by }.into());
    }
    if row.value.has_expired(now) {
        return Err(ApprovalError::Expired.into());
    }

    let verdict = input.decision;
    row.value.decision =
        Some(Decision { verdict, decided_by: approver.format_name(), decided_at: now, notes });
    let event = match verdict {
        ApprovalVerdict::Approve => Event::APPROVAL_GRANTED,
        ApprovalVerdict::Reject => Event::APPROVAL_REJECTED,
    };
    let entry = row.value.to_ledger_entry(event, context.keyring(), store.org);
    let mut transaction = Transaction::new(entry, prepare_dequeue(context, store, &row).await?);
    let mut proposal = None;
    if let Some(proposal_id) = &row.value.proposal {
        let (decided_proposal, proposal_transaction) =
            H::prepare_decision(context, proposal_id, approver, verdict).await?;
        transaction.merge(proposal_transaction);
        proposal = Some(decided_proposal);
    }
    Ok(PreparedDecision { transaction, proposal, request: row.value })
}
