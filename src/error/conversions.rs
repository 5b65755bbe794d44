//! The codes of the errors that lower layers define.

use super::{DenialReason, DomainError, ErrorCode};
use crate::auth::{AuthenticationError, ProjectAccessError};
use crate::crypto::RngError;
use crate::ledger::LedgerError;
use crate::store::StoreError;
use crate::vault::VaultDecryptError;

impl DomainError for AuthenticationError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Missing => ErrorCode::unauthenticated("credential_missing", *self),
            Self::Invalid => ErrorCode::unauthenticated("credential_invalid", *self),
            Self::Expired => ErrorCode::unauthenticated("credential_expired", *self),
            Self::WrongAudience => ErrorCode::unauthenticated("credential_wrong_audience", *self),
            Self::UnknownPrincipal => ErrorCode::unauthenticated("credential_unmapped", *self),
        }
    }
}

impl DomainError for ProjectAccessError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Unknown => ErrorCode::not_found("not_found"),
            Self::Restricted(_) => ErrorCode::forbidden(DenialReason::WrongEndpoint),
        }
    }
}

impl DomainError for StoreError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Conflict(_) => ErrorCode::WRITE_CONFLICT,
            Self::NotConfigured => ErrorCode::unavailable("store_required"),
            Self::DiskFull => ErrorCode::unavailable("store_full"),
            Self::Corrupt(_) => ErrorCode::unavailable("store_corrupt"),
            Self::SchemaTooNew(_) | Self::PreviewMigration => {
                ErrorCode::unavailable("store_version_mismatch")
            }
            Self::SegmentConflict
            | Self::Unreachable(..)
            | Self::Interrupted(_)
            | Self::Failed(_) => ErrorCode::unavailable("store_unavailable"),
        }
    }
}

impl DomainError for LedgerError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Store(error) => error.code(),
            Self::Rng(error) => error.code(),
            Self::OutcomeUnknown(_) => ErrorCode::outcome_unknown("commit_outcome_unknown"),
            Self::InvalidCursor => ErrorCode::invalid("invalid_cursor"),
            Self::Log(_) | Self::NotAnArchive => ErrorCode::unavailable("ledger_unavailable"),
        }
    }
}

impl DomainError for RngError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("internal_error")
    }
}

impl DomainError for VaultDecryptError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("vault_unreadable")
    }
}
