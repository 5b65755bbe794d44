//! Commits that several operations share: expiry, release, and the result of an attempt to settle.

use super::SpendReader;
use crate::auth::Caller;
use crate::error::RequestError;
use crate::features::spend::model::{
    Delivery, Proposal, Stage, prepare_delivery, prepare_transition,
};
use crate::ledger::{Actor, Event, Transaction};
use crate::runtime::{RequestContext, RetryError, RetryableError, TenantState, retry_on_conflict};
use crate::store::{Row, StoreError};

const EXPIRY_BATCH_SIZE: i64 = 100;
/// The most reservations that one request releases. The next request continues.
pub(super) const MAX_EXPIRED_PER_REQUEST: u16 = 2_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpendWriter<'a> {
    pub(crate) reader: SpendReader,
    tenant: &'a TenantState,
    actor: &'a Actor,
}

#[derive(Debug)]
pub(crate) struct ExpiryReport {
    /// True also if a concurrent request released the reservations first.
    pub(super) found_expired: bool,
    pub(super) released_count: usize,
}

impl<'a> SpendWriter<'a> {
    /// Fails if the gateway runs log-only.
    pub(super) fn new(
        context: &'a RequestContext,
        org: &str,
        actor: &'a Actor,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            reader: SpendReader::new(context, org)?,
            tenant: context.get_tenant(org)?,
            actor,
        })
    }

    pub(crate) fn for_caller(
        context: &'a RequestContext,
        caller: &'a Caller,
    ) -> Result<Self, StoreError> {
        Self::new(context, caller.org(), &caller.actor)
    }

    pub(super) async fn commit(self, transaction: Transaction) -> Result<(), RequestError> {
        self.tenant.commit(self.actor, transaction).await?;
        Ok(())
    }

    pub(crate) async fn commit_ignoring_conflict(
        self,
        transaction: Transaction,
    ) -> Result<(), RequestError> {
        match self.commit(transaction).await {
            Err(error) if error.is_write_conflict() => Ok(()),
            result => result,
        }
    }

    /// Releases expired reservations. There is no timer: a request that needs the amounts calls this.
    pub(crate) async fn release_expired(self) -> Result<ExpiryReport, RequestError> {
        let mut released_count = 0;
        let mut query_count = 0;
        while released_count < usize::from(MAX_EXPIRED_PER_REQUEST) {
            let batch = retry_on_conflict(|| {
                // Usually nothing has expired, and one row shows that.
                let batch_size = if query_count == 0 { 1 } else { EXPIRY_BATCH_SIZE };
                query_count += 1;
                async move {
                    let rows = self.reader.list_expired(batch_size).await?;
                    if rows.is_empty() { Ok(0) } else { self.expire_proposals(rows).await }
                }
            });
            match batch.await? {
                0 => break,
                batch_count => released_count += batch_count,
            }
        }
        // A second query runs only if the first one returned a row.
        Ok(ExpiryReport { found_expired: query_count > 1, released_count })
    }

    /// Returns the number released. It is a write conflict if none of `rows` is still open.
    pub(super) async fn expire_proposals(
        self,
        rows: Vec<Row<Proposal>>,
    ) -> Result<usize, RequestError> {
        let now = self.reader.now();
        let mut transaction = Transaction::default();
        for mut row in rows.into_iter().filter(|row| row.value.stage.is_open()) {
            transaction.merge(prepare_transition(
                &mut row,
                Stage::Expired,
                Event::PROPOSAL_EXPIRED,
                None,
                now,
            ));
        }
        let released_count = transaction.entries.len();
        if released_count == 0 {
            return Err(RetryError::StaleRead.into());
        }
        let committed = self.tenant.commit(&Actor::new_gateway(), transaction).await;
        committed.map_err(|error| RequestError::from(error).into_unavailable())?;
        Ok(released_count)
    }

    /// Stores `delivery`, the result of the attempt that `sent` describes, and returns the current proposal.
    pub(crate) async fn record_delivery(
        self,
        sent: &Proposal,
        delivery: &Delivery,
        stage_if_refused: &Stage,
    ) -> Result<Proposal, RequestError> {
        retry_on_conflict(|| async move {
            let mut row = self.reader.read_proposal(&sent.id).await?;
            let now = self.reader.now();
            if let Some(transaction) =
                prepare_delivery(&mut row, sent, delivery, stage_if_refused, now)
            {
                self.commit(transaction).await?;
            }
            Ok(row.value)
        })
        .await
    }

    /// Releases a charge that was not sent. A countersigned one keeps its reservation for a retry.
    pub(crate) async fn release_unsent(self, id: &str) -> Result<(), RequestError> {
        let mut row = self.reader.read_proposal(id).await?;
        if !matches!(row.value.stage, Stage::Ready) || row.value.countersigned_by.is_some() {
            return Ok(());
        }
        let now = self.reader.now();
        let transaction =
            prepare_transition(&mut row, Stage::Released, Event::PROPOSAL_RELEASED, None, now);
        self.commit_ignoring_conflict(transaction).await
    }
}
