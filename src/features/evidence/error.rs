//! The errors of claims, attachments and engine runs, and their codes.

use super::model::{ClaimError, PackVerifyError};
use crate::accounting::EngineError;
use crate::error::{DenialReason, DomainError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(super) enum AttachError {
    #[error("give exactly one of `document`, `tokens`, `proposalId` and `receipt`")]
    AmbiguousAttachment,
    #[error("only a settled proposal can be attached")]
    ProposalNotSettled,
    #[error("the ledger holds no record of yours with this receipt")]
    UnknownReceipt,
    #[error("give `content` or `contentBase64`, not both")]
    AmbiguousContent,
    #[error("give `content`, `contentBase64`, or for a large file its `sha256`")]
    MissingContent,
    #[error("`contentBase64` is not base64")]
    InvalidBase64,
    #[error("`sha256` is not the content's digest; send the file again")]
    DigestMismatch,
    #[error("the document is empty")]
    EmptyDocument,
}

/// A failure that no input should be able to cause.
#[derive(Debug, thiserror::Error)]
pub(super) enum EngineRunError {
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error("the engine's input or result is not a JSON object: {0}")]
    NotAnObject(#[from] serde_json::Error),
}

impl DomainError for AttachError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::AmbiguousAttachment
            | Self::AmbiguousContent
            | Self::MissingContent
            | Self::InvalidBase64
            | Self::EmptyDocument => ErrorCode::invalid("invalid_field"),
            Self::DigestMismatch => ErrorCode::invalid("document_digest_mismatch"),
            Self::UnknownReceipt => ErrorCode::invalid("unknown_receipt"),
            Self::ProposalNotSettled => ErrorCode::conflict("proposal_state"),
        }
    }
}

impl DomainError for ClaimError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::ApproverIsOwner => ErrorCode::forbidden(DenialReason::IneligibleApprover),
            Self::Locked => ErrorCode::conflict("claim_locked"),
            Self::NotLocked => ErrorCode::conflict("claim_not_locked"),
            Self::Full => ErrorCode::conflict("claim_full"),
            Self::NoDocument => ErrorCode::conflict("claim_document_required"),
            Self::DigestMismatch => ErrorCode::conflict("claim_changed"),
            Self::RunCorrupt => ErrorCode::conflict("claim_corrupt"),
        }
    }
}

/// The server reports this only for a stored pack that it cannot parse.
impl DomainError for PackVerifyError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("pack_unreadable")
    }
}

impl DomainError for EngineError {
    fn code(&self) -> ErrorCode {
        ErrorCode::invalid("invalid_engine_input")
    }
}

impl DomainError for EngineRunError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("internal_error")
    }
}
