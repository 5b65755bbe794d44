//! A small connection pool. A connection is reused only after its query has completed, so none is
//! pipelined or left inside a transaction.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::ConnectionTarget;
use crate::store::StoreError;
use crate::time::{Clock, Time};

const POOL_SIZE: usize = 4;
/// Long enough for a database that scales to zero to resume.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the idle timeout after which NAT gateways silently drop a connection.
const MAX_IDLE_TIME: Duration = Duration::from_mins(4);

pub(super) struct Pool {
    target: ConnectionTarget,
    clock: Clock,
    tls: OnceCell<MakeRustlsConnect>,
    permits: Semaphore,
    idle_connections: Mutex<Vec<IdleConnection>>,
}

/// A connection in use. Dropping it without [`release`](Self::release) closes the connection.
pub(super) struct Lease<'a> {
    pub(super) client: Client,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

struct IdleConnection {
    client: Client,
    /// Wall-clock time, because the monotonic clock may stop while a function is frozen.
    released_at: Time,
}

impl Pool {
    pub(super) fn new(target: ConnectionTarget, clock: Clock) -> Self {
        Self {
            target,
            clock,
            tls: OnceCell::new(),
            permits: Semaphore::new(POOL_SIZE),
            idle_connections: Mutex::default(),
        }
    }

    pub(super) async fn acquire(&self) -> Result<Lease<'_>, StoreError> {
        let acquisition = async {
            let permit =
                self.permits.acquire().await.map_err(|error| self.to_unreachable(&error))?;
            let client = match self.take_idle() {
                Some(client) => client,
                None => Box::pin(self.connect()).await?,
            };
            Ok(Lease { client, pool: self, _permit: permit })
        };
        timeout(TIMEOUT, acquisition).await.map_err(|_| {
            self.to_unreachable(&format_args!(
                "timed out after {TIMEOUT:?} acquiring a Postgres connection (pool size {POOL_SIZE})"
            ))
        })?
    }

    pub(super) fn close_idle(&self) {
        self.idle_connections.lock().clear();
    }

    fn take_idle(&self) -> Option<Client> {
        let mut connections = self.idle_connections.lock();
        let now = self.clock.now();
        connections.retain(|connection| connection.is_reusable(now));
        connections.pop().map(|connection| connection.client)
    }

    async fn connect(&self) -> Result<Client, StoreError> {
        let tls = self
            .tls
            .get_or_try_init(|| self.target.trust.build_client_config().map(MakeRustlsConnect::new))
            .map_err(|error| self.to_unreachable(&error))?;
        let result = self.target.config.connect(tls.clone()).await;
        let (client, connection) =
            result.map_err(|error| self.to_unreachable(&describe_connect_error(&error)))?;
        tokio::spawn(connection);
        Ok(client)
    }

    fn to_unreachable(&self, cause: &dyn fmt::Display) -> StoreError {
        StoreError::Unreachable(cause.to_string(), self.target.variable)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Pool({})", self.target.variable)
    }
}

impl Lease<'_> {
    pub(super) fn release(self) {
        let connection = IdleConnection { client: self.client, released_at: self.pool.clock.now() };
        self.pool.idle_connections.lock().push(connection);
    }
}

impl IdleConnection {
    /// If the clock was set back before `released_at`, the idle time is unknown.
    fn is_reusable(&self, now: Time) -> bool {
        !self.client.is_closed()
            && self.released_at <= now
            && now.saturating_duration_since(self.released_at) < MAX_IDLE_TIME
    }
}

pub(super) async fn with_timeout<T>(
    query: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, StoreError> {
    match timeout(TIMEOUT, query).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(StoreError::Interrupted(format!("the query timed out after {TIMEOUT:?}"))),
    }
}

/// Omits the server's `DETAIL` field, which may quote a row.
pub(super) fn describe_error(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(database_error), _) => database_error.message().to_owned(),
        (None, Some(source)) => source.to_string(),
        (None, None) => error.to_string(),
    }
}

fn describe_connect_error(error: &tokio_postgres::Error) -> String {
    let cause = describe_error(error);
    if cause.contains("UnknownIssuer") {
        format!("{cause}; put its CA in DATABASE_CA")
    } else if cause.contains("does not support TLS") {
        format!("{cause}; on a private network, add sslmode=disable")
    } else {
        cause
    }
}
