//! Checkpoints: signed, hash-chained statements of the head of each chain.

use serde::{Deserialize, Serialize};

use super::chain::GENESIS_HASH;
use super::head::Head;
use super::statement::Statement;
use super::{Receipt, TenantLedger};
use crate::crypto::Sha256Digest;
use crate::log::FailureCounter;
use crate::store::{Commit, NewSegment, Row, StoreError, Write};
use crate::time::Time;

/// Sorts before every chain of records, so an export starts with the checkpoints.
pub(super) const CHECKPOINT_CHAIN: &str = "#checkpoints";
const MAX_HEADS: i64 = 2_000;

static CHECKPOINT_FAILURES: FailureCounter = FailureCounter::new("writing a checkpoint");

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) org: String,
    /// Starts at 1.
    #[serde(rename = "n")]
    pub(super) number: i64,
    ts: Time,
    pub(super) heads: Vec<Receipt>,
    pub(super) prev: Sha256Digest,
}

impl Statement for Checkpoint {
    const TYPE: &'static str = "checkpoint";
}

impl TenantLedger {
    /// Checkpoints every head that has advanced. Retries if another instance wrote one first.
    pub(crate) async fn checkpoint_heads(&self) -> Result<(), StoreError> {
        let mut cursor = String::new();
        loop {
            let last_checkpoint = self.tenant.find_segment(CHECKPOINT_CHAIN, i64::MAX).await?;
            let (last_number, last_hash) = match last_checkpoint {
                Some(segment) => {
                    (segment.key.seq, Sha256Digest::hash_bytes(segment.lines.trim_end()))
                }
                None => (0, GENESIS_HASH),
            };
            let mut rows = self.tenant.list::<Head>(&cursor, MAX_HEADS).await?;
            match self.write_checkpoint(&rows, last_number.saturating_add(1), last_hash).await {
                Err(StoreError::SegmentConflict) if last_number < i64::MAX => continue,
                result => result?,
            }
            let is_full_batch = i64::try_from(rows.len()) == Ok(MAX_HEADS);
            match rows.pop() {
                Some(last_row) if is_full_batch => cursor = last_row.id,
                _ => return Ok(()),
            }
        }
    }

    /// For work that must continue without a checkpoint, as on a full or read-only database.
    pub(super) async fn checkpoint_or_warn(&self) {
        CHECKPOINT_FAILURES.record_if_error(self.checkpoint_heads().await);
    }

    async fn write_checkpoint(
        &self,
        rows: &[Row<Head>],
        number: i64,
        prev: Sha256Digest,
    ) -> Result<(), StoreError> {
        let org = self.tenant.org;
        let mut heads = Vec::new();
        let mut writes = Vec::new();
        for row in rows {
            // A head with an unknown key is left to the instance that has that key.
            let Some(is_authentic) = row.value.verify_mac(self.keyring, org) else { continue };
            if is_authentic {
                heads.push(row.value.receipt);
            }
            // A head that has advanced concurrently remains for the next checkpoint.
            writes.push(Write::delete::<Head>(&row.id, row.version).into_optional());
        }
        if heads.is_empty() {
            return Ok(());
        }
        let now = self.clock.now();
        let checkpoint = Checkpoint { org: org.to_owned(), number, ts: now, heads, prev };
        let segment = NewSegment {
            chain: CHECKPOINT_CHAIN.to_owned(),
            seq: number,
            ts: now.as_millis(),
            lines: checkpoint.sign(self.keyring.signing_key()) + "\n",
            tags: Vec::new(),
        };
        self.tenant.commit(Commit { writes, segment: Some(segment), ..Commit::default() }).await?;
        Ok(())
    }
}
