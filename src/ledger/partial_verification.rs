//! Verifies as much of the stored ledger as fits in one request.

use schemars::JsonSchema;
use serde::Serialize;

use super::checkpoint::CHECKPOINT_CHAIN;
use super::verify::{LedgerVerifyError, Summary, TrustAnchor, VerificationBaseline, Verifier};
use super::{Exporter, LedgerError, TenantLedger};
use crate::store::{ReadOnlyStore, StoreError};

/// About 25,000 records. The CLI has no such limit.
const MAX_RECORD_PAGES: usize = 8;
/// Checkpoints are exported first and never pruned, so they have a separate budget for the latest.
const MAX_CHECKPOINTS: i64 = 10_000;
const MAX_CHECKPOINT_BYTES: i64 = 8 << 20;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct VerificationReport {
    /// Whether the whole ledger was read and is valid.
    ok: bool,
    /// Whether the whole ledger was read.
    complete: bool,
    #[serde(flatten)]
    summary: Summary,
    #[serde(rename = "flaw", skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Distinguishes an incomplete verification from a failed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'static str>,
}

pub(crate) async fn verify_partial(
    ledger: &TenantLedger,
) -> Result<VerificationReport, LedgerError> {
    ledger.checkpoint_or_warn().await;
    let skipped_count = count_skipped_checkpoints(ledger.tenant.as_read_only()).await?;
    let mut verifier =
        Verifier::new(TrustAnchor::Secret(ledger.keyring), VerificationBaseline::default());
    verifier.lacks_first_checkpoints = skipped_count > 0;

    let exporter = Exporter::new(ledger);
    let mut page = exporter.export_first_page(skipped_count).await?;
    let mut record_page_count = 0;
    loop {
        if let Err(error) = page.lines.lines().try_for_each(|line| verifier.verify_line(line)) {
            return Ok(VerificationReport::from_error(&error));
        }
        if let Some(receipt) = page.forged {
            return Ok(VerificationReport::from_error(&LedgerVerifyError::Forged(receipt)));
        }
        let Some(cursor) = page.next_cursor else {
            return Ok(match verifier.finish() {
                Err(error) => VerificationReport::from_error(&error),
                Ok(summary) if skipped_count > 0 => VerificationReport::from_incomplete(summary),
                Ok(summary) => VerificationReport::from_complete(summary),
            });
        };
        record_page_count += usize::from(verifier.summary.chains > 0);
        if record_page_count == MAX_RECORD_PAGES {
            return Ok(VerificationReport::from_incomplete(verifier.summary));
        }
        page = exporter.export_page(Some(&cursor)).await?;
    }
}

impl VerificationReport {
    fn from_complete(summary: Summary) -> Self {
        Self { ok: true, complete: true, summary, ..Self::default() }
    }

    fn from_incomplete(summary: Summary) -> Self {
        let message = "No flaw was found, but the ledger is too large to verify in one request. \
            Run `governed-mcp audit verify` on an export.";
        Self { summary, message: Some(message), ..Self::default() }
    }

    fn from_error(error: &LedgerVerifyError) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }
}

/// Counts the checkpoints that precede those that fit the budget.
async fn count_skipped_checkpoints(store: ReadOnlyStore) -> Result<i64, StoreError> {
    let first_seq = store
        .find_tail_start(CHECKPOINT_CHAIN, i64::MAX, MAX_CHECKPOINTS, MAX_CHECKPOINT_BYTES)
        .await?;
    let last_skipped_seq = first_seq.unwrap_or(0).saturating_sub(1);
    // Checkpoints that were deleted are not skipped: the verifier must report the gap.
    let last_skipped = store.find_segment(CHECKPOINT_CHAIN, last_skipped_seq).await?;
    Ok(last_skipped.map_or(0, |segment| segment.key.seq))
}
