//! Serves MCP to clients of every revision, on any transport, with no state between requests.

mod adaptation;
mod batch;
mod budget;
mod call_tool;
mod completion;
mod dispatch;
mod envelope;
mod forwarding;
mod list_tools;
mod negotiation;
mod params;
mod prompts;
mod reply;
mod resources;
mod responder;
mod telemetry;

use http::HeaderMap;
use serde_json::json;
use tokio::sync::mpsc;

pub(crate) use budget::Limits;
pub(crate) use reply::Reply;

use self::budget::ResponseBudget;
use self::envelope::IncomingMessage;
use self::responder::Responder;
use crate::auth::Caller;
use crate::error::{DenialReason, RequestError};
use crate::memory::{Buffer, RequestMemory};
use crate::protocol::{RpcError, RpcErrorCode};
use crate::runtime::{RequestContext, record_denied_request};

/// The caller of one message or batch, and what its transport provides besides the body.
#[derive(Debug)]
pub(crate) struct McpRequestContext<'a> {
    pub(crate) context: &'a RequestContext,
    pub(crate) caller: &'a Caller,
    /// `None` under stdio.
    pub(crate) headers: Option<&'a HeaderMap>,
    /// The URL's query string, which can add tools to a list.
    pub(crate) query: &'a str,
    /// Takes serialized notifications. It closes when the client disconnects.
    pub(crate) notifications: &'a mpsc::Sender<Buffer>,
    pub(crate) memory: &'a RequestMemory<'a>,
    pub(crate) limits: Limits,
}

/// Returns the number of concurrent calls that `body` can start.
pub(crate) fn count_calls(body: &[u8]) -> usize {
    if !envelope::is_batch(body) {
        return 1;
    }
    envelope::parse_batch(body).map_or(1, |messages| messages.len())
}

/// Returns the reply to `body` when its sender could not be authenticated.
pub(crate) fn reject_message(body: &[u8], error: &RequestError) -> Reply {
    match envelope::decode_utf8(body).and_then(envelope::parse_message) {
        Ok(IncomingMessage::Request(request)) => Reply::auth_failure(Some(request.id), error),
        Ok(IncomingMessage::Ignored) => Reply::accepted(),
        Err(_) => Reply::auth_failure(None, error),
    }
}

impl McpRequestContext<'_> {
    /// Handles one message or one batch.
    pub(crate) async fn handle_message(&self, body: &[u8]) -> Reply {
        if envelope::is_batch(body) {
            return Box::pin(batch::handle_batch(self, body)).await;
        }
        match envelope::decode_utf8(body) {
            Ok(text) => {
                let budget = ResponseBudget::for_message(self.limits);
                self.handle_single_message(text, &budget).await
            }
            Err(reply) => self.record_bad_request(reply).await,
        }
    }

    /// For a message that exceeds `MAX_MESSAGE_BYTES` and was not read.
    pub(crate) async fn refuse_oversized_message(&self) -> Reply {
        self.record_denial("mcp", DenialReason::TooLarge).await;
        Reply::too_large()
    }

    async fn handle_single_message(&self, text: &str, budget: &ResponseBudget<'_>) -> Reply {
        let request = match envelope::parse_message(text) {
            Ok(IncomingMessage::Request(request)) => request,
            Ok(IncomingMessage::Ignored) => return Reply::accepted(),
            Err(reply) => return self.record_bad_request(reply).await,
        };
        let id = request.id;
        let revision = match negotiation::negotiate_revision(&request, self.headers) {
            Ok(revision) => revision,
            Err(error) => {
                return self.record_bad_request(Reply::bad_request(Some(id), &error)).await;
            }
        };
        if budget.is_batch() && (!revision.allows_batches() || request.method == "initialize") {
            let message = "this request cannot be part of a batch; send it alone";
            return self.record_bad_request(Reply::invalid_request(Some(id), message)).await;
        }

        let budget = budget.start_message();
        let responder = Responder { id, revision, budget: &budget };
        let reply = match self.context.runtime().telemetry {
            Some(exporter) => {
                Box::pin(telemetry::dispatch_with_span(self, request, responder, exporter)).await
            }
            None => dispatch::dispatch_request(self, request, responder).await,
        };
        enforce_size_limit(reply, responder)
    }

    async fn record_bad_request(&self, reply: Reply) -> Reply {
        self.record_denial("mcp", DenialReason::BadRequest).await;
        reply
    }

    async fn record_denial(&self, method: &str, reason: DenialReason) {
        Box::pin(record_denied_request(self.context, self.caller, method, reason)).await;
    }
}

/// Replaces a `reply` that the platform would reject with an uninformative error of its own. A call's
/// result always fits, because `adapt_outcome` has reserved its bytes.
fn enforce_size_limit(reply: Reply, responder: Responder<'_>) -> Reply {
    if responder.budget.try_grow_to(responder.budget.measure_size(&reply.body)) {
        return reply;
    }
    let message = format!(
        "the request was executed, but its response of {} bytes is too large for this platform or batch; request less data",
        reply.body.len()
    );
    let error = RpcError::new(RpcErrorCode::INTERNAL_ERROR, message);
    responder.build_error(&error.with_data(&json!({ "mayHaveRun": true })))
}
