//! Mandates: granting, matching and revoking.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::counters::BalanceAccount;
use super::{Balance, MandateCounter, Terms};
use crate::config::PrincipalConfig;
use crate::crypto::Sha256Digest;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::money::{Cents, Currency, MerchantUrl};
use crate::store::{Row, Stored, Write};
use crate::time::Time;

const DEMO_AGENT: &str = "agt_payops";
const DEMO_GRANTED_CENTS: i64 = 20_000;

/// A user's authorization for an agent to spend.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Mandate {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) merchant_url: Payee,
    pub(crate) currency: Currency,
    pub(crate) granted_cents: Cents,
    pub(crate) valid_until: Time,
    pub(crate) created_at: Time,
    pub(crate) created_by: String,
    pub(crate) revoked_at: Option<Time>,
}

impl Stored for Mandate {
    const KIND: &'static str = "mandate";
}

/// A copy of a mandate that exists until it expires or is revoked. Ids sort by agent, then oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ActiveMandate(pub(crate) Mandate);

impl Stored for ActiveMandate {
    const KIND: &'static str = "mandate.live";
}

/// A merchant's URL or host, or `any`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) enum Payee {
    Any,
    Only(MerchantUrl),
}

/// A mandate with its state and balance.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct MandateView {
    #[serde(flatten)]
    mandate: Mandate,
    state: MandateState,
    #[serde(flatten)]
    balance: Balance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MandateState {
    Active,
    Expired,
    Revoked,
}

/// Returns an empty transaction if the mandate is already revoked.
pub(crate) fn prepare_revocation(row: &mut Row<Mandate>, now: Time) -> Transaction {
    if row.value.revoked_at.is_some() {
        return Transaction::default();
    }
    row.value.revoked_at = Some(now);
    let writes = [
        Write::replace(&row.id, row.version, &row.value),
        Write::delete_if_present::<ActiveMandate>(&row.value.format_active_id()),
        MandateCounter::mark_revoked(&row.id),
    ];
    Transaction::new(LedgerEntry::new(Event::MANDATE_REVOKED, &row.value), writes)
}

impl Mandate {
    pub(crate) const DEFAULT_VALIDITY: Duration = Duration::from_hours(365 * 24);

    /// Returns the sample mandate of demo mode, if its agent is among `principals`.
    pub(crate) fn build_demo<'a>(
        mut principals: impl Iterator<Item = &'a PrincipalConfig>,
        now: Time,
    ) -> Option<Self> {
        Some(Self {
            id: "man_stripe_monthly".to_owned(),
            agent: principals.find(|principal| principal.id == DEMO_AGENT)?.id.clone(),
            merchant_url: Payee::Only(MerchantUrl::stripe()),
            currency: Currency::USD,
            granted_cents: DEMO_GRANTED_CENTS.try_into().ok()?,
            valid_until: now.saturating_add(Self::DEFAULT_VALIDITY),
            created_at: now,
            created_by: "gateway".to_owned(),
            revoked_at: None,
        })
    }

    pub(crate) fn is_active(&self, now: Time) -> bool {
        self.get_state(now) == MandateState::Active
    }

    /// Checks the merchant, the currency and the validity, but not the balance.
    pub(crate) fn matches_terms(&self, terms: &Terms, now: Time) -> bool {
        let matches_merchant = match &self.merchant_url {
            Payee::Any => true,
            Payee::Only(merchant) => merchant.matches(&terms.merchant.url),
        };
        matches_merchant && self.currency == terms.currency && self.is_active(now)
    }

    pub(crate) fn prepare_grant(&self) -> Transaction {
        let ttl = self.valid_until.abs_diff(self.created_at);
        let writes = [
            Write::insert(&self.id, self),
            Write::insert(&self.format_active_id(), &ActiveMandate(self.clone())).with_ttl(ttl),
            BalanceAccount::Remaining.add_cents(&self.id, self.granted_cents.get()),
        ];
        Transaction::new(LedgerEntry::new(Event::MANDATE_GRANTED, self), writes)
    }

    pub(crate) fn into_view(self, balance: Balance, now: Time) -> MandateView {
        MandateView { state: self.get_state(now), mandate: self, balance }
    }

    fn get_state(&self, now: Time) -> MandateState {
        match self.revoked_at {
            Some(_) => MandateState::Revoked,
            None if self.valid_until <= now => MandateState::Expired,
            None => MandateState::Active,
        }
    }

    fn format_active_id(&self) -> String {
        let prefix = ActiveMandate::format_id_prefix(&self.agent);
        format!("{prefix}{:012x}{}", self.created_at.as_millis(), self.id)
    }
}

impl ActiveMandate {
    pub(crate) fn format_id_prefix(agent: &str) -> String {
        Sha256Digest::hash_bytes(agent).prefix::<16>().to_string()
    }
}

impl TryFrom<String> for Payee {
    type Error = <MerchantUrl as TryFrom<String>>::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == "any" { Ok(Self::Any) } else { text.try_into().map(Self::Only) }
    }
}

impl Serialize for Payee {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Any => serializer.serialize_str("any"),
            Self::Only(merchant) => merchant.serialize(serializer),
        }
    }
}
