//! Receipts, checkpoints or an earlier export, all of which the verified file must contain.

use std::collections::{BTreeMap, BTreeSet};

use super::LedgerVerifyError;
use crate::crypto::Sha256Digest;
use crate::ledger::Receipt;
use crate::ledger::chain::ChainId;
use crate::ledger::checkpoint::Checkpoint;
use crate::ledger::export::{Header, Trailer};
use crate::ledger::prune::ArchiveMarker;
use crate::ledger::record::Record;
use crate::ledger::statement::Statement;

const RECEIPT_SOURCE: &str = "the file given with --against";

#[derive(Debug, Default)]
pub(crate) struct VerificationBaseline {
    records: BTreeMap<(ChainId, i64), Sha256Digest>,
    checkpoints: BTreeSet<(i64, Sha256Digest)>,
    /// A record that was added with two different hashes, which no file can satisfy.
    conflicting: Option<Receipt>,
}

impl VerificationBaseline {
    /// Adds a receipt or any line of an export. Returns `false` if `json` is neither.
    pub(crate) fn add_value(&mut self, json: &str) -> bool {
        if let Some(record) = Record::parse(json) {
            // A record's hash covers its predecessor, which therefore need not be retained.
            let previous_key = (record.chain, record.seq.saturating_sub(1));
            if self.records.get(&previous_key) == Some(&record.prev) {
                self.records.remove(&previous_key);
            }
            self.expect_record(record.to_receipt());
        } else if let Some((checkpoint, _)) = Checkpoint::parse_signed(json) {
            self.checkpoints.remove(&(checkpoint.number.saturating_sub(1), checkpoint.prev));
            self.checkpoints.insert((checkpoint.number, Sha256Digest::hash_bytes(json)));
        } else if let Some((marker, _)) = ArchiveMarker::parse_signed(json) {
            self.expect_record(marker.through);
        } else if let Ok(receipt) = serde_json::from_str(json) {
            self.expect_record(receipt);
        } else {
            return Header::is_type_of(json) || Trailer::is_type_of(json);
        }
        true
    }

    fn expect_record(&mut self, receipt: Receipt) {
        let Receipt { chain, seq, hash } = receipt;
        if self.records.insert((chain, seq), hash).is_some_and(|earlier| earlier != hash) {
            self.conflicting = Some(receipt);
        }
    }

    pub(super) fn check_record(&mut self, receipt: Receipt) -> Result<(), LedgerVerifyError> {
        match self.records.remove(&(receipt.chain, receipt.seq)) {
            Some(hash) if hash != receipt.hash => {
                Err(LedgerVerifyError::HashMismatch(receipt, RECEIPT_SOURCE))
            }
            _ => Ok(()),
        }
    }

    /// An expected record that precedes `through` can be checked only against the archive.
    pub(super) fn check_archived(&mut self, through: Receipt) -> Result<(), LedgerVerifyError> {
        self.check_record(through)?;
        match self.records.range((through.chain, 0)..(through.chain, through.seq)).next() {
            Some((&(chain, seq), &hash)) => {
                Err(LedgerVerifyError::Archived(Receipt { chain, seq, hash }))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_checkpoint(&mut self, number: i64, hash: Sha256Digest) {
        self.checkpoints.remove(&(number, hash));
    }

    pub(super) fn finish(mut self) -> Result<(), LedgerVerifyError> {
        if let Some(((chain, seq), hash)) = self.records.pop_first() {
            return Err(LedgerVerifyError::Missing(Receipt { chain, seq, hash }, RECEIPT_SOURCE));
        }
        if let Some(receipt) = self.conflicting {
            return Err(LedgerVerifyError::HashMismatch(receipt, RECEIPT_SOURCE));
        }
        self.checkpoints
            .pop_first()
            .map_or(Ok(()), |(number, _)| Err(LedgerVerifyError::BrokenCheckpoints(number)))
    }
}
