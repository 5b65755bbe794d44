//! Adapts an outcome to its client's revision and size limit, before the call's record is written.

use serde_json::value::RawValue;

use super::responder::Responder;
use crate::auth::Caller;
use crate::json::{self, Object};
use crate::pipeline::{Outcome, Undeliverable};
use crate::protocol::{Method, RpcError, RpcErrorCode, ToolResult};

/// The JSON-RPC envelope and the gateway's metadata, without the id and the principal.
const ENVELOPE_BYTES: usize = 2 << 10;
/// The quotes, colon and comma of one member, allowing for escaping.
const MEMBER_OVERHEAD_BYTES: usize = 8;

pub(super) fn adapt_outcome(
    outcome: &mut Outcome,
    method: Method,
    caller: &Caller,
    responder: Responder<'_>,
) -> Result<(), Undeliverable> {
    let is_modern = responder.revision.is_modern();
    let measure_size = |text: &str| responder.budget.measure_size(text.as_bytes());
    let content_bytes = match outcome {
        Outcome::Result(result) => {
            adapt_result(result, method, is_modern)?;
            let members = result.payload.iter().chain(result.meta.iter());
            members
                .map(|(key, value)| {
                    measure_size(key) + measure_size(value.get()) + MEMBER_OVERHEAD_BYTES
                })
                .sum()
        }
        Outcome::Error(error) => {
            if is_modern {
                adapt_error(error);
            }
            measure_size(error.get())
        }
        Outcome::Refused(_) => return Ok(()),
    };
    let envelope_bytes = ENVELOPE_BYTES
        + measure_size(responder.id.get())
        + measure_size(caller.principal_json.get());
    if responder.budget.try_grow_to(content_bytes + envelope_bytes) {
        Ok(())
    } else {
        Err(Undeliverable::TooLarge(content_bytes))
    }
}

fn adapt_result(
    result: &mut ToolResult,
    method: Method,
    is_modern: bool,
) -> Result<(), Undeliverable> {
    if result.needs_input() {
        return if is_modern { Ok(()) } else { Err(Undeliverable::NeedsInput) };
    }
    if !is_modern && method == Method::CallTool {
        result.adapt_for_legacy_client();
    }
    if is_modern && method == Method::ReadResource {
        let ttl_ms = result.payload.get_as::<u64>("ttlMs").ok().flatten().unwrap_or(0);
        result.payload.set("ttlMs", json::to_raw(&ttl_ms));
        result.payload.set("cacheScope", json::to_raw("private"));
    }
    Ok(())
}

/// MCP 2026-07-28 reports a missing resource as `INVALID_PARAMS`.
fn adapt_error(error: &mut Box<RawValue>) {
    if RpcError::parse(error).is_some_and(|error| error.code == RpcErrorCode::RESOURCE_NOT_FOUND)
        && let Ok(mut members) = Object::parse(error.get())
    {
        members.set("code", json::to_raw(&RpcErrorCode::INVALID_PARAMS));
        *error = json::to_raw(&members);
    }
}
