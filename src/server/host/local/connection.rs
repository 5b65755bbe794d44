//! Serves HTTP/1 on one client connection.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::connection_limiter::{ConnectionGuard, InFlightGuard};
use super::socket::Socket;
use crate::api::{Overload, Response};
use crate::auth::Principal;
use crate::server::http::{Platform, Service};

/// This is also the keep-alive timeout, so it is longer than that of common clients.
const HEADER_TIMEOUT: Duration = Duration::from_mins(2);
/// Limits both a request's head and the connection's buffer.
const MAX_HEAD_BYTES: usize = 64 << 10;

struct LocalRequest<'a> {
    connection: &'a ConnectionGuard,
    /// Set by `admit_request`. `spawn_detached` moves it to the detached task.
    in_flight: Mutex<Option<InFlightGuard>>,
}

pub(super) async fn serve_connection(
    stream: TcpStream,
    service: &Service,
    guard: ConnectionGuard,
    shutdown: Watcher,
) {
    let guard = Arc::new(guard);
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(
            TokioIo::new(Socket::new(stream, Arc::clone(&guard))),
            service_fn(|request| handle_request(request, service, &guard)),
        );
    tokio::select! {
        biased;
        _ = shutdown.watch(connection) => {}
        () = guard.wait_for_eviction() => {}
    }
}

async fn handle_request(
    request: Request<Incoming>,
    service: &Service,
    connection: &ConnectionGuard,
) -> Result<Response, !> {
    connection.record_activity();
    let platform = LocalRequest { connection, in_flight: Mutex::new(None) };
    let mut response = service.handle(request, &platform).await;
    // Above the soft limit, close a connection whose request was not admitted, so that
    // unauthenticated keep-alive clients cannot exhaust the limit.
    if connection.get_limiter().is_over_soft_limit() && platform.in_flight.into_inner().is_none() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

impl Platform for LocalRequest<'_> {
    fn admit_request(&self, principal: &Principal, call_count: usize) -> Result<(), Overload> {
        *self.in_flight.lock() = Some(self.connection.admit_request(principal, call_count)?);
        Ok(())
    }

    fn check_detached_capacity(&self) -> Result<(), Overload> {
        self.connection.get_limiter().check_detached_capacity()
    }

    fn spawn_detached(&self, work: BoxFuture<'static, ()>) {
        let in_flight = self.in_flight.lock().take();
        let detached =
            in_flight.is_none().then(|| self.connection.get_limiter().register_detached_request());
        tokio::spawn(async move {
            work.await;
            drop(in_flight);
            drop(detached);
        });
    }
}
