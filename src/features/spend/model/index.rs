//! Secondary indexes of proposals, so that no request scans the history.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Proposal, Stage};
use crate::store::Stored;
use crate::time::Time;

/// How long after its acknowledgement an equal charge without an idempotency key is a duplicate.
const DUPLICATE_CHARGE_WINDOW: Duration = Duration::from_mins(10);

/// An open proposal. Ids sort by `expires_at`, earliest first.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExpiryIndex {
    #[serde(rename = "proposal")]
    pub(crate) proposal_id: String,
    pub(crate) expires_at: Time,
}

impl Stored for ExpiryIndex {
    const KIND: &'static str = "proposal.reserving";
}

/// Has the id of a proposal that was sent to its rail, and whose outcome is unknown.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SettlingIndex;

impl Stored for SettlingIndex {
    const KIND: &'static str = "proposal.unsettled";
}

/// The id of a request's latest proposal. The row's id is the request's fingerprint.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DedupIndex(pub(crate) String);

impl Stored for DedupIndex {
    const KIND: &'static str = "proposal.latest";
}

/// When a charge was first reported to its caller as settled. The row's id is the proposal's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChargeAcknowledgement(pub(crate) Time);

impl Stored for ChargeAcknowledgement {
    const KIND: &'static str = "proposal.shown";
}

/// The id of the only proposal that an x402 payment may settle. The row's id is the payment's fingerprint.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PaymentUse(pub(crate) String);

impl Stored for PaymentUse {
    const KIND: &'static str = "proposal.payment";
}

/// The id of the proposal that has paid for a call's next round trip. The row's id is the call's
/// fingerprint followed by the proposal's id.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PrepaidRound(pub(crate) String);

impl Stored for PrepaidRound {
    const KIND: &'static str = "proposal.prepaid";
}

/// A kind of request whose duplicates return the earlier proposal. The names are hashed into row ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DedupKind {
    Proposal,
    Call,
    Charge,
    KeyedCharge,
}

impl DedupKind {
    /// Whether an equal request refers to `earlier`. While `acknowledged_at` is `None`, an equal charge
    /// is a retry, however late `earlier` settled.
    pub(crate) fn is_duplicate_of(
        self,
        earlier: &Proposal,
        acknowledged_at: Option<Time>,
        now: Time,
    ) -> bool {
        let is_unexpired = now < earlier.expires_at;
        match &earlier.stage {
            Stage::Pending | Stage::Ready => is_unexpired,
            Stage::Rejected => self != Self::Proposal && is_unexpired,
            Stage::Settling(_) => matches!(self, Self::Charge | Self::KeyedCharge),
            Stage::Settled(_) => match self {
                Self::KeyedCharge => true,
                Self::Charge => {
                    acknowledged_at.is_none_or(|time| time.abs_diff(now) < DUPLICATE_CHARGE_WINDOW)
                }
                Self::Proposal | Self::Call => false,
            },
            Stage::Blocked | Stage::Cancelled | Stage::Expired | Stage::Released => false,
        }
    }
}
