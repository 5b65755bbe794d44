//! Streamable HTTP: one POST for each request, whose response is JSON or an event stream.

use std::mem::DropGuard;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::incoming::IncomingMessage;
use super::outgoing::{self, OutgoingRequest};
use super::session_pool::{GATEWAY_OWNER, SessionPool};
use crate::http_client::read_body;
use crate::json::{self, Object};
use crate::protocol::headers::{PROTOCOL_VERSION, SESSION_ID, is_event_stream};
use crate::protocol::{RpcError, RpcErrorCode};
use crate::upstream::error::is_rejection_status;
use crate::upstream::http::{Endpoint, EventReader, MemoryMeter};
use crate::upstream::{Reply, UpstreamError};

/// Bounds a cancellation or a drain that no response waits for.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_RESUME_DELAY: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct StreamableTransport {
    pub(super) endpoint: Arc<Endpoint>,
    /// No session is shared between callers.
    sessions: SessionPool<Session>,
}

/// The headers that a legacy server expects after `initialize`.
#[derive(Clone, Debug)]
struct Session {
    endpoint: Arc<Endpoint>,
    /// Absent if the server keeps no sessions.
    id: Option<HeaderValue>,
    version: HeaderValue,
}

/// Reads the response to one request.
struct ResponseReader<'a> {
    endpoint: &'a Endpoint,
    id: u64,
    request: Option<&'a OutgoingRequest<'a>>,
    session: Option<&'a Session>,
}

impl StreamableTransport {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, sessions: SessionPool::default() }
    }

    /// Dropping the future closes the connection, which is how a modern request is cancelled.
    pub(super) async fn send_modern(
        &self,
        request: &OutgoingRequest<'_>,
        id: u64,
    ) -> Result<Reply, UpstreamError> {
        let endpoint = &*self.endpoint;
        let body = request.serialize_body(id, true, None).into();
        let response = endpoint
            .send(Method::POST, &endpoint.uri, |headers| request.add_modern_headers(headers), body)
            .await?;
        ResponseReader { endpoint, id, request: Some(request), session: None }
            .read_response(response)
            .await
    }

    pub(super) async fn send_legacy(
        &self,
        request: &OutgoingRequest<'_>,
        id: u64,
        allocate_id: impl FnOnce() -> u64,
    ) -> Result<Reply, UpstreamError> {
        let slot = self.sessions.get_slot(request.owner);
        let session = slot
            .get_or_try_init(|| Box::pin(async { Ok(self.open_session().await?.0) }))
            .await
            .map_err(UpstreamError::into_unsent)?;
        // Without a session, another gateway instance may be using the same request id.
        let cancel_guard = DropGuard::new(session.id.as_ref(), |session_id| {
            if session_id.is_some() {
                let session = session.clone();
                tokio::spawn(timeout(BACKGROUND_TIMEOUT, async move {
                    session.send_message(outgoing::build_cancelled_notification(id)).await
                }));
            }
        });
        let reader = ResponseReader {
            endpoint: &self.endpoint,
            id,
            request: Some(request),
            session: Some(session),
        };
        let result = match session
            .send(Method::POST, request.serialize_body(id, false, None).into())
            .await
        {
            Ok(response) => reader.read_response(response).await,
            Err(error) => Err(error),
        };
        DropGuard::dismiss(cancel_guard);
        let error = match result {
            Err(error) if session.id.is_some() && may_mean_lost_session(&error) => error,
            result => return result,
        };
        // Only a 404 that is no response to the request is unambiguous: a tool can cause the others.
        let is_lost = matches!(error, UpstreamError::Status(StatusCode::NOT_FOUND, _))
            || Box::pin(session.is_lost(allocate_id())).await;
        if !is_lost {
            return Err(error);
        }
        self.sessions.remove_slot(request.owner, &slot);
        Err(match error {
            UpstreamError::Status(_, detail)
            | UpstreamError::NotDispatched(_, detail)
            | UpstreamError::UnsupportedVersion(_, detail) => UpstreamError::SessionLost(detail),
            UpstreamError::ErrorResponse(_, detail)
                if detail.to_ascii_lowercase().contains("session") =>
            {
                UpstreamError::SessionLost(detail)
            }
            // The call may have run, and ended the session.
            error => error,
        })
    }

    /// Returns the result of a new handshake, whose session serves the gateway's internal requests.
    pub(super) async fn initialize(&self) -> Result<Object<'static>, UpstreamError> {
        let (session, result) = self.open_session().await?;
        let slot = self.sessions.get_slot(GATEWAY_OWNER);
        if slot.set(session.clone()).is_err() {
            session.close().await;
        }
        Ok(result)
    }

    pub(super) async fn close(&self) {
        join_all(self.sessions.drain().iter().filter_map(|slot| slot.get()).map(Session::close))
            .await;
    }

    async fn open_session(&self) -> Result<(Session, Object<'static>), UpstreamError> {
        let endpoint = &*self.endpoint;
        let response = endpoint
            .send(Method::POST, &endpoint.uri, |_| {}, outgoing::build_initialize_request().into())
            .await?;
        let id = response.headers().get(SESSION_ID).cloned();
        let result = ResponseReader { endpoint, id: 0, request: None, session: None }
            .read_response(response)
            .await?
            .into_result()?;
        let version = result.get_str("protocolVersion").and_then(|version| version.parse().ok());
        let version =
            version.ok_or(UpstreamError::Malformed("`initialize` named no protocol version"))?;
        let session = Session { endpoint: Arc::clone(&self.endpoint), id, version };
        session.send_message(outgoing::build_initialized_notification()).await?;
        Ok((session, result))
    }
}

impl Session {
    fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert(PROTOCOL_VERSION, self.version.clone());
        headers.extend(self.id.clone().map(|id| (SESSION_ID, id)));
    }

    async fn send(&self, method: Method, body: Bytes) -> Result<Response<Incoming>, UpstreamError> {
        self.endpoint
            .send(method, &self.endpoint.uri, |headers| self.add_headers(headers), body)
            .await
    }

    async fn send_message(&self, message: Vec<u8>) -> Result<(), UpstreamError> {
        self.endpoint.read_body(self.send(Method::POST, message.into()).await?).await.map(drop)
    }

    /// Whether the server rejects a `ping` in this session as it rejects an unknown session.
    async fn is_lost(&self, id: u64) -> bool {
        let ping =
            OutgoingRequest::for_gateway("ping", Object::default()).serialize_body(id, false, None);
        let Ok(response) = self.send(Method::POST, ping.into()).await else { return false };
        let reader =
            ResponseReader { endpoint: &self.endpoint, id, request: None, session: Some(self) };
        reader.read_response(response).await.is_err_and(|error| may_mean_lost_session(&error))
    }

    /// Requests the rest of a stream that was interrupted after `last_event_id`.
    async fn resume_stream(&self, last_event_id: &HeaderValue) -> Option<Response<Incoming>> {
        let add_headers = |headers: &mut HeaderMap| {
            self.add_headers(headers);
            headers.insert("last-event-id", last_event_id.clone());
        };
        let response = self
            .endpoint
            .send(Method::GET, &self.endpoint.uri, add_headers, Bytes::new())
            .await
            .ok();
        response.filter(|response| {
            response.status().is_success() && is_event_stream(response.headers())
        })
    }

    /// Servers may refuse to close a session; it then expires.
    async fn close(&self) {
        if self.id.is_some() {
            _ = self.send(Method::DELETE, Bytes::new()).await;
        }
    }
}

impl ResponseReader<'_> {
    async fn read_response(&self, response: Response<Incoming>) -> Result<Reply, UpstreamError> {
        let status = response.status();
        if status.is_success() && is_event_stream(response.headers()) {
            return Box::pin(self.read_stream(response)).await;
        }
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(UpstreamError::Unauthorized(status));
        }
        let mut meter = self.create_meter();
        let body = read_body(response.into_body(), &mut meter).await?;
        // A body that is not UTF-8 is handled like any other that is not a JSON-RPC message.
        let text = simdutf8::basic::from_utf8(json::trim_start(&body)).unwrap_or_default();
        match IncomingMessage::parse(text, &self.endpoint.scrubber) {
            Some(IncomingMessage::Reply(id, reply)) if id == self.id && status.is_success() => {
                meter.retain_reservation();
                Ok(reply)
            }
            Some(IncomingMessage::Reply(id, Reply::Error(error)))
                if id == self.id && is_call_error(&error) =>
            {
                meter.retain_reservation();
                Ok(Reply::Error(error))
            }
            Some(IncomingMessage::Reply(id, Reply::Error(error))) => {
                Err(classify_error(status, &error, id == self.id))
            }
            Some(IncomingMessage::UncorrelatedError(error)) => {
                Err(classify_error(status, &error, false))
            }
            Some(IncomingMessage::Reply(id, _)) if id == self.id && is_rejection_status(status) => {
                Err(UpstreamError::ErrorResponse(status, String::new()))
            }
            _ if status.is_success() => {
                Err(UpstreamError::Malformed("it is not a JSON-RPC response to the request"))
            }
            _ => Err(UpstreamError::from_status(status)),
        }
    }

    async fn read_stream(&self, mut response: Response<Incoming>) -> Result<Reply, UpstreamError> {
        let mut last_event_id = None;
        let mut delay = DEFAULT_RESUME_DELAY;
        let mut meter = self.create_meter();
        loop {
            let mut events = EventReader::new(response.into_body());
            let error = loop {
                let event = match events.read_event(&mut meter).await {
                    Ok(Some(event)) => event,
                    Err(error @ UpstreamError::ConnectionClosed(_)) => break error,
                    Err(error) => return Err(error),
                    Ok(None) => {
                        break UpstreamError::Malformed(
                            "its event stream ended without the response",
                        );
                    }
                };
                last_event_id = event.id.and_then(|id| id.try_into().ok()).or(last_event_id);
                delay = event.retry.map_or(delay, Duration::from_millis);
                if let Some(reply) = self.handle_event(&event.data.unwrap_or_default()).await {
                    tokio::spawn(timeout(BACKGROUND_TIMEOUT, events.drain()));
                    meter.retain_reservation();
                    return Ok(reply);
                }
            };
            let Some((session, last_event_id)) = self.session.zip(last_event_id.as_ref()) else {
                return Err(error);
            };
            tokio::time::sleep(delay).await;
            response = session.resume_stream(last_event_id).await.ok_or(error)?;
        }
    }

    fn create_meter(&self) -> MemoryMeter<'_> {
        let memory = self.request.and_then(OutgoingRequest::get_memory);
        MemoryMeter::for_mcp(memory, self.endpoint.client.max_response_bytes)
    }

    /// Handles one event of a stream, and returns the reply if the event carries it.
    async fn handle_event(&self, data: &str) -> Option<Reply> {
        match IncomingMessage::parse(data, &self.endpoint.scrubber)? {
            IncomingMessage::Reply(id, reply) if id == self.id => return Some(reply),
            IncomingMessage::Notification(notification) => {
                self.request?.forward_notification(notification).await;
            }
            // If this fails, the call also fails, with a more useful error.
            IncomingMessage::Request { response } => _ = self.session?.send_message(response).await,
            IncomingMessage::Reply(..) | IncomingMessage::UncorrelatedError(_) => {}
        }
        None
    }
}

/// `has_request_id` is whether `error` came with the id of the request that was sent.
fn classify_error(status: StatusCode, error: &RawValue, has_request_id: bool) -> UpstreamError {
    let error = RpcError::parse(error);
    let detail = error.as_ref().map_or_default(|error| format!(": {}", error.message));
    match error.map(|error| error.code) {
        _ if !is_rejection_status(status) => UpstreamError::Status(status, detail),
        Some(RpcErrorCode::UNSUPPORTED_VERSION) => {
            UpstreamError::UnsupportedVersion(status, detail)
        }
        Some(RpcErrorCode::PARSE_ERROR | RpcErrorCode::HEADER_MISMATCH) => {
            UpstreamError::NotDispatched(status, detail)
        }
        _ if has_request_id => UpstreamError::ErrorResponse(status, detail),
        _ => UpstreamError::Status(status, detail),
    }
}

/// The specification requires 404, but many servers return 400.
fn may_mean_lost_session(error: &UpstreamError) -> bool {
    matches!(error.get_status(), Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST))
}

/// Modern servers send these with a 4xx status. Other errors there are about the gateway's own request.
fn is_call_error(error: &RawValue) -> bool {
    RpcError::parse(error).is_some_and(|error| {
        matches!(
            error.code,
            RpcErrorCode::INVALID_PARAMS
                | RpcErrorCode::METHOD_NOT_FOUND
                | RpcErrorCode::MISSING_CAPABILITY
        )
    })
}
