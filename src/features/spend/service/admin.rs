//! An admin's changes: granting and revoking mandates, and resolving unknown outcomes.

use futures_util::future::BoxFuture;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::SpendReader;
use crate::auth::Caller;
use crate::crypto;
use crate::error::{FieldError, RequestError};
use crate::features::identities::principal_exists;
use crate::features::spend::error::SpendError;
use crate::features::spend::model::{
    Balance, Mandate, MandateView, Payee, ProposalView, Settlement, Stage, prepare_revocation,
    prepare_transition,
};
use crate::ledger::{Event, Transaction};
use crate::money::{Cents, Currency};
use crate::runtime::{PreparedChange, ReadOnlyContext};
use crate::store::ReadOnlyStore;
use crate::text::truncate_name;
use crate::time::Time;

const MAX_REFERENCE_BYTES: usize = 256;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct MandateRequest {
    agent: String,
    merchant_url: Option<Payee>,
    remaining_cents: Cents,
    currency: Option<Currency>,
    valid_until: Option<Expiry>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResolveRequest {
    outcome: ResolvedOutcome,
    /// The rail's id of the settlement.
    reference: Option<String>,
    notes: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a date such as 2027-12-31, or a time such as 2027-12-31T00:00:00Z"
)]
enum Expiry {
    Instant(Time),
    /// The end of that day, in UTC.
    #[schemars(with = "String", extend("format" = "date"))]
    #[serde(deserialize_with = "deserialize_date_only")]
    Day(Date),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ResolvedOutcome {
    Settled,
    Released,
}

pub(crate) async fn prepare_grant(
    context: &ReadOnlyContext,
    admin: &Caller,
    request: MandateRequest,
) -> Result<PreparedChange<MandateView>, RequestError> {
    let settings = context.settings();
    let agent = request.agent;
    if !principal_exists(settings, context.get_store(admin.org())?, &agent).await? {
        return Err(SpendError::UnknownAgent(truncate_name(&agent).to_owned()).into());
    }
    let now = context.now();
    let valid_until = resolve_expiry(request.valid_until.as_ref(), now)?;
    let principal =
        settings.list_org_principals(admin.org()).find(|principal| principal.id == agent);
    let cap_currency = principal.map_or_default(|principal| principal.spend.currency);
    let mandate = Mandate {
        id: crypto::generate_time_ordered_id("man", now.as_millis())?,
        agent,
        merchant_url: request.merchant_url.unwrap_or(Payee::Any),
        currency: request.currency.unwrap_or(cap_currency),
        granted_cents: request.remaining_cents,
        valid_until,
        created_at: now,
        created_by: admin.format_name(),
        revoked_at: None,
    };
    let transaction = mandate.prepare_grant();
    let balance = Balance::from_granted(mandate.granted_cents);
    Ok(PreparedChange::new(transaction, mandate.into_view(balance, now)))
}

pub(crate) async fn prepare_revoke(
    reader: SpendReader,
    mandate_id: &str,
) -> Result<PreparedChange<MandateView>, RequestError> {
    let mut row = reader.read_mandate(mandate_id).await?;
    let transaction = prepare_revocation(&mut row, reader.now());
    Ok(PreparedChange::new(transaction, reader.load_mandate_view(row.value).await?))
}

pub(crate) async fn prepare_resolution(
    reader: SpendReader,
    proposal_id: &str,
    request: ResolveRequest,
) -> Result<PreparedChange<ProposalView>, RequestError> {
    let notes = FieldError::check_notes(request.notes)?;
    if let Some(reference) = &request.reference {
        FieldError::check_length("reference", reference, MAX_REFERENCE_BYTES)?;
    }
    let mut row = reader.wait_until_idle(proposal_id).await?.row;
    let now = reader.now();
    let Some(intent) = row.value.stage.as_intent() else {
        return Err(SpendError::WrongState(row.value.get_state(now)).into());
    };
    let rail = intent.order.rail();
    let (stage, event) = match request.outcome {
        ResolvedOutcome::Settled => {
            let reference = request.reference.unwrap_or_else(|| rail.format_reference(proposal_id));
            (Stage::Settled(Settlement::new(rail, reference, now)), Event::PROPOSAL_SETTLED)
        }
        ResolvedOutcome::Released => (Stage::Released, Event::PROPOSAL_RELEASED),
    };
    let transaction = prepare_transition(&mut row, stage, event, notes.as_deref(), now);
    Ok(PreparedChange::new(transaction, row.value.into_view(now)))
}

/// Grants demo mode's sample mandate, unless it exists.
pub(crate) fn seed_demo_mandate(
    context: &ReadOnlyContext,
    store: ReadOnlyStore,
) -> BoxFuture<'_, Result<Transaction, RequestError>> {
    let mandate =
        Mandate::build_demo(context.settings().list_org_principals(store.org), context.now());
    Box::pin(async move {
        if let Some(mandate) = mandate
            && store.read::<Mandate>(&mandate.id).await?.is_none()
        {
            return Ok(mandate.prepare_grant());
        }
        Ok(Transaction::default())
    })
}

fn resolve_expiry(expiry: Option<&Expiry>, now: Time) -> Result<Time, SpendError> {
    let valid_until = match expiry {
        None => now.saturating_add(Mandate::DEFAULT_VALIDITY),
        Some(Expiry::Instant(time)) => *time,
        Some(Expiry::Day(day)) => {
            let midnight =
                day.tomorrow().and_then(|next_day| Offset::UTC.to_timestamp(next_day.into()));
            Time(midnight.map_err(|_| SpendError::InvalidExpiry)?)
        }
    };
    if valid_until > now { Ok(valid_until) } else { Err(SpendError::InvalidExpiry) }
}

/// `Date`'s own parser would accept a time without an offset, and extend it to the whole day.
fn deserialize_date_only<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    Date::strptime("%F", String::deserialize(deserializer)?).map_err(de::Error::custom)
}
