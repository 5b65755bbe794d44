//! Rate-limited logging for failures of background operations.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MIN_LOG_INTERVAL: Duration = Duration::from_mins(1);

/// Counts the failures of one operation, and logs at most one per `MIN_LOG_INTERVAL`.
#[derive(Debug)]
pub(crate) struct FailureCounter {
    operation: &'static str,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    count: u64,
    logged_at: Option<Instant>,
}

impl FailureCounter {
    pub(crate) const fn new(operation: &'static str) -> Self {
        Self { operation, state: Mutex::new(State { count: 0, logged_at: None }) }
    }

    /// Records the error of `result`, or returns its value.
    pub(crate) fn record_if_error<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.inspect_err(|error| self.record_failure(error)).ok()
    }

    pub(crate) fn record_failure(&self, error: &dyn Display) {
        let mut state = self.state.lock();
        state.count += 1;
        if state.logged_at.is_none_or(|time| time.elapsed() >= MIN_LOG_INTERVAL) {
            state.logged_at = Some(Instant::now());
            tracing::warn!("{} failed (failure {}): {error}", self.operation, state.count);
        }
    }
}
