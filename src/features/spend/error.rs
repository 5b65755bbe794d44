//! The errors of mandates, proposals and settlements.

use super::model::{Proposal, ProposalState, Rail, Reason};
use crate::error::{CallError, DenialReason, DomainError, ErrorCode, ErrorDetail, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum SpendError {
    /// The proposal's state does not permit the operation.
    #[error("the proposal {}", .0.as_description())]
    WrongState(ProposalState),
    #[error("the proposal's mandate, {0}, has been revoked or has expired")]
    MandateInactive(String),
    #[error("this idempotencyKey was used for another amount; use a new one")]
    IdempotencyKeyReused,
    #[error("`agent`: there is no principal `{0}`")]
    UnknownAgent(String),
    #[error("`validUntil` must be in the future, and before the year 9999")]
    InvalidExpiry,
    #[error("`rail` is `stripe` or `x402`")]
    InvalidRail,
    #[error("settling requires the proposer, if it is allowed spend_propose, or an approver")]
    SettlementNotAllowed,
    #[error("this requires the key of a human with the role `admin` or `approver`")]
    MissingRole,
    #[error("the principal `{0}` has no `spend.stripeCustomer`; add it to the config")]
    MissingStripeCustomer(String),
    #[error(
        "the proposal cannot be settled: it is the price of a tool call, which only that call settles, or an admin's resolve"
    )]
    PriceOfCall,
    #[error(
        "the proposal cannot be settled: it was sent too long ago to send again safely; an admin must resolve it"
    )]
    ResendWindowElapsed,
    #[error("the proposal cannot be settled: x402 pays in USDC, and no currency is ever converted")]
    UnsupportedCurrency,
    #[error(
        "the proposal cannot be settled: this payment was made for another proposal; sign a new one"
    )]
    PaymentReused,
}

impl DomainError for SpendError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::WrongState(_) => ErrorCode::conflict("proposal_state"),
            Self::MandateInactive(_) => {
                let reason = DenialReason::MandateInactive;
                ErrorCode { name: reason.into_str(), kind: ErrorKind::Conflict(reason) }
            }
            Self::IdempotencyKeyReused => ErrorCode::conflict("idempotency_key_reused"),
            Self::UnknownAgent(_) | Self::InvalidExpiry | Self::InvalidRail => {
                ErrorCode::invalid("invalid_field")
            }
            Self::SettlementNotAllowed => ErrorCode::forbidden(DenialReason::NotAllowed),
            Self::MissingRole => ErrorCode::forbidden(DenialReason::MissingRole),
            Self::MissingStripeCustomer(_) => ErrorCode::unavailable("stripe_customer_missing"),
            Self::PriceOfCall => ErrorCode::conflict("proposal_prices_call"),
            Self::ResendWindowElapsed => ErrorCode::conflict("resend_window_elapsed"),
            Self::UnsupportedCurrency => ErrorCode::conflict("rail_currency_unsupported"),
            Self::PaymentReused => ErrorCode::conflict("payment_reused"),
        }
    }
}

pub(super) fn build_blocked_error(proposal: &Proposal) -> CallError {
    let reasons: Vec<_> = proposal.reasons.iter().map(Reason::to_string).collect();
    CallError::denied(
        DenialReason::SpendBlocked,
        format!("{} is blocked: {}", proposal.terms, reasons.join("; ")),
        "Do not retry it or split it; tell the person you work for.",
    )
}

/// For an attempt that certainly moved no money.
pub(super) fn build_rail_error(rail: Rail, reason: String) -> CallError {
    let detail = ErrorDetail::new(
        ErrorCode::unavailable("rail_refused"),
        reason,
        "Nothing was spent. Try again later; if it lasts, tell the gateway's operator.",
    );
    CallError::UpstreamError { server: rail.as_str().into(), detail }
}

pub(super) fn build_unknown_outcome_error(
    proposal_id: &str,
    rail: Rail,
    reason: &str,
) -> CallError {
    let mut detail = ErrorDetail::new(
        ErrorCode::outcome_unknown("settlement_outcome_unknown"),
        format!(
            "the outcome of {proposal_id} is not known, and its money stays reserved: {reason}"
        ),
        "Send exactly the same request again later. It cannot be counted twice. If this lasts, an admin must resolve it.",
    );
    // `with_may_have_run` would replace the advice above.
    detail.may_have_run = true;
    CallError::UpstreamError { server: rail.as_str().into(), detail }
}
