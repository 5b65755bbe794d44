//! Limits the number of connections, and evicts idle ones to accept new ones.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::call_limiter::{CallLimiter, CallPermit};
use crate::api::Overload;
use crate::auth::Principal;
use crate::memory::AccountId;

/// Connections allowed above `max_calls`, so that an overloaded server can still respond with 503.
const SPARE_CONNECTIONS: usize = 8;
/// For the standard streams, the runtime and the store.
const PROCESS_DESCRIPTORS: usize = 16;
/// A client has this long to send its request, even if the server is at its limit.
const MIN_IDLE_BEFORE_EVICTION: Duration = Duration::from_millis(250);
/// During shutdown, a connection is closed after this idle time.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// With this many detached requests running, a request that takes no [`InFlightGuard`] is refused.
const MAX_DETACHED_REQUESTS: usize = 64;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct ConnectionLimiter {
    call_limiter: CallLimiter,
    /// By the address of the state.
    connections: Mutex<HashMap<usize, Arc<ConnectionState>>>,
    /// The length of `connections`, readable without the lock.
    connection_count: AtomicUsize,
    detached_count: AtomicUsize,
    connection_closed: Notify,
    started_at: Instant,
}

/// Counts one connection until it is dropped.
#[derive(Debug)]
pub(super) struct ConnectionGuard(Arc<ConnectionState>);

/// Counts a request's calls, and prevents the eviction of its connection, until it is dropped. It may
/// outlive the connection.
#[derive(Debug)]
pub(super) struct InFlightGuard {
    connection: Arc<ConnectionState>,
    _permit: CallPermit,
}

/// Counts a request that has no [`InFlightGuard`] and whose client has disconnected, until it is dropped.
#[derive(Debug)]
pub(super) struct DetachedGuard(&'static ConnectionLimiter);

#[derive(Debug)]
struct ConnectionState {
    limiter: &'static ConnectionLimiter,
    in_flight_count: AtomicUsize,
    /// In milliseconds since the limiter's `started_at`.
    last_active_ms: AtomicU64,
    eviction: Notify,
    /// The account of the latest admitted request, against which its response is counted.
    account_id: Mutex<Option<AccountId>>,
}

impl ConnectionLimiter {
    /// The limiter is never freed, since detached requests outlive the server's future.
    pub(super) fn new() -> &'static Self {
        Box::leak(Box::new(Self {
            call_limiter: CallLimiter::new(PROCESS_DESCRIPTORS + SPARE_CONNECTIONS),
            connections: Mutex::default(),
            connection_count: AtomicUsize::new(0),
            detached_count: AtomicUsize::new(0),
            connection_closed: Notify::new(),
            started_at: Instant::now(),
        }))
    }

    pub(super) fn register_connection(&'static self) -> ConnectionGuard {
        let state = Arc::new(ConnectionState {
            limiter: self,
            in_flight_count: AtomicUsize::new(0),
            last_active_ms: AtomicU64::new(self.get_uptime_ms()),
            eviction: Notify::new(),
            account_id: Mutex::new(None),
        });
        self.connections.lock().insert(Arc::as_ptr(&state).addr(), Arc::clone(&state));
        self.connection_count.fetch_add(1, SeqCst);
        ConnectionGuard(state)
    }

    /// Includes detached requests.
    pub(super) fn count_calls(&self) -> usize {
        self.call_limiter.count_calls() + self.detached_count.load(SeqCst)
    }

    pub(super) fn check_detached_capacity(&self) -> Result<(), Overload> {
        if self.detached_count.load(SeqCst) >= MAX_DETACHED_REQUESTS {
            return Err(Overload::DetachedRequests(MAX_DETACHED_REQUESTS));
        }
        Ok(())
    }

    pub(super) fn register_detached_request(&'static self) -> DetachedGuard {
        self.detached_count.fetch_add(1, SeqCst);
        DetachedGuard(self)
    }

    pub(super) fn is_over_soft_limit(&self) -> bool {
        self.connection_count.load(SeqCst) > self.call_limiter.max_calls
    }

    pub(super) fn is_at_hard_limit(&self) -> bool {
        self.connection_count.load(SeqCst) >= self.call_limiter.max_calls + SPARE_CONNECTIONS
    }

    /// Evicts the longest-idle connection, if one has been idle for `MIN_IDLE_BEFORE_EVICTION`. Then
    /// waits up to `POLL_INTERVAL` for any connection to close.
    pub(super) async fn evict_idle_connection(&self) {
        let connection_closed = self.connection_closed.notified();
        if let Some(connection) = self.find_longest_idle_connection() {
            connection.eviction.notify_one();
        }
        _ = timeout(POLL_INTERVAL, connection_closed).await;
    }

    /// Evicts idle connections, and returns when no call and no connection remains.
    pub(super) async fn drain_connections(&self) {
        while self.count_calls() > 0 || self.connection_count.load(SeqCst) > 0 {
            let now_ms = self.get_uptime_ms();
            for connection in self.connections.lock().values() {
                if connection.is_idle_for(SHUTDOWN_GRACE_PERIOD, now_ms) {
                    connection.eviction.notify_one();
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn find_longest_idle_connection(&self) -> Option<Arc<ConnectionState>> {
        let connections = self.connections.lock();
        let now_ms = self.get_uptime_ms();
        connections
            .values()
            .filter(|connection| connection.is_idle_for(MIN_IDLE_BEFORE_EVICTION, now_ms))
            .min_by_key(|connection| connection.last_active_ms.load(SeqCst))
            .cloned()
    }

    fn get_uptime_ms(&self) -> u64 {
        self.started_at.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }
}

impl ConnectionGuard {
    pub(super) fn get_limiter(&self) -> &'static ConnectionLimiter {
        self.0.limiter
    }

    /// Call it when the client starts a request or reads more of a response.
    pub(super) fn record_activity(&self) {
        self.0.record_activity();
    }

    pub(super) fn admit_request(
        &self,
        principal: &Principal,
        call_count: usize,
    ) -> Result<InFlightGuard, Overload> {
        let permit = self.0.limiter.call_limiter.try_acquire(principal, call_count)?;
        self.0.in_flight_count.fetch_add(1, SeqCst);
        let mut account_id = self.0.account_id.lock();
        if !account_id.as_ref().is_some_and(|id| id.matches(principal)) {
            *account_id = Some(AccountId::for_principal(principal));
        }
        Ok(InFlightGuard { connection: Arc::clone(&self.0), _permit: permit })
    }

    pub(super) fn is_causing_memory_pressure(&self) -> bool {
        self.0.account_id.lock().as_ref().is_some_and(AccountId::is_causing_pressure)
    }

    /// Returns when the connection must close, which is never during a call.
    pub(super) async fn wait_for_eviction(&self) {
        loop {
            self.0.eviction.notified().await;
            if self.0.is_idle_for(MIN_IDLE_BEFORE_EVICTION, self.0.limiter.get_uptime_ms()) {
                return;
            }
        }
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        let limiter = self.0.limiter;
        limiter.connections.lock().remove(&Arc::as_ptr(&self.0).addr());
        limiter.connection_count.fetch_sub(1, SeqCst);
        limiter.connection_closed.notify_waiters();
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.connection.record_activity();
        self.connection.in_flight_count.fetch_sub(1, SeqCst);
    }
}

impl Drop for DetachedGuard {
    fn drop(&mut self) {
        self.0.detached_count.fetch_sub(1, SeqCst);
    }
}

impl ConnectionState {
    fn record_activity(&self) {
        self.last_active_ms.store(self.limiter.get_uptime_ms(), SeqCst);
    }

    fn is_idle_for(&self, duration: Duration, now_ms: u64) -> bool {
        if self.in_flight_count.load(SeqCst) > 0 {
            return false;
        }
        let idle_ms = now_ms.saturating_sub(self.last_active_ms.load(SeqCst));
        Duration::from_millis(idle_ms) >= duration
    }
}
