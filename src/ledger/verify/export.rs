//! Verifies an export. Only public keys are needed.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::{LedgerVerifyError, Summary, VerificationBaseline, check_link};
use crate::crypto::{KeyId, PublicKey, Sha256Digest, TrustedKeys};
use crate::ledger::Receipt;
use crate::ledger::chain::{ChainId, GENESIS_HASH};
use crate::ledger::checkpoint::Checkpoint;
use crate::ledger::export::{Header, Trailer};
use crate::ledger::prune::ArchiveMarker;
use crate::ledger::record::Record;
use crate::ledger::statement::Statement;

const RECEIPT_SOURCE: &str = "a checkpoint";

#[derive(Debug)]
pub(super) struct ExportVerifier {
    trusted_keys: TrustedKeys,
    verified_key_ids: Vec<KeyId>,
    expected_trailer: Trailer,
    /// The last checkpoint's number and hash. If `None`, any checkpoint may come next.
    last_checkpoint: Option<(i64, Sha256Digest)>,
    /// The latest checkpointed record of each chain, until that record has been read.
    heads: BTreeMap<ChainId, Receipt>,
    last_record: Option<Receipt>,
    lacks_first_checkpoints: bool,
}

impl ExportVerifier {
    pub(super) fn from_header(
        line: &str,
        root_keys: &[PublicKey],
        lacks_first_checkpoints: bool,
    ) -> Result<Self, LedgerVerifyError> {
        let (header, signer) =
            Header::parse_signed(line).ok_or(LedgerVerifyError::InvalidSignature("header"))?;
        let trusted_keys = TrustedKeys::new(root_keys, &header.handovers);
        if !trusted_keys.is_current(&signer) {
            return Err(LedgerVerifyError::UntrustedSigner("header", signer));
        }
        let mut expected_trailer = Trailer::new(&header.org);
        expected_trailer.add_line_hash(Sha256Digest::hash_bytes(line));
        Ok(Self {
            trusted_keys,
            verified_key_ids: header.keys,
            expected_trailer,
            last_checkpoint: (!lacks_first_checkpoints).then_some((0, GENESIS_HASH)),
            heads: BTreeMap::new(),
            last_record: None,
            lacks_first_checkpoints,
        })
    }

    /// Returns `Break` after the trailer.
    pub(super) fn verify_line(
        &mut self,
        line: &str,
        baseline: &mut VerificationBaseline,
        summary: &mut Summary,
    ) -> Result<ControlFlow<()>, LedgerVerifyError> {
        let hash = if let Some(record) = Record::parse(line) {
            let receipt = self.verify_record(&record, summary)?;
            baseline.check_record(receipt)?;
            receipt.hash
        } else if Checkpoint::is_type_of(line) && self.last_record.is_none() {
            summary.checkpoints += 1;
            let (number, hash) = self.verify_checkpoint(line)?;
            baseline.check_checkpoint(number, hash);
            hash
        } else if ArchiveMarker::is_type_of(line) {
            baseline.check_archived(self.verify_archive_marker(line, summary)?)?;
            Sha256Digest::hash_bytes(line)
        } else if Trailer::is_type_of(line) {
            return self.verify_trailer(line).map(ControlFlow::Break);
        } else {
            return Err(LedgerVerifyError::UnexpectedLine);
        };
        self.expected_trailer.add_line_hash(hash);
        Ok(ControlFlow::Continue(()))
    }

    fn verify_checkpoint(&mut self, line: &str) -> Result<(i64, Sha256Digest), LedgerVerifyError> {
        let (checkpoint, signer) = Checkpoint::parse_signed(line)
            .ok_or(LedgerVerifyError::InvalidSignature("checkpoint"))?;
        if !self.trusted_keys.contains(&signer) {
            return Err(LedgerVerifyError::UntrustedSigner("checkpoint", signer));
        }
        if checkpoint.org != self.expected_trailer.org {
            return Err(LedgerVerifyError::WrongOrganisation);
        }
        if let Some((number, hash)) = self.last_checkpoint
            && (checkpoint.number, checkpoint.prev) != (number.saturating_add(1), hash)
        {
            return Err(LedgerVerifyError::BrokenCheckpoints(number.saturating_add(1)));
        }
        for head in checkpoint.heads {
            let latest = self.heads.entry(head.chain).or_insert(head);
            *latest = std::cmp::max_by_key(head, *latest, |head| head.seq);
        }
        Ok(*self.last_checkpoint.insert((checkpoint.number, Sha256Digest::hash_bytes(line))))
    }

    fn verify_record(
        &mut self,
        record: &Record<'_>,
        summary: &mut Summary,
    ) -> Result<Receipt, LedgerVerifyError> {
        let receipt = record.to_receipt();
        let last = self.get_previous_record(&record.org, record.chain)?;
        check_link(last, record)?;
        match self.heads.first_key_value() {
            Some((_, &head)) if head.chain < record.chain => {
                return Err(LedgerVerifyError::Missing(head, RECEIPT_SOURCE));
            }
            Some((_, &head)) if head == receipt => _ = self.heads.pop_first(),
            Some((_, head)) if (head.chain, head.seq) == (record.chain, record.seq) => {
                return Err(LedgerVerifyError::HashMismatch(receipt, RECEIPT_SOURCE));
            }
            Some((_, head)) if head.chain == record.chain => {}
            _ if self.verified_key_ids.contains(&record.key) => {}
            // A skipped checkpoint may cover this record of a retired secret.
            _ if self.lacks_first_checkpoints => summary.unconfirmed += 1,
            _ => return Err(LedgerVerifyError::Unconfirmed(receipt)),
        }
        summary.records += 1;
        summary.chains += u64::from(last.is_none());
        self.last_record = Some(receipt);
        Ok(receipt)
    }

    /// Returns the last pruned record, from which the chain continues.
    fn verify_archive_marker(
        &mut self,
        line: &str,
        summary: &mut Summary,
    ) -> Result<Receipt, LedgerVerifyError> {
        let (ArchiveMarker { org, through, .. }, signer) = ArchiveMarker::parse_signed(line)
            .ok_or(LedgerVerifyError::InvalidSignature("archive marker"))?;
        if !self.trusted_keys.contains(&signer) {
            return Err(LedgerVerifyError::UntrustedSigner("archive marker", signer));
        }
        let last = self.get_previous_record(&org, through.chain)?;
        let pruned_count = through.seq.saturating_sub(last.map_or(0, |last| last.seq));
        if pruned_count <= 0 {
            return Err(LedgerVerifyError::ChainOutOfOrder(through.chain));
        }
        summary.archived += pruned_count.unsigned_abs();
        summary.chains += u64::from(last.is_none());
        match self.heads.first_key_value() {
            Some((_, &head)) if head.chain < through.chain => {
                return Err(LedgerVerifyError::Missing(head, RECEIPT_SOURCE));
            }
            Some((_, &head)) if head.chain > through.chain || head.seq > through.seq => {}
            Some((_, &head)) if head.seq == through.seq && head != through => {
                return Err(LedgerVerifyError::HashMismatch(through, RECEIPT_SOURCE));
            }
            _ => _ = self.heads.pop_first(),
        }
        self.last_record = Some(through);
        Ok(through)
    }

    /// Checks that a line of `org` and `chain` may come next, and returns the record before it.
    fn get_previous_record(
        &self,
        org: &str,
        chain: ChainId,
    ) -> Result<Option<Receipt>, LedgerVerifyError> {
        if org != self.expected_trailer.org {
            return Err(LedgerVerifyError::WrongOrganisation);
        }
        if self.last_record.is_some_and(|last| last.chain > chain) {
            return Err(LedgerVerifyError::ChainOutOfOrder(chain));
        }
        Ok(self.last_record.filter(|last| last.chain == chain))
    }

    fn verify_trailer(&mut self, line: &str) -> Result<(), LedgerVerifyError> {
        let (trailer, signer) =
            Trailer::parse_signed(line).ok_or(LedgerVerifyError::InvalidSignature("trailer"))?;
        if !self.trusted_keys.is_current(&signer) {
            return Err(LedgerVerifyError::UntrustedSigner("trailer", signer));
        }
        if let Some((_, head)) = self.heads.pop_first() {
            return Err(LedgerVerifyError::Missing(head, RECEIPT_SOURCE));
        }
        let Trailer { org, count, digest, .. } = &self.expected_trailer;
        if (&trailer.org, trailer.count, trailer.digest) != (org, *count, *digest) {
            return Err(LedgerVerifyError::TrailerMismatch);
        }
        trailer.forged.map_or(Ok(()), |record| Err(LedgerVerifyError::Forged(record)))
    }
}
