//! An MCP server of any revision, on any transport. Its revision is independent of the client's.

mod child;
mod command;
mod connection;
mod dispatcher;
mod incoming;
mod monitor;
mod outgoing;
mod session_pool;
mod sse;
mod streamable;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::future::join_all;

pub(super) use command::ChildCommand;
pub(super) use outgoing::OutgoingRequest;

use self::connection::Connection;
use self::session_pool::{GATEWAY_OWNER, SHARED_OWNER, SessionPool};
use self::streamable::StreamableTransport;
use super::http::Endpoint;
use super::{Reply, UpstreamError};
use crate::config::PinnedServer;
use crate::json::Object;
use crate::memory::Account;
use crate::protocol::Revision;

/// Some legacy stdio servers never respond to a request that precedes `initialize`.
const CHILD_PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct McpServer {
    transport: Transport,
    /// Used by the stdio and HTTP+SSE transports.
    connections: SessionPool<Connection>,
    is_modern: AtomicBool,
    is_sse: AtomicBool,
    next_id: AtomicU64,
}

/// The result of protocol negotiation.
#[derive(Debug)]
pub(super) struct ServerHandshake {
    pub(super) revision: Revision,
    pub(super) is_sse: bool,
    pub(super) capabilities: Object<'static>,
}

#[derive(Debug)]
enum Transport {
    Http(StreamableTransport),
    Child { command: Box<ChildCommand>, is_shared: bool },
}

/// The variant of the protocol in which a request is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Dialect {
    is_modern: bool,
    /// Whether an HTTP server uses the HTTP+SSE transport of 2024.
    is_sse: bool,
}

impl McpServer {
    pub(super) fn from_endpoint(endpoint: Endpoint, pinned: Option<&PinnedServer<'_>>) -> Self {
        Self::new(Transport::Http(StreamableTransport::new(Arc::new(endpoint))), pinned)
    }

    pub(super) fn from_command(
        command: ChildCommand,
        is_shared: bool,
        pinned: Option<&PinnedServer<'_>>,
    ) -> Self {
        Self::new(Transport::Child { command: Box::new(command), is_shared }, pinned)
    }

    /// Retries only a request that the server rejected without running it: once after it lost the
    /// session, and once if its revision or transport differs from the lockfile's.
    pub(super) async fn send_request(
        &self,
        request: &OutgoingRequest<'_>,
    ) -> Result<Reply, UpstreamError> {
        let mut has_renewed_session = false;
        let mut has_renegotiated = false;
        loop {
            let dialect = self.get_dialect();
            match self.send_once(request, dialect).await {
                Err(UpstreamError::SessionLost(_)) if !has_renewed_session => {
                    has_renewed_session = true;
                }
                Err(error) if error.is_rejection() => {
                    // A server that dropped a revision may reject its probe as an unknown method.
                    let is_dialect_rejected = !has_renegotiated
                        && (matches!(error, UpstreamError::UnsupportedVersion(..))
                            || Box::pin(self.is_dialect_rejected(dialect)).await);
                    if !is_dialect_rejected {
                        return Err(error.into_call_specific());
                    }
                    has_renegotiated = true;
                    if !self.try_renegotiate(dialect).await {
                        return Err(error);
                    }
                }
                // A server that dropped its legacy revision may not implement `initialize`.
                Err(error @ UpstreamError::Refused(_)) if !has_renegotiated => {
                    has_renegotiated = true;
                    if !self.try_renegotiate(dialect).await {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }

    /// Detects the server's dialect, newest first, and stores it for later requests.
    pub(super) async fn negotiate_protocol(&self) -> Result<ServerHandshake, UpstreamError> {
        let handshake = match self.try_modern_handshake().await? {
            Some(handshake) => handshake,
            None => self.run_legacy_handshake().await?,
        };
        self.is_modern.store(handshake.revision.is_modern(), Relaxed);
        self.is_sse.store(handshake.is_sse, Relaxed);
        Ok(handshake)
    }

    pub(super) async fn close(&self) {
        if let Transport::Http(transport) = &self.transport {
            transport.close().await;
        }
        let slots = self.connections.drain();
        join_all(slots.iter().filter_map(|slot| slot.get()).map(Connection::close)).await;
    }

    fn new(transport: Transport, pinned: Option<&PinnedServer<'_>>) -> Self {
        let pinned_revision = pinned.and_then(|pinned| pinned.protocol);
        Self {
            transport,
            connections: SessionPool::default(),
            is_modern: pinned_revision.is_none_or(Revision::is_modern).into(),
            is_sse: pinned.is_some_and(|pinned| pinned.sse).into(),
            next_id: AtomicU64::new(1),
        }
    }

    fn get_dialect(&self) -> Dialect {
        Dialect { is_modern: self.is_modern.load(Relaxed), is_sse: self.is_sse.load(Relaxed) }
    }

    /// Returns whether negotiation found a dialect other than `dialect`.
    async fn try_renegotiate(&self, dialect: Dialect) -> bool {
        Box::pin(self.negotiate_protocol()).await.is_ok() && self.get_dialect() != dialect
    }

    /// Whether the server also rejects a request without side effects in `dialect`. If it does not,
    /// its error was about the call, which may have run.
    async fn is_dialect_rejected(&self, dialect: Dialect) -> bool {
        let method = if dialect.is_modern { "server/discover" } else { "ping" };
        let probe = OutgoingRequest::for_gateway(method, Object::default());
        let mut result = self.send_once(&probe, dialect).await;
        if matches!(result, Err(UpstreamError::SessionLost(_))) {
            result = self.send_once(&probe, dialect).await;
        }
        result.is_err_and(|error| error.is_rejection())
    }

    async fn send_once(
        &self,
        request: &OutgoingRequest<'_>,
        dialect: Dialect,
    ) -> Result<Reply, UpstreamError> {
        let allocate_id = || self.next_id.fetch_add(1, Relaxed);
        let id = allocate_id();
        match &self.transport {
            Transport::Http(transport) if dialect.is_modern => {
                transport.send_modern(request, id).await
            }
            Transport::Http(transport) if !dialect.is_sse => {
                transport.send_legacy(request, id, allocate_id).await
            }
            _ => Box::pin(self.send_on_connection(request, id, dialect.is_modern)).await,
        }
    }

    async fn send_on_connection(
        &self,
        request: &OutgoingRequest<'_>,
        id: u64,
        is_modern: bool,
    ) -> Result<Reply, UpstreamError> {
        let is_shared = matches!(self.transport, Transport::Child { is_shared: true, .. });
        let owner =
            if is_shared && request.owner != GATEWAY_OWNER { SHARED_OWNER } else { request.owner };
        let slot = self.connections.get_slot(owner);
        let open_connection = || {
            let account = if is_shared { None } else { request.get_account() };
            self.open_connection(is_modern, account)
        };
        let connection = slot.get_or_try_init(open_connection).await?;
        let result = connection.send_request(request, id, is_modern).await;
        if connection.is_closed() {
            self.connections.remove_slot(owner, &slot);
        }
        result
    }

    /// `account` is the memory account of the connection's only caller, if it has one.
    async fn open_connection(
        &self,
        is_modern: bool,
        account: Option<Account>,
    ) -> Result<Connection, UpstreamError> {
        let mut connection = match &self.transport {
            Transport::Http(transport) => sse::connect(&transport.endpoint, account).await?,
            Transport::Child { command, .. } => child::start_child(command, account)?,
        };
        if !is_modern {
            connection.initialize().await?;
        }
        Ok(connection)
    }

    /// Sends `server/discover`. Returns `None` for a legacy server.
    async fn try_modern_handshake(&self) -> Result<Option<ServerHandshake>, UpstreamError> {
        let is_child = matches!(self.transport, Transport::Child { .. });
        let probe_timeout = if is_child { CHILD_PROBE_TIMEOUT } else { Duration::MAX };
        let request = OutgoingRequest::for_gateway("server/discover", Object::default());
        let probe = self.send_once(&request, Dialect { is_modern: true, is_sse: false });
        match tokio::time::timeout(probe_timeout, probe).await {
            Ok(Ok(Reply::Result(result))) if supports_latest_revision(&result) => {
                Ok(Some(ServerHandshake::new(&result, Revision::LATEST, false)))
            }
            Ok(Err(
                error @ (UpstreamError::Unreachable(_)
                | UpstreamError::Unauthorized(_)
                | UpstreamError::InsufficientScope(_)
                | UpstreamError::Redirected),
            )) => Err(error),
            // Legacy servers have no consistent response to an unknown method.
            _ => {
                let slot = self.connections.get_slot(GATEWAY_OWNER);
                self.connections.remove_slot(GATEWAY_OWNER, &slot);
                Ok(None)
            }
        }
    }

    /// Sends `initialize`. An HTTP server that rejects it is tried again with HTTP+SSE.
    async fn run_legacy_handshake(&self) -> Result<ServerHandshake, UpstreamError> {
        let initialize_connection = async |is_sse| {
            let slot = self.connections.get_slot(GATEWAY_OWNER);
            let connection = slot.get_or_try_init(|| self.open_connection(false, None)).await?;
            Ok(ServerHandshake::from_initialize_result(&connection.initialize_result, is_sse))
        };
        let Transport::Http(transport) = &self.transport else {
            return initialize_connection(false).await;
        };
        match transport.initialize().await {
            Ok(result) => Ok(ServerHandshake::from_initialize_result(&result, false)),
            Err(error) if error.is_rejection() => {
                initialize_connection(true).await.map_err(|_: UpstreamError| error)
            }
            Err(error) => Err(error),
        }
    }
}

impl ServerHandshake {
    fn new(result: &Object<'_>, revision: Revision, is_sse: bool) -> Self {
        Self { revision, is_sse, capabilities: result.get_object("capabilities").into_owned() }
    }

    /// An unknown `protocolVersion` counts as `Revision::DEFAULT`.
    fn from_initialize_result(result: &Object<'_>, is_sse: bool) -> Self {
        let revision =
            result.get_str("protocolVersion").and_then(|version| Revision::parse(&version));
        let revision = revision.unwrap_or(Revision::DEFAULT).min(Revision::LATEST_LEGACY);
        Self::new(result, revision, is_sse)
    }
}

fn supports_latest_revision(discover_result: &Object<'_>) -> bool {
    let versions = discover_result.get_array("supportedVersions");
    versions.iter().any(|version| version.get().trim_matches('"') == Revision::LATEST.as_str())
}
