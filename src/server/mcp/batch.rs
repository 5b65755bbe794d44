//! A JSON-RPC batch, whose response has a bounded size.

use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use serde_json::value::RawValue;

use super::budget::ResponseBudget;
use super::{McpRequestContext, Reply, envelope, negotiation};
use crate::protocol::Revision;

pub(super) async fn handle_batch(mcp: &McpRequestContext<'_>, body: &[u8]) -> Reply {
    let messages = match parse_messages(mcp.headers, body) {
        Ok(messages) => messages,
        Err(reply) => return mcp.record_bad_request(reply).await,
    };
    // Created before any call starts, so that upstream connections see that the calls share it.
    let reservation = mcp.memory.get_reservation();
    let budget = ResponseBudget::for_batch(mcp.limits, messages.len(), reservation);
    let calls = messages
        .iter()
        .map(|message| async { mcp.handle_single_message(message.get(), &budget).await.body });
    match join_bodies(join_all(calls).await) {
        Some(body) => Reply::new(StatusCode::OK, Some(Revision::V2025_03_26), body),
        None => Reply::accepted(),
    }
}

fn parse_messages<'a>(
    headers: Option<&HeaderMap>,
    body: &'a [u8],
) -> Result<Vec<&'a RawValue>, Reply> {
    match negotiation::read_revision_header(headers) {
        Ok(Some(revision)) if !revision.allows_batches() => {
            let message = format!("MCP {revision} has no batches; send each message alone");
            Err(Reply::invalid_request(None, message))
        }
        Ok(_) => envelope::parse_batch(body),
        Err(error) => Err(Reply::bad_request(None, &error)),
    }
}

/// Returns a JSON array, or `None` if every body is empty. Each body is freed as soon as it is copied.
fn join_bodies(mut bodies: Vec<Vec<u8>>) -> Option<Vec<u8>> {
    bodies.retain(|body| !body.is_empty());
    if bodies.is_empty() {
        return None;
    }
    let total_bytes: usize = bodies.iter().map(|body| body.len() + 1).sum();
    // The spare capacity lets a transport frame the array without reallocating.
    let mut array = Vec::with_capacity(total_bytes + 64);
    for body in bodies {
        array.push(if array.is_empty() { b'[' } else { b',' });
        array.extend(body);
    }
    array.push(b']');
    Some(array)
}
