//! Stable error codes. `docs/errors.md` lists them, and a test keeps that list complete.

use serde::{Serialize, Serializer};

use super::DenialReason;
use crate::auth::AuthenticationError;

/// An error that can be reported to a client.
pub(crate) trait DomainError: std::error::Error {
    fn code(&self) -> ErrorCode;
}

/// Serialized as its name, which never changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ErrorCode {
    pub(crate) name: &'static str,
    pub(crate) kind: ErrorKind,
}

/// Determines the HTTP status, the status of a tool call and the reason on the ledger.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ErrorKind {
    Unauthenticated(AuthenticationError),
    Forbidden(DenialReason),
    NotFound,
    Conflict(DenialReason),
    Invalid,
    /// The gateway or a dependency failed, and nothing was changed.
    Unavailable,
    /// A commit may or may not have been applied.
    OutcomeUnknown,
}

impl ErrorCode {
    /// A conditional write found its row changed. `retry_on_conflict` retries this code only.
    pub(crate) const WRITE_CONFLICT: Self = Self::conflict("write_conflict");
    pub(crate) const RATE_LIMITED: Self = Self::forbidden(DenialReason::RateLimited);

    pub(super) const fn unauthenticated(name: &'static str, cause: AuthenticationError) -> Self {
        Self { name, kind: ErrorKind::Unauthenticated(cause) }
    }

    /// The code has the name of `reason`.
    pub(crate) const fn forbidden(reason: DenialReason) -> Self {
        Self { name: reason.into_str(), kind: ErrorKind::Forbidden(reason) }
    }

    /// For a refusal whose `reason` has several causes that a client may need to distinguish.
    pub(crate) const fn forbidden_as(name: &'static str, reason: DenialReason) -> Self {
        Self { name, kind: ErrorKind::Forbidden(reason) }
    }

    pub(crate) const fn not_found(name: &'static str) -> Self {
        Self { name, kind: ErrorKind::NotFound }
    }

    pub(crate) const fn conflict(name: &'static str) -> Self {
        Self { name, kind: ErrorKind::Conflict(DenialReason::Conflict) }
    }

    pub(crate) const fn invalid(name: &'static str) -> Self {
        Self { name, kind: ErrorKind::Invalid }
    }

    pub(crate) const fn unavailable(name: &'static str) -> Self {
        Self { name, kind: ErrorKind::Unavailable }
    }

    pub(crate) const fn outcome_unknown(name: &'static str) -> Self {
        Self { name, kind: ErrorKind::OutcomeUnknown }
    }

    /// Returns `None` for an unknown outcome, which is not a refusal.
    pub(crate) fn get_denial_reason(self) -> Option<DenialReason> {
        match self.kind {
            ErrorKind::Unauthenticated(_) => Some(DenialReason::CredentialRevoked),
            ErrorKind::Forbidden(reason) | ErrorKind::Conflict(reason) => Some(reason),
            ErrorKind::NotFound => Some(DenialReason::NotFound),
            ErrorKind::Invalid => Some(DenialReason::InvalidArguments),
            ErrorKind::Unavailable => Some(DenialReason::Unavailable),
            ErrorKind::OutcomeUnknown => None,
        }
    }
}

impl PartialEq for ErrorCode {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}
