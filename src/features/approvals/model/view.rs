//! An approval request as the API returns it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ApprovalKind, ApprovalRequest, ApprovalStatus, ExecutionOutcome, ExecutionResult, ReviewPayload,
};
use crate::ledger::Receipt;
use crate::time::Time;

/// An approval request, a review or a request for a countersignature.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApprovalView {
    lock_id: String,
    kind: ApprovalKind,
    state: ApprovalStatus,
    principal: String,
    /// The user on whose behalf the principal acted.
    subject: Option<String>,
    tool: String,
    policy: Option<String>,
    /// The rule's `when`.
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<String>,
    /// The principals that may decide. If `null`, any approver may.
    approvers: Option<Vec<String>>,
    // Absent from the response to a decision, which may be stored under an `Idempotency-Key`.
    #[serde(flatten)]
    payload: Option<ReviewPayload>,
    created_at: Time,
    expires_at: Time,
    decided_by: Option<String>,
    decided_at: Option<Time>,
    notes: Option<String>,
    outcome: Option<ExecutionOutcome>,
    /// The ledger record of the call's outcome.
    receipt: Option<Receipt>,
    /// When an identical call last used an approval.
    identical_ran_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal_id: Option<String>,
}

impl ApprovalView {
    pub(crate) fn new(
        request: ApprovalRequest,
        result: Option<ExecutionResult>,
        payload: Option<ReviewPayload>,
        now: Time,
    ) -> Self {
        let state = request.get_status(now);
        let outcome = match (&result, state) {
            (Some(result), _) => Some(result.outcome),
            _ if request.used_at.is_some() => Some(ExecutionOutcome::Unknown),
            (None, ApprovalStatus::Approved | ApprovalStatus::Expired)
                if request.has_expired(now) =>
            {
                Some(ExecutionOutcome::Expired)
            }
            (None, ApprovalStatus::Approved) => Some(ExecutionOutcome::AwaitingAgent),
            _ => None,
        };
        let decision = request.decision;
        Self {
            lock_id: request.id,
            kind: request.kind,
            state,
            principal: request.principal,
            subject: request.subject,
            tool: request.tool,
            policy: request.policy,
            condition: request.condition,
            approvers: request.approvers,
            payload,
            created_at: request.created_at,
            expires_at: request.expires_at,
            decided_by: decision.as_ref().map(|decision| decision.decided_by.clone()),
            decided_at: decision.as_ref().map(|decision| decision.decided_at),
            notes: decision.and_then(|decision| decision.notes),
            outcome,
            receipt: result.and_then(|result| result.receipt),
            identical_ran_at: request.identical_ran_at,
            proposal_id: request.proposal,
        }
    }
}
