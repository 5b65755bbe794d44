//! Completes what requests left incomplete: expired reservations and unknown outcomes.

use std::time::Duration;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;

use super::{SettleOptions, SettleOutcome, SettlementService, SpendWriter};
use crate::auth::{AuthenticationError, Caller};
use crate::config::Role;
use crate::crypto::Sha256Digest;
use crate::error::RequestError;
use crate::features::spend::error::SpendError;
use crate::features::spend::model::SettlingIndex;
use crate::ledger::Actor;
use crate::runtime::{AuthorizationService, RequestContext};

/// Stripe accepts one event at a time for each customer, and would refuse more.
const MAX_CONCURRENCY: usize = 4;
/// No attempt begins after this. The remaining proposals are reported as unknown, for the next run.
const TIME_BUDGET: Duration = Duration::from_secs(10);

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct ReconcileReport {
    /// The number of expired reservations that were released.
    expired: usize,
    /// The ids of the proposals that are now settled.
    settled: Vec<String>,
    /// The ids of the proposals whose outcome is still unknown.
    unknown: Vec<String>,
}

/// Whether `caller` may cancel and reconcile other principals' proposals.
pub(crate) fn can_manage_proposals(caller: &Caller) -> bool {
    caller.has_role(Role::Approver) || caller.has_role(Role::Admin)
}

pub(crate) async fn reconcile_caller_org(
    context: &RequestContext,
    caller: &Caller,
) -> Result<ReconcileReport, RequestError> {
    if !can_manage_proposals(caller) {
        return Err(SpendError::MissingRole.into());
    }
    let writer = SpendWriter::for_caller(context, caller)?;
    let mut report = ReconcileReport::default();
    reconcile_org(context, writer, Instant::now() + TIME_BUDGET, &mut report).await?;
    Ok(report)
}

/// For a scheduler, whose `bearer_token` must be `CRON_SECRET`.
pub(crate) async fn reconcile_all(
    context: &RequestContext,
    bearer_token: Option<&[u8]>,
) -> Result<ReconcileReport, RequestError> {
    let token = bearer_token.ok_or(AuthenticationError::Missing)?;
    if context.runtime().cron_key != Some(Sha256Digest::hash_bytes(token)) {
        return Err(AuthenticationError::Invalid.into());
    }
    let actor = Actor::new_gateway();
    let deadline = Instant::now() + TIME_BUDGET;
    let mut report = ReconcileReport::default();
    for org in context.settings().list_orgs() {
        reconcile_org(context, SpendWriter::new(context, org, &actor)?, deadline, &mut report)
            .await?;
    }
    Ok(report)
}

async fn reconcile_org(
    context: &RequestContext,
    writer: SpendWriter<'_>,
    deadline: Instant,
    report: &mut ReconcileReport,
) -> Result<(), RequestError> {
    let store = writer.reader.store;
    // Refreshes the cached suspensions, which each attempt checks.
    AuthorizationService::new(context, store.org)?.load_state().await?;
    report.expired += writer.release_expired().await?.released_count;

    let service = SettlementService::new(context, writer);
    let mut rows = store.list_all::<SettlingIndex>().await?;
    // Oldest first, since their resend windows end first.
    rows.reverse();
    for batch in rows.chunks(MAX_CONCURRENCY) {
        let attempts: Vec<_> =
            batch.iter().map(|row| resend_order(&service, &row.id, deadline)).collect();
        for (row, is_settled) in batch.iter().zip(join_all(attempts).await) {
            let ids = if is_settled { &mut report.settled } else { &mut report.unknown };
            ids.push(row.id.clone());
        }
    }
    Ok(())
}

/// Returns whether the proposal is settled.
async fn resend_order(
    service: &SettlementService<'_>,
    proposal_id: &str,
    deadline: Instant,
) -> bool {
    if Instant::now() >= deadline {
        return false;
    }
    let outcome = service.settle_proposal(proposal_id, SettleOptions::RESEND_ONLY).await;
    matches!(outcome, Ok(SettleOutcome::Settled(_)))
}
