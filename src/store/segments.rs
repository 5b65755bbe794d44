//! Reads ledger segments. Each query scans one index and is bounded by a byte count.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Columns, ReadOnlyStore, StoreError};
use crate::crypto::{Hex, Sha256Digest};

const IN_ORDER: &str = "
    SELECT chain, seq, ts, (SELECT lines FROM gmcp.segments s WHERE s.org = $1 AND s.chain = b.chain AND s.seq = b.seq)
    FROM (
        SELECT chain, seq, ts, sum(size) OVER (ORDER BY chain, seq) - size AS bytes_before FROM (
            SELECT chain, seq, ts, size FROM gmcp.segments
            WHERE org = $1 AND (chain, seq) > ($2, $3) ORDER BY chain, seq LIMIT 2000) a) b
    WHERE bytes_before < $4 ORDER BY chain, seq";
const TAGGED: &str = "
    SELECT chain, seq, ts, coalesce(
        (SELECT lines FROM gmcp.segments s WHERE s.org = $1 AND s.chain = b.chain AND s.seq = b.seq), '')
    FROM (
        SELECT chain, seq, ts, sum(size) OVER (ORDER BY ts DESC, chain DESC, seq DESC) - size AS bytes_before FROM (
            SELECT chain, seq, ts, size FROM gmcp.tags
            WHERE org = $1 AND tag = $2 AND (ts, chain, seq) < ($3, $4, $5) AND ts >= $6
            ORDER BY ts DESC, chain DESC, seq DESC LIMIT 500) a) b
    WHERE bytes_before < $7 ORDER BY ts DESC, chain DESC, seq DESC";
const AT_OR_BEFORE: &str = "
    SELECT chain, seq, ts, lines FROM gmcp.segments
    WHERE org = $1 AND chain = $2 AND seq <= $3 ORDER BY seq DESC LIMIT 1";
const TAIL_START: &str = "
    SELECT '', seq, seq, '' FROM (
        SELECT seq, sum(size) OVER (ORDER BY seq DESC) - size AS bytes_after FROM (
            SELECT seq, size FROM gmcp.segments
            WHERE org = $1 AND chain = $2 AND seq < $3 ORDER BY seq DESC LIMIT $4) a) b
    WHERE bytes_after < $5 ORDER BY seq LIMIT 1";

/// An index key for the segments that contain a kind of record. It is a hash, so it can collide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag(pub(super) i64);

impl Tag {
    pub(crate) fn new(facet: &str, value: &str) -> Self {
        let hasher = Sha256::new_with_prefix(facet).chain_update(":").chain_update(value);
        let digest: Sha256Digest = Hex(hasher.finalize().into());
        Self(i64::from_be_bytes(digest.prefix().0))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SegmentKey {
    pub(crate) ts: i64,
    pub(crate) chain: String,
    pub(crate) seq: i64,
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) key: SegmentKey,
    pub(crate) lines: String,
}

impl ReadOnlyStore {
    /// Lists the segments that follow `after`, ordered by chain and `seq`.
    pub(crate) async fn list_segments_after(
        self,
        after: &SegmentKey,
        max_bytes: i64,
    ) -> Result<Vec<Segment>, StoreError> {
        let params = [(*after.chain).into(), after.seq.into(), max_bytes.into()];
        Ok(self.query(IN_ORDER, params).await?.into_iter().map(Segment::from).collect())
    }

    /// Lists the segments with `tag` from `before` back to `since_millis`, newest first.
    pub(crate) async fn list_tagged_segments(
        self,
        tag: Tag,
        before: &SegmentKey,
        since_millis: i64,
        max_bytes: i64,
    ) -> Result<Vec<Segment>, StoreError> {
        let SegmentKey { ts, ref chain, seq } = *before;
        let params = [
            tag.0.into(),
            ts.into(),
            (**chain).into(),
            seq.into(),
            since_millis.into(),
            max_bytes.into(),
        ];
        Ok(self.query(TAGGED, params).await?.into_iter().map(Segment::from).collect())
    }

    /// Finds the last segment of `chain` that starts at or before `seq`.
    pub(crate) async fn find_segment(
        self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<Segment>, StoreError> {
        Ok(self.query(AT_OR_BEFORE, [chain.into(), seq.into()]).await?.pop().map(Segment::from))
    }

    /// The `seq` at which the last `max_count` segments of `chain` before `end_seq` start, or as many
    /// of them as reach `max_bytes`. `None` if there is no segment before `end_seq`.
    pub(crate) async fn find_tail_start(
        self,
        chain: &str,
        end_seq: i64,
        max_count: i64,
        max_bytes: i64,
    ) -> Result<Option<i64>, StoreError> {
        let params = [chain.into(), end_seq.into(), max_count.into(), max_bytes.into()];
        Ok(self.query(TAIL_START, params).await?.pop().map(|(_, seq, ..)| seq))
    }
}

impl From<Columns> for Segment {
    fn from(columns: Columns) -> Self {
        let (chain, seq, ts, lines) = columns;
        Self { key: SegmentKey { ts, chain, seq }, lines }
    }
}
