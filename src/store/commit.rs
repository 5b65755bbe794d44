//! The contents of one atomic commit.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;

use super::{Stored, Tag, Version, replace_nul};
use crate::json;

/// Row writes and the ledger segment that records them.
#[derive(Debug, Default)]
pub(crate) struct Commit {
    pub(crate) writes: Vec<Write>,
    pub(crate) segment: Option<NewSegment>,
    /// The kind of a row with an empty id, whose version the commit reports.
    pub(crate) watch: &'static str,
}

/// Consecutive lines of one chain. One row per commit, not per line, keeps the indexes small.
#[derive(Debug)]
pub(crate) struct NewSegment {
    pub(crate) chain: String,
    /// The sequence number of the first line.
    pub(crate) seq: i64,
    pub(crate) ts: i64,
    pub(crate) lines: String,
    pub(crate) tags: Vec<Tag>,
}

/// One change to one row. Its fields are the parameters of the statement that `op` names.
#[derive(Debug, Serialize)]
pub(crate) struct Write {
    /// The index in `Commit::writes` before sorting, which `StoreError::Conflict` reports.
    pub(super) position: usize,
    pub(super) op: Op,
    pub(super) kind: &'static str,
    pub(super) id: String,
    pub(super) value: String,
    /// In milliseconds, by the store's clock.
    pub(super) ttl: Option<i64>,
    pub(super) version: Option<i64>,
    pub(super) delta: i64,
    pub(super) min: i64,
    pub(super) max: i64,
    /// Whether the commit fails if this changes no row.
    pub(super) required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Op {
    Insert,
    Put,
    Replace,
    Delete,
    Add,
}

impl Commit {
    /// Sorts `writes` by key, so that all commits lock rows in the same order and cannot deadlock.
    pub(super) fn sort_writes(&mut self) {
        for (position, write) in self.writes.iter_mut().enumerate() {
            write.position = position;
        }
        self.writes.sort_by(|left, right| (left.kind, &left.id).cmp(&(right.kind, &right.id)));
    }
}

impl Write {
    /// Requires that no unexpired row has this `id`.
    pub(crate) fn insert<T: Stored>(id: &str, value: &T) -> Self {
        Self::new::<T>(Op::Insert, id).with_value(value)
    }

    pub(crate) fn put<T: Stored>(id: &str, value: &T) -> Self {
        Self::new::<T>(Op::Put, id).with_value(value).into_optional()
    }

    /// Requires that the row is still at `version`, which for [`Version::ABSENT`] means absent.
    pub(crate) fn replace<T: Stored>(id: &str, version: Version, value: &T) -> Self {
        let op = if version == Version::ABSENT { Op::Insert } else { Op::Replace };
        Self { version: Some(version.0), ..Self::new::<T>(op, id).with_value(value) }
    }

    /// Requires that the row is still at `version`.
    pub(crate) fn delete<T: Stored>(id: &str, version: Version) -> Self {
        Self { version: Some(version.0), ..Self::new::<T>(Op::Delete, id) }
    }

    /// Deletes a row that is never updated, and so is at version 1, if it exists.
    pub(crate) fn delete_if_present<T: Stored>(id: &str) -> Self {
        Self::delete::<T>(id, Version(1)).into_optional()
    }

    /// Requires that the row's amount, which starts at zero, ends within `bounds`.
    pub(crate) fn add<T: Stored>(id: &str, delta: i64, bounds: RangeInclusive<i64>) -> Self {
        let (min, max) = bounds.into_inner();
        Self { delta, min, max, ..Self::new::<T>(Op::Add, id) }
    }

    /// For an [`add`](Self::add), `value` is used only if the row is created.
    pub(crate) fn with_value(self, value: &impl Serialize) -> Self {
        Self { value: Box::<str>::from(json::to_raw(value)).into(), ..self }
    }

    /// A row without a TTL never expires.
    pub(crate) fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: i64::try_from(ttl.as_millis()).ok(), ..self }
    }

    /// Makes a failed precondition skip this write instead of failing the commit.
    pub(crate) fn into_optional(self) -> Self {
        Self { required: false, ..self }
    }

    pub(crate) fn is_conditional(&self) -> bool {
        self.required
    }

    fn new<T: Stored>(op: Op, id: &str) -> Self {
        Self {
            position: 0,
            op,
            kind: T::KIND,
            id: replace_nul(id),
            value: "null".to_owned(),
            ttl: None,
            version: None,
            delta: 0,
            min: 0,
            max: 0,
            required: true,
        }
    }
}
