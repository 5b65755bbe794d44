//! Hourly counts of calls and denials. They cost a call nothing: each reader counts a bounded
//! number of the records that are new since the previous reader, and stores the rollup.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use memchr::memmem::Finder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tags::get_universal_tag;
use super::{Event, TenantLedger};
use crate::log::FailureCounter;
use crate::store::{Commit, ReadOnlyStore, Row, Segment, SegmentKey, StoreError, Stored, Write};
use crate::time::Time;

const HOUR_MILLIS: i64 = 3_600_000;
const RETAINED_HOURS: i64 = 48;
const DENIAL_EVENTS: [Event; 2] = [Event::TOOL_DENIED, Event::REQUEST_DENIED];
/// A record may be committed up to this long after its timestamp.
const COMMIT_LAG_MILLIS: i64 = 30_000;
const READ_BYTES: i64 = 2 << 20;
/// A scan makes this many reads even if they exceed `READ_TIME_BUDGET`.
const MIN_READS: usize = 24;
const READ_TIME_BUDGET: Duration = Duration::from_secs(1);

static SAVE_FAILURES: FailureCounter = FailureCounter::new("saving the activity counts");

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Activity {
    hours: Vec<HourlyCounts>,
    /// If `false`, another request continues the count.
    complete: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
struct HourlyCounts {
    start: Time,
    calls: u64,
    refusals: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ActivityRollup {
    /// Keyed by the start of the hour, in milliseconds.
    hours: BTreeMap<i64, HourlyCounts>,
    /// Every record before this time is counted.
    counted_to: i64,
    /// An unfinished scan from newest to oldest: its upper time bound and the last segment counted.
    #[serde(rename = "sweep")]
    scan: Option<(i64, SegmentKey)>,
}

pub(crate) async fn count_activity(ledger: &TenantLedger) -> Result<Activity, StoreError> {
    let store = ledger.tenant.as_read_only();
    let (version, mut rollup) = Row::into_parts_or_default(store.read::<ActivityRollup>("").await?);
    let now_millis = ledger.clock.now().as_millis();
    if rollup.is_ahead_of(now_millis) {
        // The clock was set back. The hours that were evicted can be recounted from the ledger.
        rollup = ActivityRollup::default();
    }
    let oldest_hour = floor_to_hour(now_millis) - (RETAINED_HOURS - 1) * HOUR_MILLIS;
    rollup.hours = rollup.hours.split_off(&oldest_hour);
    rollup.counted_to = rollup.counted_to.max(oldest_hour);

    rollup.scan_segments(store, now_millis - COMMIT_LAG_MILLIS).await?;
    let writes = vec![Write::replace("", version, &rollup)];
    match ledger.tenant.commit(Commit { writes, ..Commit::default() }).await {
        // On a conflict, a concurrent reader has stored an equally valid rollup.
        Ok(_) | Err(StoreError::Conflict(_)) => {}
        Err(error) => SAVE_FAILURES.record_failure(&error),
    }
    if rollup.scan.is_none() {
        // These counts are not stored. The extra hour allows for instances whose clocks are ahead.
        rollup.scan_segments(store, now_millis + HOUR_MILLIS).await?;
    }
    Ok(Activity { complete: rollup.scan.is_none(), hours: rollup.hours.into_values().collect() })
}

/// Deletes a rollup that is ahead of the clock. Once the clock catches up, no reader could detect
/// that it skipped records.
pub(super) async fn discard_future_rollup(ledger: &TenantLedger) -> Result<(), StoreError> {
    if let Some(row) = ledger.tenant.read::<ActivityRollup>("").await?
        && row.value.is_ahead_of(ledger.clock.now().as_millis())
    {
        let writes = vec![Write::delete::<ActivityRollup>("", row.version).into_optional()];
        ledger.tenant.commit(Commit { writes, ..Commit::default() }).await?;
    }
    Ok(())
}

impl ActivityRollup {
    /// Whether it has counted past `now_millis`, so that it would skip new records.
    fn is_ahead_of(&self, now_millis: i64) -> bool {
        self.counted_to > now_millis
            || self.scan.as_ref().is_some_and(|&(upper_bound, _)| upper_bound > now_millis)
    }

    /// Resumes the unfinished scan, or starts one at `until_millis`. Sets `self.scan` if the read
    /// budget runs out.
    async fn scan_segments(
        &mut self,
        store: ReadOnlyStore,
        until_millis: i64,
    ) -> Result<(), StoreError> {
        let (upper_bound, mut cursor) = match self.scan.take() {
            Some(scan) => scan,
            None => (until_millis, SegmentKey { ts: until_millis, ..SegmentKey::default() }),
        };
        let deadline = Instant::now() + READ_TIME_BUDGET;
        let mut read_count = 0;
        while read_count < MIN_READS || Instant::now() < deadline {
            let segments = store
                .list_tagged_segments(get_universal_tag(), &cursor, self.counted_to, READ_BYTES)
                .await?;
            if segments.is_empty() {
                self.counted_to = self.counted_to.max(upper_bound);
                return Ok(());
            }
            for segment in segments {
                self.add_segment(&segment)?;
                cursor = segment.key;
            }
            read_count += 1;
        }
        self.scan = Some((upper_bound, cursor));
        Ok(())
    }

    fn add_segment(&mut self, segment: &Segment) -> Result<(), StoreError> {
        let start_millis = floor_to_hour(segment.key.ts);
        let start = Timestamp::from_millisecond(start_millis)
            .map_err(|_| StoreError::Corrupt("segment"))?;
        let empty_counts = HourlyCounts { start: Time(start), calls: 0, refusals: 0 };
        let counts = self.hours.entry(start_millis).or_insert(empty_counts);
        for event in find_event_names(segment.lines.as_bytes()) {
            if event == Event::TOOL_CALLED.0.as_bytes() {
                counts.calls += 1;
            } else if DENIAL_EVENTS.iter().any(|denial| event == denial.0.as_bytes()) {
                counts.refusals += 1;
            }
        }
        Ok(())
    }
}

impl Stored for ActivityRollup {
    const KIND: &'static str = "activity";
}

fn floor_to_hour(millis: i64) -> i64 {
    millis - millis % HOUR_MILLIS
}

/// Avoids parsing `lines`. This is safe because `event` precedes all caller-controlled text.
fn find_event_names(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    const EVENT_KEY: &str = r#","event":""#;
    static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(EVENT_KEY));

    let mut line_start = 0;
    memchr::memchr_iter(b'\n', lines).filter_map(move |line_end| {
        let line = lines.get(line_start..line_end)?;
        line_start = line_end + 1;
        let name_start = FINDER.find(line)? + EVENT_KEY.len();
        line.get(name_start..)?.split(|&byte| byte == b'"').next()
    })
}
