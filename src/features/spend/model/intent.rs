//! Settling: the intent that is stored before anything is sent, and the result that is stored afterwards.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Network;
use crate::time::Time;

/// How long other requests wait for an attempt's outcome. A rail deduplicates an order whichever instance sends
/// it, so the lease only saves requests.
const LEASE_DURATION: Duration = Duration::from_secs(5);
/// Stripe deduplicates an identifier for only 24 hours.
const RESEND_WINDOW: Duration = Duration::from_hours(23);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Intent {
    pub(crate) order: Order,
    began_at: Time,
    #[serde(rename = "attempts")]
    pub(crate) attempt_count: u32,
    #[serde(rename = "busyUntil")]
    lease_expires_at: Option<Time>,
}

/// The complete request to a rail, so that every attempt sends the same bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Stripe(MeterEvent),
    X402(Payment),
    /// A tool call, which is never resent.
    Upstream,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MeterEvent {
    pub(crate) identifier: String,
    pub(crate) idempotency_key: String,
    pub(crate) form: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Payment {
    /// Equal for any two payments that could move the same money.
    pub(crate) fingerprint: String,
    /// The body of the request to the facilitator.
    pub(crate) body: String,
    pub(crate) network: Network,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rail {
    #[default]
    Stripe,
    X402,
    Upstream,
}

/// The result of one attempt. A failure carries its reason.
#[derive(Debug)]
pub(crate) enum Delivery {
    Confirmed(Settlement),
    /// This attempt certainly moved no money.
    Refused(String),
    Unknown(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Settlement {
    pub(crate) rail: Rail,
    pub(crate) reference: String,
    pub(crate) at: Time,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) simulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) network: Option<Network>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) payer: Option<String>,
}

impl Intent {
    pub(crate) fn new(order: Order, now: Time) -> Self {
        let lease_expires_at = Some(now.saturating_add(LEASE_DURATION));
        Self { order, began_at: now, attempt_count: 1, lease_expires_at }
    }

    pub(crate) fn is_in_flight(&self, now: Time) -> bool {
        self.lease_expires_at.is_some_and(|expiry| now < expiry)
    }

    /// Returns `None` if the rail could count another attempt twice.
    pub(crate) fn to_next_attempt(&self, now: Time) -> Option<Self> {
        if matches!(self.order, Order::Upstream)
            || self.began_at.saturating_add(RESEND_WINDOW) <= now
        {
            return None;
        }
        Some(Self {
            attempt_count: self.attempt_count.saturating_add(1),
            lease_expires_at: Some(now.saturating_add(LEASE_DURATION)),
            ..self.clone()
        })
    }

    pub(super) fn without_lease(&self) -> Self {
        Self { lease_expires_at: None, ..self.clone() }
    }
}

impl Order {
    pub(crate) fn rail(&self) -> Rail {
        match self {
            Self::Stripe(_) => Rail::Stripe,
            Self::X402(_) => Rail::X402,
            Self::Upstream => Rail::Upstream,
        }
    }
}

impl Rail {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Stripe => "stripe",
            Self::X402 => "x402",
            Self::Upstream => "upstream",
        }
    }

    /// Returns the `reference` of a settlement for which the rail provides none.
    pub(crate) fn format_reference(self, proposal_id: &str) -> String {
        match self {
            Self::Stripe => format!("evt_meter_{proposal_id}"),
            Self::X402 => format!("x402_payreq_{proposal_id}"),
            Self::Upstream => format!("call_{proposal_id}"),
        }
    }
}

impl Settlement {
    pub(crate) fn new(rail: Rail, reference: String, now: Time) -> Self {
        Self { rail, reference, at: now, simulated: false, network: None, payer: None }
    }
}
