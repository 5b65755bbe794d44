//! `POST /mcp`. The response is one JSON value, or an event stream if an upstream sends a notification first.

use std::mem::{DropGuard, take};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, StreamExt, stream};
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use tokio::sync::{mpsc, oneshot};

use super::body::LazyBody;
use super::metadata::finish_response;
use super::platform::record_denial_to_completion;
use super::routing::get_path;
use super::{Platform, RequestBody, event_stream};
use crate::api::{ApiError, Response, get_bearer_token, response};
use crate::auth::{AuthenticationError, Caller};
use crate::json;
use crate::memory::{Buffer, RequestMemory, Reservation};
use crate::protocol::headers::{JSON, PROTOCOL_VERSION};
use crate::runtime::{RequestContext, authenticate};
use crate::server::mcp::{self, McpRequestContext, Reply};

/// When the queue is full, a slow client delays only its own upstream request.
const MAX_QUEUED_NOTIFICATIONS: usize = 16;

struct AdmittedRequest {
    caller: Arc<Caller>,
    body: Bytes,
}

struct CompletedRequest {
    reply: Reply,
    /// Counts the body of `reply` until it has been sent.
    reservation: Option<Reservation>,
    /// Moved back out of the request's future, so that a call does not clone it.
    context: RequestContext,
}

/// Takes the headers out of `head`.
pub(super) async fn handle_request(
    context: RequestContext,
    head: &mut Parts,
    body: &mut LazyBody<impl RequestBody>,
    platform: &impl Platform,
) -> Response {
    let result = match admit_request(&context, head, body, platform).await {
        Ok(request) => return run_request(context, request, head, platform).await,
        Err(ApiError::BodyTooLarge(_)) => Ok(build_json_response(Reply::too_large(), None)),
        Err(error) => Err(error),
    };
    finish_response(result, &context, head)
}

/// Authenticates the caller, then reads the body. A refusal of an authenticated caller is recorded.
async fn admit_request(
    context: &RequestContext,
    head: &Parts,
    body: &mut LazyBody<impl RequestBody>,
    platform: &impl Platform,
) -> Result<AdmittedRequest, ApiError> {
    let caller = authenticate(context, get_bearer_token(head)).await?;
    let project = get_path(head).strip_prefix("/mcp/");
    let error = match Arc::clone(&caller).scope_to_endpoint(project) {
        Ok(caller) => {
            match body.read_and_admit(&caller.principal, platform, mcp::count_calls).await {
                Ok(body) => return Ok(AdmittedRequest { caller, body }),
                Err(error) => error,
            }
        }
        Err(error) => error.into(),
    };
    Err(record_denial_to_completion(context, caller, head, error, platform).await)
}

async fn run_request(
    context: RequestContext,
    request: AdmittedRequest,
    head: &mut Parts,
    platform: &impl Platform,
) -> Response {
    let (sender, mut notifications) = mpsc::channel(MAX_QUEUED_NOTIFICATIONS);
    let limits = platform.get_limits();
    let headers = take(&mut head.headers);
    let query = head.uri.query().map(str::to_owned);
    let work: BoxFuture<'static, CompletedRequest> = Box::pin(async move {
        let memory = RequestMemory::new(&request.caller.principal);
        let mcp = McpRequestContext {
            context: &context,
            caller: &request.caller,
            headers: Some(&headers),
            query: query.as_deref().unwrap_or(""),
            notifications: &sender,
            memory: &memory,
            limits,
        };
        let reply = mcp.handle_message(&request.body).await;
        let reservation = memory.into_reservation(&reply.body);
        CompletedRequest { reply, reservation, context }
    });

    // A client's disconnect drops this future, but the call must still write its record.
    let mut work = DropGuard::new(work, |work| platform.spawn_detached(work.map(drop).boxed()));
    let (first_notification, completed) = tokio::select! {
        biased;
        completed = &mut *work => (notifications.try_recv().ok(), Some(completed)),
        Some(notification) = notifications.recv() => (Some(notification), None),
    };
    let work = DropGuard::dismiss(work);
    let work = match completed {
        Some(CompletedRequest { reply, reservation, context }) if first_notification.is_none() => {
            return finish_response(Ok(build_json_response(reply, reservation)), &context, head);
        }
        Some(completed) => ready(completed).boxed(),
        None => work,
    };
    build_stream_response(first_notification, notifications, work, platform)
}

/// `reservation` is released when the body has been sent.
fn build_json_response(reply: Reply, reservation: Option<Reservation>) -> Response {
    let content_type = (!reply.body.is_empty()).then_some(JSON);
    let body = Buffer { bytes: reply.body, reservation };
    let mut response = response::build_full(reply.status, content_type, body);
    if reply.status == StatusCode::UNAUTHORIZED {
        response::add_challenge(&mut response, AuthenticationError::Invalid);
    }
    if let Some(scopes) = &reply.required_scopes {
        add_scope_challenge(&mut response, scopes);
    }
    if let Some(revision) = reply.revision {
        let version = HeaderValue::from_static(revision.as_str());
        response.headers_mut().insert(PROTOCOL_VERSION, version);
    }
    response
}

fn add_scope_challenge(response: &mut Response, scopes: &str) {
    // A provider's scope can be any text, and must not terminate the quoted string.
    let is_unquotable =
        |character: char| !matches!(character, ' '..='~') || matches!(character, '"' | '\\');
    let scopes = scopes.replace(is_unquotable, "");
    let challenge = format!(
        r#"Bearer realm="governed-mcp-gateway", error="insufficient_scope", scope="{scopes}""#
    );
    if let Ok(challenge) = challenge.try_into() {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
}

/// Streams `first_notification`, the remaining `notifications`, and then the reply of `work`.
fn build_stream_response(
    first_notification: Option<Buffer>,
    mut notifications: mpsc::Receiver<Buffer>,
    work: BoxFuture<'static, CompletedRequest>,
    platform: &impl Platform,
) -> Response {
    let (reply_sender, reply_receiver) = oneshot::channel();
    let (body_guard, body_dropped) = oneshot::channel::<()>();
    platform.spawn_detached(Box::pin(async move {
        let CompletedRequest { reply, reservation, context } = work.await;
        // A slow client must not keep the snapshot alive.
        drop(context);
        _ = reply_sender.send(Buffer { bytes: reply.body, reservation });
        // A platform may freeze the process when this task ends, so it waits until the body is sent.
        _ = body_dropped.await;
    }));
    let reply = stream::once(reply_receiver).filter_map(|reply| ready(reply.ok()));
    let messages = stream::iter(first_notification)
        .chain(stream::poll_fn(move |context| notifications.poll_recv(context)))
        .chain(reply);
    event_stream::build_response(messages.map(move |message| {
        let _captured = &body_guard;
        frame_event(message)
    }))
}

/// Frames `message` in place, since its reservation would not cover a copy.
fn frame_event(message: Buffer) -> Bytes {
    let mut bytes = json::into_line(message.bytes);
    bytes.splice(..0, *b"event: message\ndata: ");
    bytes.push(b'\n');
    Buffer { bytes, reservation: message.reservation }.into()
}
