//! Reads one organisation's mandates, proposals and counters.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::auth::Caller;
use crate::error::{NotFound, RequestError};
use crate::features::spend::error::SpendError;
use crate::features::spend::model::{
    ActiveMandate, Balance, CapUsage, ExpiryIndex, Mandate, MandateCounter, MandateView, Proposal,
};
use crate::runtime::{Poller, ReadOnlyContext};
use crate::store::{ReadOnlyStore, Row, StoreError};
use crate::time::{Clock, Time};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LEASE_WAIT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps live calls from queueing behind the reads of a long list.
const MAX_CONCURRENT_READS: usize = 16;
/// Small, since the rows after an agent's mandates are other agents'.
const FIRST_MANDATE_BATCH_SIZE: i64 = 4;
const MAX_MANDATE_BATCH_SIZE: i64 = 1_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpendReader {
    pub(crate) store: ReadOnlyStore,
    clock: Clock,
}

/// A proposal after waiting for the attempt that was in flight.
#[derive(Debug)]
pub(super) struct IdleProposal {
    pub(super) row: Row<Proposal>,
    pub(super) changed_during_wait: bool,
}

pub(crate) async fn read_proposal(
    store: ReadOnlyStore,
    id: &str,
) -> Result<Row<Proposal>, RequestError> {
    Ok(store.read(id).await?.ok_or(NotFound("proposal"))?)
}

impl SpendReader {
    /// Fails if the gateway runs log-only.
    pub(crate) fn new(context: &ReadOnlyContext, org: &str) -> Result<Self, StoreError> {
        Ok(Self { store: context.get_store(org)?, clock: context.clock() })
    }

    pub(crate) fn now(self) -> Time {
        self.clock.now()
    }

    pub(crate) async fn read_proposal(self, id: &str) -> Result<Row<Proposal>, RequestError> {
        read_proposal(self.store, id).await
    }

    /// Waits until no attempt to settle the proposal is in flight, for at most `LEASE_WAIT_TIMEOUT`.
    pub(super) async fn wait_until_idle(self, id: &str) -> Result<IdleProposal, RequestError> {
        let mut row = self.read_proposal(id).await?;
        let first_version = row.version;
        let poller = Poller::new(POLL_INTERVAL, LEASE_WAIT_TIMEOUT);
        while row.value.stage.as_intent().is_some_and(|intent| intent.is_in_flight(self.now()))
            && poller.wait().await
        {
            row = self.read_proposal(id).await?;
        }
        Ok(IdleProposal { changed_during_wait: row.version != first_version, row })
    }

    /// Returns up to `limit` proposals that have expired and still reserve their amounts.
    pub(super) async fn list_expired(self, limit: i64) -> Result<Vec<Row<Proposal>>, RequestError> {
        let mut index_rows = self.store.list::<ExpiryIndex>("", limit).await?;
        let now = self.now();
        index_rows.retain(|row| row.value.expires_at <= now);
        let mut proposals = Vec::with_capacity(index_rows.len());
        for chunk in index_rows.chunks(MAX_CONCURRENT_READS) {
            let reads: Vec<_> =
                chunk.iter().map(|row| self.read_proposal(&row.value.proposal_id)).collect();
            proposals.extend(try_join_all(reads).await?);
        }
        Ok(proposals)
    }

    pub(super) async fn read_mandate(self, id: &str) -> Result<Row<Mandate>, RequestError> {
        Ok(self.store.read(id).await?.ok_or(NotFound("mandate"))?)
    }

    pub(super) async fn has_active_mandate(
        self,
        proposal: &Proposal,
    ) -> Result<bool, RequestError> {
        let Some(mandate_id) = &proposal.mandate_id else { return Ok(false) };
        Ok(self.read_mandate(mandate_id).await?.value.is_active(self.now()))
    }

    pub(crate) async fn check_mandate(self, proposal: &Proposal) -> Result<(), RequestError> {
        if self.has_active_mandate(proposal).await? {
            return Ok(());
        }
        let mandate_id = proposal.mandate_id.as_deref().unwrap_or("none");
        Err(SpendError::MandateInactive(mandate_id.to_owned()).into())
    }

    /// Uses one query, so that the counters are consistent with each other.
    pub(super) async fn read_balance(self, mandate_id: &str) -> Result<Balance, StoreError> {
        let prefix = format!("{mandate_id}/");
        let counters = self.store.list(&prefix, MandateCounter::COUNT_PER_MANDATE).await?;
        Ok(Balance::from_counters(mandate_id, &counters))
    }

    pub(super) async fn load_mandate_view(
        self,
        mandate: Mandate,
    ) -> Result<MandateView, StoreError> {
        let balance = self.read_balance(&mandate.id).await?;
        Ok(mandate.into_view(balance, self.now()))
    }

    pub(crate) async fn load_mandate_views(
        self,
        mandates: Vec<Mandate>,
    ) -> Result<Vec<MandateView>, StoreError> {
        let reads: Vec<_> =
            mandates.into_iter().map(|mandate| self.load_mandate_view(mandate)).collect();
        try_join_all(reads).await
    }

    /// Oldest first.
    pub(crate) async fn list_active_mandates(
        self,
        agent: &str,
    ) -> Result<Vec<Mandate>, StoreError> {
        let prefix = ActiveMandate::format_id_prefix(agent);
        let mut mandates = Vec::new();
        let mut after_id = prefix.clone();
        let mut batch_size = FIRST_MANDATE_BATCH_SIZE;
        loop {
            let mut rows = self.store.list::<ActiveMandate>(&after_id, batch_size).await?;
            rows.retain(|row| row.id.starts_with(&prefix));
            let is_last_batch = i64::try_from(rows.len()) != Ok(batch_size);
            for row in rows {
                after_id = row.id;
                mandates.push(row.value.0);
            }
            if is_last_batch {
                return Ok(mandates);
            }
            batch_size = (batch_size * 4).min(MAX_MANDATE_BATCH_SIZE);
        }
    }

    /// Returns the cents used of `caller`'s cap in the current period, without those of `released`.
    pub(crate) async fn read_cap_usage(
        self,
        caller: &Caller,
        released: &[Proposal],
    ) -> Result<i64, StoreError> {
        let caps = &caller.config.spend;
        let id = CapUsage::format_id(&caller.principal.id, caps.currency, caps.per, self.now());
        let released_cents = sum_cents(released, |proposal| {
            let Proposal { agent, terms, created_at, .. } = proposal;
            CapUsage::format_id(agent, terms.currency, caps.per, *created_at) == id
        });
        let used_cents = self.store.read::<CapUsage>(&id).await?.map_or(0, |row| row.amount);
        Ok(used_cents - released_cents)
    }
}

pub(super) fn sum_cents(proposals: &[Proposal], is_counted: impl Fn(&Proposal) -> bool) -> i64 {
    let counted = proposals.iter().filter(|proposal| is_counted(proposal));
    counted.map(|proposal| proposal.terms.total_cents.get()).sum()
}
