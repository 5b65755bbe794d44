//! A proposal as responses show it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Proposal, Reason, Settlement, Stage, Terms};
use crate::time::Time;

/// A proposed payment.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProposalView {
    id: String,
    agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(flatten)]
    terms: Terms,
    lane: Lane,
    chp_state: ChpState,
    state: ProposalState,
    mandate_id: Option<String>,
    reasons: Vec<Reason>,
    created_at: Time,
    expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    countersigned_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) settled: Option<Settlement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lane {
    Auto,
    Approval,
    Blocked,
}

/// The decision, in the terms of the Consensus Hardening Protocol.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum ChpState {
    Locked,
    Provisional,
    Rejected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProposalState {
    Blocked,
    Pending,
    Ready,
    Settling,
    Settled,
    Rejected,
    Cancelled,
    Expired,
    Released,
}

impl Proposal {
    pub(crate) fn to_view(&self, now: Time) -> ProposalView {
        self.clone().into_view(now)
    }

    pub(crate) fn into_view(self, now: Time) -> ProposalView {
        let lane = self.get_lane();
        let chp_state = match (&self.stage, lane) {
            (Stage::Rejected, _) | (_, Lane::Blocked) => ChpState::Rejected,
            (_, Lane::Approval) => ChpState::Provisional,
            (_, Lane::Auto) => ChpState::Locked,
        };
        ProposalView {
            state: self.get_state(now),
            id: self.id,
            agent: self.agent,
            subject: self.subject,
            terms: self.terms,
            lane,
            chp_state,
            mandate_id: self.mandate_id,
            reasons: self.reasons,
            created_at: self.created_at,
            expires_at: self.expires_at,
            lock_id: self.lock_id,
            countersigned_by: self.countersigned_by,
            settled: self.stage.as_settlement().cloned(),
        }
    }

    pub(crate) fn get_lane(&self) -> Lane {
        match self.stage {
            Stage::Blocked => Lane::Blocked,
            Stage::Rejected => Lane::Approval,
            _ if self.lock_id.is_some() && self.countersigned_by.is_none() => Lane::Approval,
            _ => Lane::Auto,
        }
    }

    /// Unlike `stage`, the state is `Expired` even before the expiry is stored.
    pub(crate) fn get_state(&self, now: Time) -> ProposalState {
        match self.stage {
            _ if self.is_due_to_expire(now) => ProposalState::Expired,
            Stage::Blocked => ProposalState::Blocked,
            Stage::Pending => ProposalState::Pending,
            Stage::Ready => ProposalState::Ready,
            Stage::Settling(_) => ProposalState::Settling,
            Stage::Settled(_) => ProposalState::Settled,
            Stage::Rejected => ProposalState::Rejected,
            Stage::Cancelled => ProposalState::Cancelled,
            Stage::Expired => ProposalState::Expired,
            Stage::Released => ProposalState::Released,
        }
    }
}

impl ProposalState {
    /// Returns the predicate of a sentence whose subject is "the proposal".
    pub(crate) fn as_description(self) -> &'static str {
        match self {
            Self::Blocked => "is blocked; see its `reasons`",
            Self::Pending => "still needs a countersignature",
            Self::Ready => "is already authorised, and not yet settled",
            Self::Settling => "has been sent to its rail, and the outcome is not known yet",
            Self::Settled => "is already settled",
            Self::Rejected => "was rejected",
            Self::Cancelled => "was cancelled",
            Self::Expired => "has expired; propose it again",
            Self::Released => "was not spent, and its money has been released",
        }
    }
}
