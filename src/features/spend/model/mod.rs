//! Mandates, and the proposals that spend them. These functions do no I/O; they return transactions.
//!
//! Money only moves between counters, each bounded in the commit that moves it. A mandate's remaining,
//! reserved and settled cents therefore sum to the granted amount under any concurrency.

mod counters;
mod index;
mod intent;
mod mandate;
mod proposal;
mod terms;
#[cfg(test)]
mod tests;
mod transition;
mod view;

pub(super) use counters::{Balance, CapUsage, DailyTotal, MandateCounter};
pub(super) use index::{
    ChargeAcknowledgement, DedupIndex, DedupKind, ExpiryIndex, PaymentUse, PrepaidRound,
    SettlingIndex,
};
pub(super) use intent::{Delivery, Intent, MeterEvent, Order, Payment, Rail, Settlement};
pub(super) use mandate::{ActiveMandate, Mandate, MandateView, Payee, prepare_revocation};
pub(crate) use proposal::Proposal;
pub(super) use proposal::Stage;
pub(super) use terms::{Funds, Merchant, ProposalKind, Reason, Terms};
pub(super) use transition::{prepare_delivery, prepare_settlement, prepare_transition};
pub(super) use view::Lane;
pub(crate) use view::{ProposalState, ProposalView};
