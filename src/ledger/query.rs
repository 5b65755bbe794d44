//! Finds records, newest first, through the tag index.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::prune::{PrunedActor, RetainedSealRecord};
use super::record::Record;
use super::tags::{get_indexed_family, get_universal_tag};
use super::{Actor, Event, LedgerError, Receipt, TenantLedger};
use crate::crypto::{Purpose, Sha256Digest};
use crate::json;
use crate::store::{SegmentKey, StoreError, Tag};
use crate::time::Time;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1_000;
const MAX_PAGE_BYTES: usize = 1 << 20;
const READ_BYTES: i64 = 256 << 10;
/// Bounds the latency of a selective filter, which gets a short page with a cursor.
const MAX_READS: usize = 16;

// The doc comments of this type and its fields are published in the OpenAPI document.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecordFilter {
    pub(crate) actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
    /// If `true`, a `subject` of `None` matches only the records without a subject.
    #[serde(skip)]
    pub(crate) is_subject_exact: bool,
    /// An event, or a family such as `tool.*`.
    pub(crate) event: Option<String>,
    pub(crate) tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<String>,
    pub(crate) since: Option<Time>,
    /// Exclusive.
    pub(crate) until: Option<Time>,
    pub(crate) limit: Option<usize>,
    #[serde(skip_serializing)]
    pub(crate) cursor: Option<String>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecordPage {
    pub(crate) records: Vec<Box<RawValue>>,
    pub(crate) next_cursor: Option<String>,
}

/// A stored record whose HMAC is valid, or was made with a secret that has been retired.
#[derive(Debug)]
pub(crate) struct VerifiedRecord {
    pub(crate) receipt: Receipt,
    pub(crate) prev: Sha256Digest,
    pub(crate) actor: Actor,
    pub(crate) inputs: Box<RawValue>,
    pub(crate) line: Box<RawValue>,
}

impl TenantLedger {
    pub(crate) async fn find_records(
        &self,
        filter: &RecordFilter,
    ) -> Result<RecordPage, LedgerError> {
        let limit = filter.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
        let since_millis = filter.since.map_or(0, Time::as_millis);
        let tag = filter.select_tag();
        let mut cursor = filter.decode_cursor()?;
        let mut records = Vec::new();
        let mut page_bytes = 0;
        for _ in 0..MAX_READS {
            let segments =
                self.tenant.list_tagged_segments(tag, &cursor, since_millis, READ_BYTES).await?;
            if segments.is_empty() {
                return Ok(RecordPage { records, next_cursor: None });
            }
            for segment in segments {
                // A cursor may point into the middle of a segment.
                let is_resumed = segment.key.ts == cursor.ts && segment.key.chain == cursor.chain;
                for record in segment.lines.lines().rev().filter_map(Record::parse) {
                    if (is_resumed && record.seq >= cursor.seq) || !filter.matches(&record) {
                        continue;
                    }
                    if records.len() == limit || page_bytes >= MAX_PAGE_BYTES {
                        let key = SegmentKey { seq: record.seq.saturating_add(1), ..segment.key };
                        return Ok(RecordPage { records, next_cursor: Some(encode_cursor(&key)) });
                    }
                    page_bytes += record.line.len();
                    records.extend(RawValue::from_string(record.line.to_owned()));
                }
                cursor = segment.key;
            }
        }
        Ok(RecordPage { records, next_cursor: Some(encode_cursor(&cursor)) })
    }

    /// Returns the record that `receipt` identifies, if it is stored and unmodified.
    pub(crate) async fn find_verified_record(
        &self,
        receipt: Receipt,
    ) -> Result<Option<VerifiedRecord>, StoreError> {
        let segment = self.tenant.find_segment(&receipt.chain.to_string(), receipt.seq).await?;
        let Some(segment) = segment else { return Ok(None) };
        let records = segment.lines.lines().filter_map(Record::parse);
        Ok(records
            .filter(|record| record.to_receipt() == receipt)
            .find_map(|record| self.to_verified_record(&record)))
    }

    /// Returns the `evidence.sealed` record of `claim_id`, even if it has been pruned.
    pub(crate) async fn find_seal_record(
        &self,
        claim_id: &str,
    ) -> Result<Option<VerifiedRecord>, LedgerError> {
        let filter = RecordFilter {
            claim: Some(claim_id.to_owned()),
            event: Some(Event::EVIDENCE_SEALED.0.to_owned()),
            limit: Some(1),
            ..RecordFilter::default()
        };
        let page = self.find_records(&filter).await?;
        let line = match page.records.first() {
            Some(line) => Some(line.get().to_owned()),
            None => self.tenant.read::<RetainedSealRecord>(claim_id).await?.map(|row| row.value.0),
        };
        Ok(line.and_then(|line| self.to_verified_record(&Record::parse(&line)?)))
    }

    /// Whether any record, including a pruned one, has `actor_id` as its actor.
    pub(crate) async fn has_actor(&self, actor_id: &str) -> Result<bool, LedgerError> {
        let filter = RecordFilter {
            actor: Some(actor_id.to_owned()),
            limit: Some(1),
            ..RecordFilter::default()
        };
        Ok(!self.find_records(&filter).await?.records.is_empty()
            || self.tenant.read::<PrunedActor>(actor_id).await?.is_some())
    }

    /// Whether `record` has a valid HMAC and this organisation. `None` if its key is unknown.
    pub(super) fn verify_record(&self, record: &Record<'_>) -> Option<bool> {
        let is_authentic = record.verify_mac(self.keyring, Purpose::Ledger)?;
        Some(is_authentic && record.org == self.tenant.org)
    }

    fn to_verified_record(&self, record: &Record<'_>) -> Option<VerifiedRecord> {
        if self.verify_record(record) == Some(false) {
            return None;
        }
        Some(VerifiedRecord {
            receipt: record.to_receipt(),
            prev: record.prev,
            actor: Actor {
                id: (*record.actor).into(),
                subject: record.subject.as_deref().map(Into::into),
            },
            inputs: record.inputs.to_owned(),
            line: RawValue::from_string(record.line.to_owned()).ok()?,
        })
    }
}

impl RecordFilter {
    /// Returns the tag that is likely to be the most selective.
    fn select_tag(&self) -> Tag {
        let event = self.event.as_deref();
        if let Some(claim) = &self.claim {
            Tag::new("claim", claim)
        } else if let Some(event) = event
            && let Some(family) = get_indexed_family(event)
        {
            if event.ends_with(".*") {
                Tag::new("family", family)
            } else {
                Tag::new("event", event)
            }
        } else if let Some(subject) = &self.subject {
            Tag::new("subject", subject)
        } else if let Some(tool) = &self.tool {
            Tag::new("tool", tool)
        } else if let Some(actor) = &self.actor {
            Tag::new("actor", actor)
        } else if let Some(event) = event
            && !event.ends_with(".*")
        {
            Tag::new("event", event)
        } else {
            get_universal_tag()
        }
    }

    fn matches(&self, record: &Record<'_>) -> bool {
        let matches_event = |pattern: &str| {
            pattern == record.event
                || pattern.strip_suffix('*').is_some_and(|prefix| record.event.starts_with(prefix))
        };
        self.actor.as_ref().is_none_or(|actor| *actor == record.actor)
            && (self.subject == record.subject
                || (self.subject.is_none() && !self.is_subject_exact))
            && self.event.as_deref().is_none_or(matches_event)
            && self.tool.as_ref().is_none_or(|tool| record.has_input("tool", tool))
            && self.claim.as_ref().is_none_or(|claim| record.has_input("claim", claim))
    }

    /// Returns the exclusive upper bound of the page.
    fn decode_cursor(&self) -> Result<SegmentKey, LedgerError> {
        let Some(cursor) = &self.cursor else {
            let until_millis = self.until.map_or(i64::MAX, Time::as_millis);
            return Ok(SegmentKey { ts: until_millis, ..SegmentKey::default() });
        };
        let bytes =
            BASE64_URL_SAFE_NO_PAD.decode(cursor).map_err(|_| LedgerError::InvalidCursor)?;
        serde_json::from_slice(&bytes).map_err(|_| LedgerError::InvalidCursor)
    }
}

fn encode_cursor(key: &SegmentKey) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(key, 0))
}
