//! The terms of a proposal, and the reasons for which it is held or blocked.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Caps;
use crate::money::{Cents, Currency, MerchantUrl};

// The field names and their order are hashed into row ids.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    pub(crate) kind: ProposalKind,
    pub(crate) merchant: Merchant,
    pub(crate) total_cents: Cents,
    pub(crate) currency: Currency,
    pub(crate) rationale: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProposalKind {
    #[default]
    Purchase,
    Renewal,
    Topup,
    /// The price that a rule sets for a tool call. Only that call can settle it.
    Call,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Merchant {
    name: Option<String>,
    #[schemars(with = "String")]
    pub(crate) url: MerchantUrl,
    #[serde(default = "Merchant::default_country")]
    country: String,
}

/// The stored amounts against which terms are checked.
#[derive(Debug)]
pub(crate) struct Funds {
    /// The mandate that matches the terms and has a sufficient balance.
    pub(crate) mandate_id: Option<String>,
    pub(crate) cap_used_cents: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProposalReason")]
pub(crate) enum Reason {
    MerchantNotAllowed,
    CurrencyNotAllowed,
    NoMandateMatch,
    OverSpendCap,
    OverMaxAmount,
    /// Requires a countersignature. Every other reason blocks the proposal.
    OverAutoCap,
}

impl Terms {
    /// Returns an empty list if the amount can be spent without a countersignature.
    pub(super) fn list_reasons(&self, caps: &Caps, funds: &Funds) -> Vec<Reason> {
        let total = self.total_cents;
        let is_cap_currency = self.currency == caps.currency;
        let is_merchant_allowed = caps.merchants.as_ref().is_none_or(|merchants| {
            merchants.iter().any(|merchant| merchant.matches(&self.merchant.url))
        });
        let mut reasons = Vec::new();
        if !is_merchant_allowed {
            reasons.push(Reason::MerchantNotAllowed);
        }
        if !is_cap_currency {
            reasons.push(Reason::CurrencyNotAllowed);
        }
        if funds.mandate_id.is_none() {
            reasons.push(Reason::NoMandateMatch);
        }
        if is_cap_currency && funds.cap_used_cents + total.get() > caps.total_cap_cents.get() {
            reasons.push(Reason::OverSpendCap);
        }
        if is_cap_currency && caps.max_cents.is_some_and(|max| total > max) {
            reasons.push(Reason::OverMaxAmount);
        }
        if reasons.is_empty() && total > caps.auto_cap_cents {
            reasons.push(Reason::OverAutoCap);
        }
        reasons
    }
}

/// Such as `12.00 USD at stripe.com`.
impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.total_cents.format_in(self.currency), self.merchant.url.host())
    }
}

impl Merchant {
    fn default_country() -> String {
        "US".to_owned()
    }
}

impl From<MerchantUrl> for Merchant {
    fn from(url: MerchantUrl) -> Self {
        Self { name: None, url, country: Self::default_country() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MerchantNotAllowed => {
                "merchant_not_allowed (it is not in your `spend.merchants`)"
            }
            Self::CurrencyNotAllowed => "currency_not_allowed (it is not your `spend.currency`)",
            Self::NoMandateMatch => {
                "no_mandate_match (no mandate for this merchant has enough left)"
            }
            Self::OverSpendCap => "over_spend_cap (it would exceed your `spend.totalCapCents`)",
            Self::OverMaxAmount => "over_max_amount (it is more than your `spend.maxCents`)",
            Self::OverAutoCap => "over_auto_cap (a person must countersign it)",
        })
    }
}
