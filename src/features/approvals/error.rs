//! The errors of creating, deciding and using an approval request.

use crate::error::{DenialReason, DomainError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(super) enum ApprovalError {
    #[error(
        "a person must be able to read this call, so its arguments may have at most {max_bytes} bytes"
    )]
    PayloadTooLarge { max_bytes: usize },
    #[error("{decided_by} has already decided this")]
    AlreadyDecided { decided_by: String },
    #[error("the request has expired or was withdrawn; the agent must send it again")]
    Expired,
    #[error("another rule came to apply while the call waited")]
    RuleChanged,
}

/// The reason that a caller with the role `approver` may not decide a request.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ApproverError {
    #[error("nobody can decide their own request; ask another approver")]
    IsRequester,
    #[error("the agent acts on your behalf, and this policy needs an independent approver")]
    NotIndependent,
    #[error("only these may decide it: {0}")]
    NotListed(String),
}

impl DomainError for ApprovalError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::PayloadTooLarge { .. } => ErrorCode::invalid("too_large_to_review"),
            Self::AlreadyDecided { .. } => ErrorCode::conflict("lock_already_decided"),
            Self::Expired => ErrorCode::conflict("lock_expired"),
            Self::RuleChanged => ErrorCode::unavailable("rule_changed"),
        }
    }
}

impl DomainError for ApproverError {
    fn code(&self) -> ErrorCode {
        ErrorCode::forbidden(DenialReason::IneligibleApprover)
    }
}
