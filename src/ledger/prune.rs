//! Deletes old records that an archive contains. On each chain a signed marker replaces them, so
//! that the rest still verifies and any other deletion is still detected.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::chain::ChainId;
use super::export::{Header, Trailer};
use super::record::Record;
use super::statement::Statement;
use super::{Actor, Event, LedgerEntry, LedgerError, Receipt, TenantLedger, Transaction};
use crate::crypto::Sha256Digest;
use crate::json::Object;
use crate::store::{StoreError, Stored, Write};
use crate::time::Time;

/// A summary of an export's records that are older than `before`. It does not verify its input, so
/// the caller must also pass each line to a `Verifier`.
#[derive(Debug)]
pub(crate) struct Archive {
    before: Time,
    pub(crate) org: Option<String>,
    digest: Option<Sha256Digest>,
    chains: BTreeMap<ChainId, PrunablePrefix>,
    /// Each seal record with the id of its claim.
    seals: Vec<(String, RetainedSealRecord)>,
    actors: BTreeSet<String>,
}

/// Replaces a chain's records up to and including `through`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ArchiveMarker {
    pub(super) org: String,
    pub(super) through: Receipt,
    /// The trailer digest of the export that contains the records.
    archive: Sha256Digest,
}

/// The line of a pruned `evidence.sealed` record, which its pack still cites. Keyed by claim id.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RetainedSealRecord(pub(super) String);

/// Reserves the id of an actor whose records were pruned. Keyed by that id.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PrunedActor;

#[derive(Debug, Default)]
struct PrunablePrefix {
    last_record: Option<Receipt>,
    /// Whether a record at or after `Archive::before` has been read.
    has_ended: bool,
}

/// Returns the number of chains that were shortened. It can be run again after an interruption.
pub(crate) async fn prune_archived(
    ledger: &'static TenantLedger,
    archive: Archive,
    actor: &Actor,
) -> Result<usize, LedgerError> {
    let digest = archive.digest.ok_or(LedgerError::NotAnArchive)?;
    let last_records: Vec<_> =
        archive.chains.into_values().filter_map(|prefix| prefix.last_record).collect();
    let seal_writes = archive.seals.iter().map(|(claim_id, seal)| Write::put(claim_id, seal));
    let actor_writes = archive.actors.iter().map(|id| Write::put(id, &PrunedActor));
    ledger.tenant.write_in_batches(seal_writes.chain(actor_writes)).await?;
    let inputs = serde_json::json!({
        "before": archive.before,
        "archive": digest,
        "chains": last_records.len(),
    });
    ledger
        .commit(actor, Transaction::from(LedgerEntry::new(Event::LEDGER_PRUNED, &inputs)))
        .await?;

    let mut shortened_count = 0;
    for through in last_records {
        shortened_count += usize::from(prune_chain(ledger, through, digest).await?);
    }
    ledger.tenant.delete_orphaned_tags(archive.before.as_millis()).await?;
    Ok(shortened_count)
}

impl Archive {
    pub(crate) fn new(before: Time) -> Self {
        Self {
            before,
            org: None,
            digest: None,
            chains: BTreeMap::new(),
            seals: Vec::new(),
            actors: BTreeSet::new(),
        }
    }

    pub(crate) fn add_line(&mut self, line: &str) {
        if let Some(record) = Record::parse(line) {
            self.add_record(&record);
            return;
        }
        if self.org.is_none() {
            self.org = Header::parse_signed(line).map(|(header, _)| header.org);
        }
        if self.digest.is_none() {
            self.digest = Trailer::parse_signed(line).map(|(trailer, _)| trailer.digest);
        }
    }

    fn add_record(&mut self, record: &Record<'_>) {
        // Timestamps can decrease if a clock was set back, but only a prefix can be pruned.
        let prefix = self.chains.entry(record.chain).or_default();
        prefix.has_ended |= !record.ts.parse().is_ok_and(|ts| Time(ts) < self.before);
        if prefix.has_ended {
            return;
        }
        prefix.last_record = Some(record.to_receipt());
        self.actors.insert(record.actor.to_string());
        if record.event == Event::EVIDENCE_SEALED.0
            && let Ok(inputs) = Object::parse(record.inputs.get())
            && let Some(claim_id) = inputs.get_str("claim")
        {
            self.seals.push((claim_id.into_owned(), RetainedSealRecord(record.line.to_owned())));
        }
    }
}

impl Statement for ArchiveMarker {
    const TYPE: &'static str = "archived";
}

impl Stored for RetainedSealRecord {
    const KIND: &'static str = "ledger.seal";
}

impl Stored for PrunedActor {
    const KIND: &'static str = "ledger.actor";
}

/// Replaces the records up to `through` with a marker. Returns whether it wrote a new marker.
async fn prune_chain(
    ledger: &TenantLedger,
    through: Receipt,
    archive_digest: Sha256Digest,
) -> Result<bool, StoreError> {
    let tenant = ledger.tenant;
    let Some(segment) = tenant.find_segment(&through.chain.to_string(), through.seq).await? else {
        return Ok(false);
    };
    // A segment's records share one timestamp, so `through` can only be its last line.
    let Some(last_line) = segment.lines.lines().next_back() else { return Ok(false) };
    let needs_marker = Record::parse(last_line).is_some_and(|last| last.to_receipt() == through);
    if needs_marker {
        let marker = ArchiveMarker { org: tenant.org.to_owned(), through, archive: archive_digest };
        let line = marker.sign(ledger.keyring.signing_key()) + "\n";
        tenant.overwrite_segment(&segment.key, &line).await?;
    } else if ArchiveMarker::parse_signed(last_line)
        .is_none_or(|(marker, _)| marker.through != through)
    {
        return Ok(false);
    }
    tenant.delete_segments_before(&segment.key).await?;
    Ok(needs_marker)
}
