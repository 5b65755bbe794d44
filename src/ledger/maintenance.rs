//! Periodic work that commits trigger: checkpoints and the deletion of obsolete rows.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::TenantLedger;
use super::activity::discard_future_rollup;
use crate::log::FailureCounter;

const INTERVAL: Duration = Duration::from_secs(10);
/// A busy instance may be terminated before its first `INTERVAL` has elapsed.
const COMMITS_BEFORE_FIRST_RUN: usize = 100;

static CLEANUP_FAILURES: FailureCounter = FailureCounter::new("deleting expired rows");

#[derive(Debug)]
pub(super) struct MaintenanceSchedule(Mutex<NextRun>);

#[derive(Debug)]
struct NextRun {
    due_at: Instant,
    /// `None` after the first run.
    remaining_commits: Option<usize>,
}

impl MaintenanceSchedule {
    pub(super) fn new() -> Self {
        Self(Mutex::new(NextRun {
            due_at: Instant::now() + INTERVAL,
            remaining_commits: Some(COMMITS_BEFORE_FIRST_RUN),
        }))
    }

    /// Counts `commit_count` commits. If a run is due, schedules the next one and returns `true`.
    pub(super) fn claim_if_due(&self, commit_count: usize) -> bool {
        let now = Instant::now();
        let mut next_run = self.0.lock();
        if let Some(remaining) = &mut next_run.remaining_commits {
            *remaining = remaining.saturating_sub(commit_count);
        }
        let is_due = now >= next_run.due_at || next_run.remaining_commits == Some(0);
        if is_due {
            *next_run = NextRun { due_at: now + INTERVAL, remaining_commits: None };
        }
        is_due
    }
}

/// Failures are only logged, because the next run repeats the work.
pub(super) async fn run_maintenance(ledger: &TenantLedger) {
    ledger.checkpoint_or_warn().await;
    CLEANUP_FAILURES.record_if_error(ledger.tenant.delete_expired_rows().await);
    CLEANUP_FAILURES.record_if_error(discard_future_rollup(ledger).await);
}
