//! One connection pool for all outbound requests, built by the first request.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector, dns::GaiResolver};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use once_cell::sync::OnceCell;

use super::HttpError;
use super::address_guard::{NOT_PUBLIC_MESSAGE, PublicOnlyResolver, is_private_literal};
use crate::crypto::TlsRoots;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the idle timeout of load balancers and NATs, which drop a connection silently.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// After a burst, idle connections must not exhaust a function's 1,024 file descriptors.
const MAX_IDLE_PER_HOST: usize = 256;

type ConnectionPool<R> = Client<HttpsConnector<HttpConnector<R>>, Full<Bytes>>;

#[derive(Debug)]
pub(crate) struct HttpClient {
    trust: TlsRoots,
    /// The largest response that the host platform can forward.
    pub(crate) max_response_bytes: usize,
    pool: OnceCell<ConnectionPool<GaiResolver>>,
}

impl HttpClient {
    pub(crate) fn new(trust: TlsRoots, max_response_bytes: usize) -> Self {
        Self { trust, max_response_bytes, pool: OnceCell::new() }
    }

    /// Returns when the response headers have arrived. `request` must have a `Host` header.
    pub(crate) async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, HttpError> {
        let pool = self.pool.get_or_try_init(|| self.build_pool(GaiResolver::new()))?;
        pool.request(request).await.map_err(|error| HttpError::from_request_error(&error))
    }

    /// Rejects a non-public address, and uses a connection that is neither shared nor reused.
    pub(crate) async fn send_to_public_address(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, HttpError> {
        if request.uri().host().is_none_or(is_private_literal) {
            return Err(HttpError::Unreachable(NOT_PUBLIC_MESSAGE.to_owned()));
        }
        let pool = self.build_pool(PublicOnlyResolver(GaiResolver::new()))?;
        pool.request(request).await.map_err(|error| HttpError::from_request_error(&error))
    }

    fn build_pool<R>(&self, resolver: R) -> Result<ConnectionPool<R>, HttpError>
    where
        HttpsConnector<HttpConnector<R>>: Connect + Clone,
    {
        let mut tcp_connector = HttpConnector::new_with_resolver(resolver);
        tcp_connector.enforce_http(false);
        tcp_connector.set_nodelay(true);
        tcp_connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls_config = self
            .trust
            .build_client_config()
            .map_err(|error| HttpError::Unreachable(error.to_string()))?;
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls_config)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp_connector);
        Ok(Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
            .set_host(false)
            .build(connector))
    }
}
