//! The capability to execute a call.

use std::ops::Deref;

use super::Call;
use crate::config::Mode;
use crate::error::{DenialReason, DomainError, ErrorCode};

/// Proof that a call has passed evaluation, authorization and every request stage, and that its
/// reservations are committed. Only the pipeline can build one, and executing a tool requires one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit<'a>(&'a Call<'a>);

#[derive(Debug, thiserror::Error)]
pub(super) enum PermitError {
    #[error("the call needs an approval")]
    NotApproved,
    #[error("the call's price is not reserved")]
    PriceNotReserved,
}

impl DomainError for PermitError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotApproved => ErrorCode::forbidden(DenialReason::ApprovalPending),
            Self::PriceNotReserved => ErrorCode::forbidden(DenialReason::SpendBlocked),
        }
    }
}

impl<'a> Permit<'a> {
    /// Fails closed if the rule requires an approval or a price that no stage has reserved.
    pub(super) fn new(call: &'a Call<'a>) -> Result<Self, PermitError> {
        if call.evaluated.source().mode() == Mode::Required && !call.is_approved {
            return Err(PermitError::NotApproved);
        }
        if call.evaluated.price().is_some() && call.proposal_id.is_none() {
            return Err(PermitError::PriceNotReserved);
        }
        Ok(Self(call))
    }

    pub(crate) fn call(self) -> &'a Call<'a> {
        self.0
    }
}

impl<'a> Deref for Permit<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.0
    }
}
