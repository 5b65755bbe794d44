//! Exports the whole ledger as lines: a signed header, the checkpoints, each chain, and a signed
//! trailer. A signed cursor carries all state from one page to the next.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::chain::GENESIS_HASH;
use super::checkpoint::CHECKPOINT_CHAIN;
use super::record::Record;
use super::statement::Statement;
use super::{LedgerError, Receipt, TenantLedger};
use crate::crypto::{KeyId, KeyRotationProof, Purpose, Sha256Digest};
use crate::json;
use crate::store::SegmentKey;
use crate::time::Time;

/// A page can exceed this by one segment and still fit a function's response limit.
const PAGE_BYTES: i64 = 2 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exporter<'a> {
    ledger: &'a TenantLedger,
}

#[derive(Debug)]
pub(crate) struct ExportPage {
    pub(crate) lines: String,
    pub(crate) next_cursor: Option<String>,
    /// The first forged record of this page or an earlier one.
    pub(super) forged: Option<Receipt>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) org: String,
    ts: Time,
    /// The secrets whose HMACs the exporter verified. Any other record needs a checkpoint.
    pub(super) keys: Vec<KeyId>,
    pub(super) handovers: Vec<KeyRotationProof>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Trailer {
    pub(super) org: String,
    /// The number of lines before the trailer.
    pub(super) count: u64,
    pub(super) digest: Sha256Digest,
    /// The first record with an invalid HMAC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) forged: Option<Receipt>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ExportCursor {
    after: SegmentKey,
    trailer: Trailer,
}

impl<'a> Exporter<'a> {
    pub(crate) fn new(ledger: &'a TenantLedger) -> Self {
        Self { ledger }
    }

    /// Without a `cursor`, writes a checkpoint and returns the first page.
    pub(crate) async fn export_page(self, cursor: Option<&str>) -> Result<ExportPage, LedgerError> {
        let Some(cursor) = cursor else {
            self.ledger.checkpoint_or_warn().await;
            return self.export_first_page(0).await;
        };
        let cursor = self.decode_cursor(cursor).ok_or(LedgerError::InvalidCursor)?;
        self.fill_page(String::new(), cursor).await
    }

    /// Starts an export that omits the first `skipped_checkpoints` checkpoints.
    pub(super) async fn export_first_page(
        self,
        skipped_checkpoints: i64,
    ) -> Result<ExportPage, LedgerError> {
        let ledger = self.ledger;
        let header = Header {
            org: ledger.tenant.org.to_owned(),
            ts: ledger.clock.now(),
            keys: ledger.keyring.list_key_ids(),
            handovers: ledger.list_handovers().await?,
        };
        let header_line = header.sign(ledger.keyring.signing_key());
        let mut trailer = Trailer::new(ledger.tenant.org);
        trailer.add_line_hash(Sha256Digest::hash_bytes(&header_line));
        let after = if skipped_checkpoints > 0 {
            SegmentKey { ts: 0, chain: CHECKPOINT_CHAIN.to_owned(), seq: skipped_checkpoints }
        } else {
            SegmentKey::default()
        };
        self.fill_page(header_line + "\n", ExportCursor { after, trailer }).await
    }

    async fn fill_page(
        self,
        mut lines: String,
        mut cursor: ExportCursor,
    ) -> Result<ExportPage, LedgerError> {
        let ledger = self.ledger;
        // Reads until the page is full, so that a small ledger is one page.
        while let Ok(free_bytes @ 1..) = i64::try_from(lines.len()).map(|used| PAGE_BYTES - used) {
            let segments = ledger.tenant.list_segments_after(&cursor.after, free_bytes).await?;
            if segments.is_empty() {
                lines.extend([&cursor.trailer.sign(ledger.keyring.signing_key()), "\n"]);
                return Ok(ExportPage { lines, next_cursor: None, forged: cursor.trailer.forged });
            }
            for segment in segments {
                let is_checkpoint_chain = segment.key.chain == CHECKPOINT_CHAIN;
                for line in segment.lines.lines() {
                    self.verify_line(line, is_checkpoint_chain, &mut cursor.trailer);
                    lines.extend([line, "\n"]);
                }
                cursor.after = segment.key;
            }
        }
        let next_cursor = Some(self.encode_cursor(&cursor));
        Ok(ExportPage { lines, next_cursor, forged: cursor.trailer.forged })
    }

    /// Adds `line` to `trailer`. A forged record is still exported, as evidence.
    fn verify_line(self, line: &str, is_checkpoint_chain: bool, trailer: &mut Trailer) {
        trailer.add_line_hash(Sha256Digest::hash_bytes(line));
        if trailer.forged.is_none()
            && let Some(record) = Record::parse(line)
            && (is_checkpoint_chain || self.ledger.verify_record(&record) == Some(false))
        {
            trailer.forged = Some(record.to_receipt());
        }
    }

    fn encode_cursor(self, cursor: &ExportCursor) -> String {
        let binding = self.build_cursor_binding();
        self.ledger.keyring.issue_token(Purpose::Cursor, binding.get(), &json::to_vec(cursor, 0))
    }

    fn decode_cursor(self, token: &str) -> Option<ExportCursor> {
        let binding = self.build_cursor_binding();
        let body = self.ledger.keyring.verify_token(Purpose::Cursor, binding.get(), token)?;
        serde_json::from_slice(&body).ok()
    }

    fn build_cursor_binding(self) -> Box<RawValue> {
        json::to_raw(&(self.ledger.tenant.org, self.ledger.keyring.list_key_ids()))
    }
}

impl Trailer {
    pub(super) fn new(org: &str) -> Self {
        Self { org: org.to_owned(), count: 0, digest: GENESIS_HASH, forged: None }
    }

    pub(super) fn add_line_hash(&mut self, hash: Sha256Digest) {
        self.count += 1;
        self.digest = Sha256Digest::hash_bytes([self.digest.0, hash.0].as_flattened());
    }
}

impl Statement for Header {
    const TYPE: &'static str = "export";
}

impl Statement for Trailer {
    const TYPE: &'static str = "trailer";
}
