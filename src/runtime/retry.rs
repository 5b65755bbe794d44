//! Retrying a transaction after a write conflict, and polling a row that another request will change.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::crypto::{self, Hex};
use crate::error::{CallError, DomainError, ErrorCode, RequestError};

const MAX_ATTEMPTS: u32 = 64;
/// The back-off after attempt `n` is random and at most `n` times this.
const BACKOFF_STEP: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum RetryError {
    /// Makes [`retry_on_conflict`] start again, for an attempt that finds its reads outdated.
    #[error("another request changed the same row first; retry the request")]
    StaleRead,
    #[error("too many concurrent requests are changing the same row; retry the request")]
    Contended,
}

impl DomainError for RetryError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::StaleRead => ErrorCode::WRITE_CONFLICT,
            Self::Contended => ErrorCode::unavailable("write_contention"),
        }
    }
}

pub(crate) trait RetryableError {
    fn is_write_conflict(&self) -> bool;

    /// The error to return once a write conflict has persisted through every attempt.
    fn into_contended(self) -> Self;
}

/// Runs `attempt`, which reads and then commits, until it ends in anything but a write conflict.
///
/// An unknown outcome is never retried. A side effect that must happen once belongs after the commit.
pub(crate) async fn retry_on_conflict<T, E, F>(mut attempt: impl FnMut() -> F) -> Result<T, E>
where
    E: RetryableError,
    F: Future<Output = Result<T, E>>,
{
    let mut attempt_count = 0;
    loop {
        attempt_count += 1;
        match attempt().await {
            Err(error) if !error.is_write_conflict() => return Err(error),
            Err(error) if attempt_count == MAX_ATTEMPTS => return Err(error.into_contended()),
            Err(_) => {}
            Ok(value) => return Ok(value),
        }
        let jitter = crypto::generate_random_bytes().map_or(u8::MAX / 2, |Hex([byte])| byte);
        sleep(BACKOFF_STEP * attempt_count * u32::from(jitter) / 256).await;
    }
}

impl RetryableError for RequestError {
    fn is_write_conflict(&self) -> bool {
        self.code == ErrorCode::WRITE_CONFLICT
    }

    fn into_contended(self) -> Self {
        RetryError::Contended.into()
    }
}

impl RetryableError for CallError {
    fn is_write_conflict(&self) -> bool {
        self.code() == ErrorCode::WRITE_CONFLICT
    }

    fn into_contended(self) -> Self {
        RetryError::Contended.into()
    }
}

/// Paces a polling loop: `while is_pending && poller.wait().await { /* read again */ }`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Poller {
    interval: Duration,
    deadline: Instant,
}

impl Poller {
    pub(crate) fn new(interval: Duration, timeout: Duration) -> Self {
        Self { interval, deadline: Instant::now() + timeout }
    }

    /// Sleeps until the next poll is due. Returns `false` at once if the timeout has elapsed.
    pub(crate) async fn wait(self) -> bool {
        let remaining = self.deadline.saturating_duration_since(Instant::now());
        if remaining.is_zero() {
            return false;
        }
        sleep(self.interval.min(remaining)).await;
        true
    }
}
