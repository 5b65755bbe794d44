//! Human decisions on calls: approvals before a call, reviews after it, and countersignatures of proposals.

mod decision;
mod error;
mod held_call;
mod model;
mod notification;
mod query;
mod queue;
mod reencryption;
mod routes;
mod stages;
mod webhook;

pub(crate) use decision::{DecisionRequest, ProposalHandler, prepare_decision};
pub(crate) use held_call::{build_review_payload, restore_held_call};
pub(crate) use model::{
    ApprovalKind, ApprovalRequest, ApprovalVerdict, ExecutionOutcome, ReviewPayload,
};
pub(crate) use notification::{build_approval_error, list_config_errors, send_webhook};
pub(crate) use queue::{create_request, prepare_enqueue, prepare_withdrawal};
pub(crate) use reencryption::reencrypt_requests;
pub(crate) use routes::list_routes;
pub(crate) use stages::{ApprovalStage, ExecutionResultStage, ReviewStage};
