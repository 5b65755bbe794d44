//! Deletes the oldest ledger segments in bounded batches. Each batch resumes at the key where the
//! previous one ended, so the total work is linear and no statement holds a lock for long.

use tokio::time::{Instant, sleep};

use super::{Commit, Param, SegmentKey, Store, StoreError, Tenant, Write};

const BATCH_ROWS: u16 = 1_000;
const BATCH_BYTES: i64 = 2 << 20;

const OVERWRITE_SEGMENT: &str =
    "UPDATE gmcp.segments SET lines = $4, size = $5 WHERE org = $1 AND chain = $2 AND seq = $3";
const DELETE_SEGMENTS: &str =
    "DELETE FROM gmcp.segments WHERE org = $1 AND chain = $2 AND seq >= $3 AND seq < $4";
// Without the alias, Postgres would order by the text.
const LAST_TAG_OF_BATCH: &str = "
    SELECT chain, seq, ts, CAST(tag AS text) AS tag_text FROM gmcp.tags
    WHERE org = $1 AND (tag, ts, chain, seq) > ($2, $3, $4, $5)
    ORDER BY tag, ts, chain, seq LIMIT 1 OFFSET $6 - 1";
// Postgres may plan NOT EXISTS as a scan of all segments. A scalar subquery is an index lookup.
const DELETE_ORPHANED_TAGS: &str = "
    DELETE FROM gmcp.tags WHERE (org, tag, ts, chain, seq) IN (
        SELECT org, tag, ts, chain, seq FROM (
            SELECT org, tag, ts, chain, seq FROM gmcp.tags
            WHERE org = $1 AND (tag, ts, chain, seq) > ($2, $3, $4, $5)
            ORDER BY tag, ts, chain, seq LIMIT $6) t
        WHERE ts < $7 AND (
            SELECT 1 FROM gmcp.segments s WHERE s.org = $1 AND s.chain = t.chain AND s.seq = t.seq) IS NULL)";

impl Tenant {
    /// Applies unconditional `writes` in several commits.
    pub(crate) async fn write_in_batches(
        self,
        writes: impl IntoIterator<Item = Write>,
    ) -> Result<(), StoreError> {
        let mut remaining = writes.into_iter().peekable();
        while remaining.peek().is_some() {
            let writes = remaining.by_ref().take(BATCH_ROWS.into()).collect();
            self.throttle_write(self.commit(Commit { writes, ..Commit::default() })).await?;
        }
        Ok(())
    }

    pub(crate) async fn overwrite_segment(
        self,
        key: &SegmentKey,
        lines: &str,
    ) -> Result<(), StoreError> {
        let size = i64::try_from(lines.len()).unwrap_or(i64::MAX);
        let params = [(*key.chain).into(), key.seq.into(), lines.into(), size.into()];
        self.throttle_write(self.execute(OVERWRITE_SEGMENT, params)).await
    }

    /// Deletes the earlier segments of `key`'s chain. It deletes the newest first, so that an
    /// interruption leaves a prefix of the chain, which still verifies.
    pub(crate) async fn delete_segments_before(self, key: &SegmentKey) -> Result<(), StoreError> {
        let mut end_seq = key.seq;
        while let Some(start_seq) =
            self.find_tail_start(&key.chain, end_seq, BATCH_ROWS.into(), BATCH_BYTES).await?
        {
            let params = [(*key.chain).into(), start_seq.into(), end_seq.into()];
            self.throttle_write(self.execute(DELETE_SEGMENTS, params)).await?;
            end_seq = start_seq;
        }
        Ok(())
    }

    /// Deletes the tags older than `before_millis` whose segment no longer exists.
    pub(crate) async fn delete_orphaned_tags(self, before_millis: i64) -> Result<(), StoreError> {
        let mut cursor = TagKey { tag: i64::MIN, segment: SegmentKey::default() };
        loop {
            let last_tag = self.query(LAST_TAG_OF_BATCH, cursor.to_batch_params()).await?.pop();
            let params = cursor.to_batch_params().into_iter().chain([before_millis.into()]);
            self.throttle_write(self.execute(DELETE_ORPHANED_TAGS, params)).await?;
            let Some((chain, seq, ts, tag)) = last_tag else { return Ok(()) };
            let tag = tag.parse().map_err(|_| StoreError::Corrupt("tag"))?;
            cursor = TagKey { tag, segment: SegmentKey { ts, chain, seq } };
        }
    }

    /// SQLite has one write lock and no queue for it, so this sleeps for as long as `write` took,
    /// to let concurrent calls acquire the lock.
    async fn throttle_write<T>(
        self,
        write: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let start = Instant::now();
        let output = write.await?;
        if matches!(self.store, Store::Sqlite(_)) {
            sleep(start.elapsed()).await;
        }
        Ok(output)
    }
}

/// The primary key of a row of `tags`, within one organisation.
struct TagKey {
    tag: i64,
    segment: SegmentKey,
}

impl TagKey {
    /// `$2` to `$6` of a statement on the batch that follows this key.
    fn to_batch_params(&self) -> [Param; 5] {
        let SegmentKey { ts, ref chain, seq } = self.segment;
        [self.tag.into(), ts.into(), (**chain).into(), seq.into(), i64::from(BATCH_ROWS).into()]
    }
}
