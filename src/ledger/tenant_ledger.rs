//! One organisation's ledger in the store. Concurrent transactions are group-committed.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::chain::{Actor, Chain};
use super::head::Head;
use super::maintenance::{MaintenanceSchedule, run_maintenance};
use super::tags::TagSet;
use super::{LedgerError, Receipt, Transaction};
use crate::crypto::{Keyring, Purpose};
use crate::store::{Commit, NewSegment, StoreError, Tenant, Version, Write};
use crate::time::Clock;

/// Keeps a segment small enough for one page of an export.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// The approximate size of a record without its inputs.
const RECORD_OVERHEAD_BYTES: usize = 360;

#[derive(Debug)]
pub(crate) struct TenantLedger {
    pub(crate) tenant: Tenant,
    pub(crate) clock: Clock,
    pub(super) keyring: &'static Keyring,
    maintenance_schedule: MaintenanceSchedule,
    watched_kind: &'static str,
    queue: Mutex<CommitQueue>,
    /// The chains that have no commit in flight.
    idle_chains: Mutex<Vec<Chain>>,
    /// Bounds the concurrent conditional commits, and so the number of chains.
    conditional_permits: Semaphore,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Committed {
    /// Identifies the transaction's last record.
    pub(crate) receipt: Receipt,
    /// The version of the watched row at the time of the commit.
    pub(crate) watched_version: Version,
}

#[derive(Debug, Default)]
struct CommitQueue {
    pending: VecDeque<PendingTransaction>,
    committer_count: usize,
}

#[derive(Debug)]
struct PendingTransaction {
    actor: Actor,
    transaction: Transaction,
    result_sender: oneshot::Sender<Result<Committed, LedgerError>>,
}

impl TenantLedger {
    /// Every commit also reports the version of the row of kind `watched_kind`.
    pub(crate) fn new(
        tenant: Tenant,
        keyring: &'static Keyring,
        watched_kind: &'static str,
        clock: Clock,
    ) -> Self {
        Self {
            tenant,
            clock,
            keyring,
            maintenance_schedule: MaintenanceSchedule::new(),
            watched_kind,
            queue: Mutex::default(),
            idle_chains: Mutex::default(),
            conditional_permits: Semaphore::new(2 * tenant.get_commit_concurrency()),
        }
    }

    /// Returns once `transaction` is durable. The commit runs in a separate task, so a client's
    /// disconnect cannot cancel it.
    pub(crate) async fn commit(
        &'static self,
        actor: &Actor,
        transaction: Transaction,
    ) -> Result<Committed, LedgerError> {
        let has_writes = !transaction.writes.is_empty();
        let (result_sender, result_receiver) = oneshot::channel();
        self.submit(PendingTransaction { actor: actor.clone(), transaction, result_sender });
        let result = result_receiver.await.unwrap_or_else(|_| {
            Err(StoreError::Interrupted("the gateway is stopping".to_owned()).into())
        });
        match result {
            // Records alone change nothing that a caller could observe or repeat.
            Err(LedgerError::Store(error @ StoreError::Interrupted(_))) if has_writes => {
                Err(LedgerError::OutcomeUnknown(error))
            }
            result => result,
        }
    }

    fn submit(&'static self, pending: PendingTransaction) {
        // A failed precondition would fail a whole batch, so such a transaction commits alone.
        if pending.transaction.writes.iter().any(Write::is_conditional) {
            tokio::spawn(async {
                let _permit = self.conditional_permits.acquire().await;
                self.commit_batch(vec![pending]).await;
            });
            return;
        }
        let mut queue = self.queue.lock();
        // A queue that is not empty already has a committer that will drain it.
        let needs_committer = queue.pending.is_empty();
        queue.pending.push_back(pending);
        if needs_committer && queue.committer_count < self.tenant.get_commit_concurrency() {
            queue.committer_count += 1;
            tokio::spawn(self.drain_queue());
        }
    }

    async fn drain_queue(&'static self) {
        loop {
            // Lets the requests that are ready join this batch.
            tokio::task::yield_now().await;
            let Some(batch) = self.take_batch() else { return };
            self.commit_batch(batch).await;
        }
    }

    /// If the queue is empty, deregisters the calling committer and returns `None`.
    fn take_batch(&self) -> Option<Vec<PendingTransaction>> {
        let mut queue = self.queue.lock();
        if queue.pending.is_empty() {
            queue.committer_count -= 1;
            return None;
        }
        let mut batch_bytes = 0;
        let mut batch_size = 0;
        for pending in &queue.pending {
            if batch_bytes >= MAX_BATCH_BYTES {
                break;
            }
            batch_bytes += pending.estimate_bytes();
            batch_size += 1;
        }
        Some(queue.pending.drain(..batch_size).collect())
    }

    async fn commit_batch(&'static self, mut batch: Vec<PendingTransaction>) {
        if self.maintenance_schedule.claim_if_due(batch.len()) {
            tokio::spawn(run_maintenance(self));
        }
        // `send` fails only if the request was cancelled.
        match self.try_commit(&mut batch).await {
            Ok(results) => {
                for (pending, committed) in batch.into_iter().zip(results) {
                    _ = pending.result_sender.send(Ok(committed));
                }
            }
            Err(error) => {
                for pending in batch {
                    _ = pending.result_sender.send(Err(error.clone()));
                }
            }
        }
    }

    async fn try_commit(
        &self,
        batch: &mut [PendingTransaction],
    ) -> Result<Vec<Committed>, LedgerError> {
        let original_chain = self.idle_chains.lock().pop().map_or_else(Chain::new, Ok)?;
        let mut extended_chain = original_chain;
        let (commit, receipts) = self.build_commit(&mut extended_chain, batch);
        let result = self.tenant.commit(commit).await;
        match result {
            Ok(_) => self.idle_chains.lock().push(extended_chain),
            // The records may have been stored, so appending could fork the chain or leave a gap.
            Err(StoreError::Interrupted(_) | StoreError::SegmentConflict) => {}
            Err(_) => self.idle_chains.lock().push(original_chain),
        }
        let version = result?;
        Ok(receipts
            .into_iter()
            .map(|receipt| Committed { receipt, watched_version: version })
            .collect())
    }

    /// Returns the commit, and one receipt for each transaction of `batch`.
    fn build_commit(
        &self,
        chain: &mut Chain,
        batch: &mut [PendingTransaction],
    ) -> (Commit, Vec<Receipt>) {
        let mut writes: Vec<_> =
            batch.iter_mut().flat_map(|pending| pending.transaction.writes.drain(..)).collect();
        let key = self.keyring.get_current_mac_key(Purpose::Ledger);
        let now = self.clock.now();
        let first_seq = chain.head.seq + 1;
        let mut lines =
            Vec::with_capacity(batch.iter().map(PendingTransaction::estimate_bytes).sum());
        let mut tags = TagSet::default();
        let mut receipts = Vec::with_capacity(batch.len());
        for PendingTransaction { actor, transaction, .. } in &*batch {
            for entry in &transaction.entries {
                chain.append(key, self.tenant.org, actor, entry, now, &mut lines);
                tags.add_entry(actor, entry);
            }
            receipts.push(chain.head);
        }
        let mut segment = None;
        if let Ok(lines) = String::from_utf8(lines)
            && !lines.is_empty()
        {
            writes.push(Head::build_write(self.keyring, self.tenant.org, chain.head));
            segment = Some(NewSegment {
                chain: chain.head.chain.to_string(),
                seq: first_seq,
                ts: now.as_millis(),
                lines,
                tags: tags.into_tags(),
            });
        }
        (Commit { writes, segment, watch: self.watched_kind }, receipts)
    }
}

impl PendingTransaction {
    fn estimate_bytes(&self) -> usize {
        let entries = &self.transaction.entries;
        entries.iter().map(|entry| entry.inputs.get().len() + RECORD_OVERHEAD_BYTES).sum()
    }
}
