//! Decides when a child process is idle, and when it has hung.

use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::dispatcher::Dispatcher;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(30);
/// Idleness is sampled this many times in each idle timeout.
const SAMPLE_COUNT: u32 = 8;
/// By default, a child that may hold state in memory has an idle timeout this many times as long.
const STATEFUL_FACTOR: u32 = 16;
const MIN_PING_TIMEOUT: Duration = Duration::from_secs(2);
/// Any response shows that the child is alive, even an error from one that has no `ping`.
const PING: &[u8] = br#"{"jsonrpc":"2.0","id":"liveness","method":"ping"}"#;

#[derive(Debug, Default)]
pub(super) struct Activity {
    ended_request_count: AtomicU64,
    read_count: AtomicU64,
    may_hold_state: AtomicBool,
    /// The timeout of the latest request that was dropped before its response arrived.
    request_timeout: Mutex<Duration>,
    request_dropped: Notify,
}

impl Activity {
    pub(super) fn count_request(&self) {
        self.ended_request_count.fetch_add(1, Relaxed);
    }

    pub(super) fn count_read(&self) {
        self.read_count.fetch_add(1, Relaxed);
    }

    pub(super) fn record_state_change(&self) {
        self.may_hold_state.store(true, Relaxed);
    }

    pub(super) fn record_dropped_request(&self, timeout: Duration) {
        *self.request_timeout.lock() = timeout;
        self.request_dropped.notify_one();
    }
}

/// Returns once the connection has been idle for its timeout, and has been closed for that.
pub(super) async fn wait_until_idle(dispatcher: &Dispatcher, configured_timeout: Option<Duration>) {
    let idle_timeout = configured_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT);
    if idle_timeout.is_zero() {
        return pending().await;
    }
    let activity = &dispatcher.activity;
    let mut idle_samples = 0_u32;
    loop {
        let request_count = activity.ended_request_count.load(Relaxed);
        sleep(idle_timeout / SAMPLE_COUNT).await;
        let is_unused = activity.ended_request_count.load(Relaxed) == request_count;
        idle_samples = if is_unused { idle_samples.saturating_add(1) } else { 0 };
        let is_extended = configured_timeout.is_none() && activity.may_hold_state.load(Relaxed);
        let factor = if is_extended { STATEFUL_FACTOR } else { 1 };
        if idle_samples >= SAMPLE_COUNT * factor && dispatcher.try_close_idle() {
            return;
        }
    }
}

/// Returns once a request has timed out or been cancelled, and the child has then written nothing
/// for twice that request's timeout, in spite of a `ping`. Every call that preceded the `ping` has
/// exceeded its timeout by then, so a child that is only busy is not terminated.
pub(super) async fn wait_until_hung(dispatcher: &Dispatcher) {
    let activity = &dispatcher.activity;
    loop {
        activity.request_dropped.notified().await;
        let ping_timeout = activity.request_timeout.lock().saturating_mul(2).max(MIN_PING_TIMEOUT);
        let read_count = activity.read_count.load(Relaxed);
        let send_ping = timeout(ping_timeout, dispatcher.sink.send(PING.to_vec()));
        _ = tokio::join!(send_ping, sleep(ping_timeout));
        if activity.read_count.load(Relaxed) == read_count && !dispatcher.is_waiting_for_memory() {
            return;
        }
    }
}
