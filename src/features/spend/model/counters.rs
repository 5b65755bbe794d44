//! The counters that money moves between.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Proposal;
use crate::config::{Caps, Renewal};
use crate::crypto::Sha256Digest;
use crate::money::{Cents, Currency};
use crate::store::{Row, Stored, Write};
use crate::time::Time;

/// Any amount can be added to it without overflow.
const UNBOUNDED: i64 = i64::MAX / 2;
/// IDNA encoding can make a host longer than Postgres allows in a key.
const MAX_HOST_BYTES: usize = 2_000;

/// One of a mandate's counters. Its id is `<mandate id>/<name>`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MandateCounter;

impl Stored for MandateCounter {
    const KIND: &'static str = "mandate.counter";
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Balance {
    pub(crate) remaining_cents: i64,
    reserved_cents: i64,
    settled_cents: i64,
}

/// The reserved and settled amount of the proposals that one principal made in one period.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CapUsage;

impl Stored for CapUsage {
    const KIND: &'static str = "spend.cap";
}

// The row's amount is the settled total. Ids sort by day, newest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DailyTotal {
    #[schemars(with = "String", extend("format" = "date"))]
    pub(crate) day: Date,
    pub(crate) agent: String,
    pub(crate) merchant: String,
    currency: Currency,
}

impl Stored for DailyTotal {
    const KIND: &'static str = "spend.total";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BalanceAccount {
    Remaining,
    Reserved,
    Settled,
}

impl MandateCounter {
    /// The three balance accounts and the revocation flag.
    pub(crate) const COUNT_PER_MANDATE: i64 = 4;

    /// The flag is a counter and not a row version, so that concurrent spending cannot starve a revocation.
    pub(super) fn mark_revoked(mandate_id: &str) -> Write {
        Write::add::<Self>(&format!("{mandate_id}/revoked"), 1, 1..=1)
    }

    /// The write conflicts if the mandate is revoked.
    pub(super) fn require_not_revoked(mandate_id: &str) -> Write {
        Write::add::<Self>(&format!("{mandate_id}/revoked"), 0, 0..=0)
    }
}

impl Balance {
    pub(crate) fn from_granted(granted_cents: Cents) -> Self {
        Self { remaining_cents: granted_cents.get(), reserved_cents: 0, settled_cents: 0 }
    }

    pub(crate) fn from_counters(mandate_id: &str, counters: &[Row<MandateCounter>]) -> Self {
        let get_cents = |account: BalanceAccount| {
            let id = account.format_id(mandate_id);
            counters.iter().find(|row| row.id == id).map_or(0, |row| row.amount)
        };
        Self {
            remaining_cents: get_cents(BalanceAccount::Remaining),
            reserved_cents: get_cents(BalanceAccount::Reserved),
            settled_cents: get_cents(BalanceAccount::Settled),
        }
    }
}

impl CapUsage {
    pub(crate) fn format_id(
        agent: &str,
        currency: Currency,
        period: Option<Renewal>,
        time: Time,
    ) -> String {
        match period {
            None => format!("life/{currency}/{agent}"),
            Some(Renewal::Month) => {
                format!("{}/{currency}/{agent}", time.to_utc_date().strftime("%Y-%m"))
            }
            Some(Renewal::Day) => format!("{}/{currency}/{agent}", time.to_utc_date()),
        }
    }

    /// Counts every kind of period, so that a change of `caps.per` loses no usage. With `caps`, the write
    /// for its period conflicts if it would exceed `total_cap_cents`.
    pub(super) fn add_cents(proposal: &Proposal, cents: i64, caps: Option<&Caps>) -> [Write; 3] {
        [None, Some(Renewal::Month), Some(Renewal::Day)].map(|period| {
            let max_cents = match caps {
                Some(caps) if caps.per == period => caps.total_cap_cents.get(),
                _ => UNBOUNDED,
            };
            let currency = proposal.terms.currency;
            let id = Self::format_id(&proposal.agent, currency, period, proposal.created_at);
            Write::add::<Self>(&id, cents, 0..=max_cents)
        })
    }
}

impl DailyTotal {
    pub(crate) fn format_id_prefix(day: Date) -> String {
        format!("{:07}", day.duration_until(Date::MAX).as_hours() / 24)
    }

    pub(super) fn add_proposal(proposal: &Proposal, settled_at: Time) -> Write {
        let Proposal { agent, terms, .. } = proposal;
        let day = settled_at.to_utc_date();
        let currency = terms.currency;
        let host = terms.merchant.url.host();
        let prefix = Self::format_id_prefix(day);
        let id = if host.len() > MAX_HOST_BYTES {
            format!("{prefix}/{currency}/{}/{agent}", Sha256Digest::hash_bytes(host))
        } else {
            format!("{prefix}/{currency}/{host}/{agent}")
        };
        let total = Self { day, agent: agent.clone(), merchant: host.to_owned(), currency };
        Write::add::<Self>(&id, terms.total_cents.get(), 0..=UNBOUNDED).with_value(&total)
    }
}

impl BalanceAccount {
    /// The account may be negative afterwards.
    pub(super) fn add_cents(self, mandate_id: &str, cents: i64) -> Write {
        Write::add::<MandateCounter>(&self.format_id(mandate_id), cents, -UNBOUNDED..=UNBOUNDED)
    }

    /// The write conflicts if the account has less than `cents`.
    pub(super) fn withdraw_cents(self, mandate_id: &str, cents: i64) -> Write {
        Write::add::<MandateCounter>(&self.format_id(mandate_id), -cents, 0..=UNBOUNDED)
    }

    fn format_id(self, mandate_id: &str) -> String {
        let name = match self {
            Self::Remaining => "remaining",
            Self::Reserved => "reserved",
            Self::Settled => "settled",
        };
        format!("{mandate_id}/{name}")
    }
}
