//! An approval request is one exact call, held for a decision or queued for review. The API and the store
//! call it a lock. This module does no I/O: its functions return the writes of each change.

mod execution;
mod indexes;
mod request;
mod review_payload;
mod view;

pub(crate) use execution::ExecutionOutcome;
pub(super) use execution::ExecutionResult;
pub(super) use indexes::{
    CallApprovalIndex, MAX_PENDING_REQUESTS, PendingApprovalIndex, PendingMarker,
};
pub(crate) use request::{ApprovalKind, ApprovalRequest, ApprovalVerdict};
pub(super) use request::{ApprovalStatus, Decision};
pub(crate) use review_payload::ReviewPayload;
pub(super) use view::ApprovalView;
