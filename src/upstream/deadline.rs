//! The timeout of one request to a server.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::UpstreamError;

/// Keeps the addition to an `Instant` from overflowing.
const MAX_TIMEOUT: Duration = Duration::from_hours(24);

tokio::task_local! {
    /// Lets a request read its timeout, and lets its destructors report what it was waiting for.
    static TIMEOUT_STATE: TimeoutState;
}

struct TimeoutState {
    timeout: Duration,
    was_waiting_for_memory: Cell<bool>,
}

/// Cancels `request` after `timeout`, or at the platform's `deadline` if that is earlier.
pub(super) async fn with_timeout<T>(
    timeout: Duration,
    deadline: Option<Instant>,
    request: impl Future<Output = Result<T, UpstreamError>>,
) -> Result<T, UpstreamError> {
    let now = Instant::now();
    let timeout_end = now + timeout.min(MAX_TIMEOUT);
    let (end, timeout_error) = match deadline {
        Some(deadline) if deadline < timeout_end => {
            (deadline, UpstreamError::DeadlineExceeded(deadline.saturating_duration_since(now)))
        }
        _ => (timeout_end, UpstreamError::Timeout(timeout)),
    };
    let state = TimeoutState { timeout, was_waiting_for_memory: Cell::new(false) };
    // `fuse` drops `request` as soon as it times out, while `TIMEOUT_STATE` is still set.
    let mut request = pin!(timeout_at(end, request).fuse());
    let classify_result = async {
        match request.as_mut().await {
            Ok(result) => result,
            Err(_) if TIMEOUT_STATE.with(|state| state.was_waiting_for_memory.get()) => {
                Err(UpstreamError::OutOfMemory)
            }
            Err(_) => Err(timeout_error),
        }
    };
    TIMEOUT_STATE.scope(state, classify_result).await
}

/// Records that the current request ended while it waited for memory, and not for its server.
pub(super) fn record_memory_wait() {
    _ = TIMEOUT_STATE.try_with(|state| state.was_waiting_for_memory.set(true));
}

/// Returns the `timeout` of the enclosing [`with_timeout`].
pub(super) fn get_timeout() -> Option<Duration> {
    TIMEOUT_STATE.try_with(|state| state.timeout).ok()
}
