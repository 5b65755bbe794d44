//! A call to a server, the request metadata that is forwarded with it, and its notifications.

use std::borrow::Cow;
use std::future::pending;

use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::auth::Caller;
use crate::catalog::Tool;
use crate::json::Object;
use crate::memory::{Buffer, RequestMemory};
use crate::protocol::LogLevel;

/// An authorized request to a server.
#[derive(Clone, Copy)]
pub(crate) struct UpstreamCall<'a> {
    pub(crate) method: &'static str,
    pub(crate) caller: &'a Caller,
    pub(crate) tool: &'a Tool,
    /// The tool's arguments for `tools/call`, and the params for any other `method`.
    pub(crate) arguments: &'a RawValue,
    pub(crate) forwarded: &'a ForwardedRequest<'a>,
    pub(crate) notifications: &'a dyn NotificationSink,
}

/// Receives the notifications that a server sends during a call.
pub(crate) trait NotificationSink: Sync {
    fn send(&self, notification: Notification) -> BoxFuture<'_, ()>;
}

/// A progress or log notification. A sink receives `params` scrubbed and redacted.
#[derive(Debug)]
pub(crate) struct Notification {
    pub(crate) is_progress: bool,
    pub(crate) params: Object<'static>,
}

/// The parts of a client's request that accompany its arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct ForwardedRequest<'a> {
    /// The params that the gateway does not interpret.
    pub(crate) params: Object<'a>,
    pub(crate) meta: Object<'a>,
    /// `Mcp-Param-*` headers that the pinned schema does not declare.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// A modern client's capabilities, without those that the gateway cannot forward.
    pub(crate) capabilities: Option<Cow<'a, RawValue>>,
    /// The minimum level of log notification that the client requested.
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) client_stream: Option<ClientStream<'a>>,
    /// Shortly before the host platform terminates the request.
    pub(crate) deadline: Option<Instant>,
    /// Keeps a large response's memory reserved until the client has received it.
    pub(crate) memory: Option<&'a RequestMemory<'a>>,
}

/// The response stream of a client whose request is in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClientStream<'a> {
    /// Takes serialized notifications. It closes when the client disconnects.
    pub(crate) sender: &'a mpsc::Sender<Buffer>,
    pub(crate) accepts_notifications: bool,
    pub(crate) cancels_on_disconnect: bool,
}

impl ForwardedRequest<'_> {
    /// Completes when the client disconnects, in any revision.
    pub(crate) async fn wait_for_disconnect(&self) {
        match self.client_stream {
            Some(stream) => stream.sender.closed().await,
            None => pending().await,
        }
    }

    /// Completes when the client disconnects, if that cancels the request in its revision.
    pub(super) async fn wait_for_cancellation(&self) {
        match self.client_stream {
            Some(stream) if stream.cancels_on_disconnect => stream.sender.closed().await,
            _ => pending().await,
        }
    }
}
