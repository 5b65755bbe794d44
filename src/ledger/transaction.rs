//! Ledger entries, and the writes that are committed with them.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Event;
use crate::json;
use crate::store::Write;

/// An event that has not been appended to a chain yet.
#[derive(Debug)]
pub(crate) struct LedgerEntry {
    pub(super) event: Event,
    pub(super) inputs: Box<RawValue>,
    /// The name and value of the member of `inputs` by which the record is indexed.
    pub(super) indexed_member: Option<(&'static str, Box<str>)>,
}

/// Row writes and the entries that record them, committed atomically.
#[derive(Debug, Default)]
pub(crate) struct Transaction {
    pub(crate) entries: Vec<LedgerEntry>,
    pub(crate) writes: Vec<Write>,
}

impl LedgerEntry {
    pub(crate) fn new(event: Event, inputs: &impl Serialize) -> Self {
        Self { event, inputs: json::to_raw(inputs), indexed_member: None }
    }

    /// Indexes the record by `tool`, which must equal the `tool` member of its inputs.
    pub(crate) fn with_tool(self, tool: &str) -> Self {
        Self { indexed_member: Some(("tool", tool.into())), ..self }
    }

    /// Indexes the record by `claim_id`, which must equal the `claim` member of its inputs.
    pub(crate) fn with_claim(self, claim_id: &str) -> Self {
        Self { indexed_member: Some(("claim", claim_id.into())), ..self }
    }
}

impl Transaction {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.writes.is_empty()
    }

    pub(crate) fn new(entry: LedgerEntry, writes: impl IntoIterator<Item = Write>) -> Self {
        Self { entries: vec![entry], writes: writes.into_iter().collect() }
    }

    /// For internal writes that need no ledger record.
    pub(crate) fn from_writes(writes: Vec<Write>) -> Self {
        Self { entries: Vec::new(), writes }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.writes.extend(other.writes);
    }
}

impl From<LedgerEntry> for Transaction {
    fn from(entry: LedgerEntry) -> Self {
        Self::new(entry, [])
    }
}
