//! The gateway's own HTTP server.

mod call_limiter;
mod connection;
mod connection_limiter;
mod socket;

use std::fs::File;
use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::time::Instant;

use self::connection::serve_connection;
use self::connection_limiter::ConnectionLimiter;
use super::signal::ShutdownSignals;
use crate::config::Env;
use crate::server::http::Service;

const DEFAULT_PORT: &str = "7474";
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// With the default of 128, a client in a burst would wait a second for its SYN to be retransmitted.
#[cfg(unix)]
const LISTEN_BACKLOG: i32 = 4_096;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}; choose another address with --listen or PORT")]
pub(crate) struct BindError {
    address: String,
    source: io::Error,
}

/// Listens on `address`, or else on loopback at `PORT`. A port without a host also means loopback.
pub(crate) fn bind_listener(
    address: Option<String>,
    env: &Env,
) -> Result<std::net::TcpListener, BindError> {
    let address = address.or_else(|| env.get("PORT")).unwrap_or_else(|| DEFAULT_PORT.to_owned());
    let address = if address.contains(':') { address } else { format!("127.0.0.1:{address}") };
    let listener =
        std::net::TcpListener::bind(&address).map_err(|source| BindError { address, source })?;
    #[cfg(unix)]
    let _ = rustix::net::listen(&listener, LISTEN_BACKLOG);
    Ok(listener)
}

/// Serves until a signal arrives, and then until the calls in flight complete or a second signal arrives.
pub(crate) async fn run(
    listener: std::net::TcpListener,
    service: &'static Service,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut signals = ShutdownSignals::new()?;
    let limiter = ConnectionLimiter::new();
    let shutdown = GracefulShutdown::new();
    let listener = TcpListener::from_std(listener)?;
    signals.run_until_signal(accept_connections(listener, service, limiter, &shutdown)).await;

    let call_count = limiter.count_calls();
    if call_count > 0 {
        tracing::info!(
            "finishing the calls in flight ({call_count}); a second signal abandons them"
        );
    }
    // There is no shutdown timeout, since each call ends within its server's timeout.
    let drain = async { tokio::join!(shutdown.shutdown(), limiter.drain_connections()) };
    signals.run_until_signal(drain).await;
    Ok(())
}

async fn accept_connections(
    listener: TcpListener,
    service: &'static Service,
    limiter: &'static ConnectionLimiter,
    shutdown: &GracefulShutdown,
) {
    let mut spare_descriptor = open_spare_descriptor();
    let mut next_warning_at = Instant::now();
    loop {
        let mut accepted = listener.accept().await;
        if accepted.is_err() && spare_descriptor.take().is_some() {
            // Without a free descriptor, `accept` fails even if no connection is pending. In that case
            // the spare is reopened at once, before a call can take it.
            let Some(retried) = listener.accept().now_or_never() else {
                spare_descriptor = open_spare_descriptor();
                continue;
            };
            accepted = retried;
        }
        match accepted {
            Ok((stream, _)) => {
                let guard = limiter.register_connection();
                tokio::spawn(serve_connection(stream, service, guard, shutdown.watcher()));
                spare_descriptor = spare_descriptor.or_else(open_spare_descriptor);
                while limiter.is_at_hard_limit() {
                    limiter.evict_idle_connection().await;
                }
            }
            Err(error) => {
                if Instant::now() >= next_warning_at {
                    tracing::warn!("cannot accept a connection: {error}");
                    next_warning_at = Instant::now() + WARNING_INTERVAL;
                }
                limiter.evict_idle_connection().await;
            }
        }
    }
}

/// It is closed when the descriptors are exhausted, so that a client can still get a response.
fn open_spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}
