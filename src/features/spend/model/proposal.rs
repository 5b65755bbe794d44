//! A proposal and its stages.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Funds, Intent, Reason, Settlement, Terms};
use crate::auth::Caller;
use crate::crypto::{self, RngError};
use crate::store::Stored;
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Proposal {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) subject: Option<String>,
    pub(crate) terms: Terms,
    pub(crate) mandate_id: Option<String>,
    pub(crate) reasons: Vec<Reason>,
    pub(crate) created_at: Time,
    pub(crate) expires_at: Time,
    /// The id of the approval request for its countersignature.
    pub(crate) lock_id: Option<String>,
    pub(crate) countersigned_by: Option<String>,
    pub(crate) stage: Stage,
    /// How often settling has begun. A new round begins only if the rail certainly moved no money.
    pub(crate) rounds: u32,
}

impl Stored for Proposal {
    const KIND: &'static str = "proposal";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    Blocked,
    /// Awaits a countersignature.
    Pending,
    Ready,
    Settling(Intent),
    Settled(Settlement),
    Rejected,
    Cancelled,
    Expired,
    Released,
}

impl Proposal {
    pub(crate) fn new(
        caller: &Caller,
        terms: Terms,
        funds: Funds,
        ttl: Duration,
        now: Time,
    ) -> Result<Self, RngError> {
        let reasons = terms.list_reasons(&caller.config.spend, &funds);
        let (stage, mandate_id) = match reasons[..] {
            [] => (Stage::Ready, funds.mandate_id),
            [Reason::OverAutoCap] => (Stage::Pending, funds.mandate_id),
            _ => (Stage::Blocked, None),
        };
        Ok(Self {
            id: crypto::generate_time_ordered_id("prp", now.as_millis())?,
            agent: caller.principal.id.to_string(),
            subject: caller.principal.subject.clone(),
            terms,
            mandate_id,
            reasons,
            created_at: now,
            expires_at: now.saturating_add(ttl),
            lock_id: None,
            countersigned_by: None,
            stage,
            rounds: 0,
        })
    }

    pub(crate) fn is_owned_by(&self, caller: &Caller) -> bool {
        caller.is_owner(&self.agent, self.subject.as_deref())
    }

    /// Whether it has expired but still reserves its amount.
    pub(crate) fn is_due_to_expire(&self, now: Time) -> bool {
        self.stage.is_open() && self.expires_at <= now
    }

    /// Whether releasing other reservations could unblock it.
    pub(crate) fn has_insufficient_funds(&self) -> bool {
        self.reasons
            .iter()
            .any(|reason| matches!(reason, Reason::NoMandateMatch | Reason::OverSpendCap))
    }
}

impl Stage {
    /// Whether the proposal can still be cancelled, and will expire.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self, Self::Pending | Self::Ready)
    }

    pub(crate) fn as_intent(&self) -> Option<&Intent> {
        match self {
            Self::Settling(intent) => Some(intent),
            _ => None,
        }
    }

    pub(crate) fn as_settlement(&self) -> Option<&Settlement> {
        match self {
            Self::Settled(settlement) => Some(settlement),
            _ => None,
        }
    }
}
