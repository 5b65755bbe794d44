//! Multi-round-trip requests. A server's `requestState` reaches the client inside a token that only the
//! same caller can send back, for the same request, within an hour.

use std::future::ready;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Call, Completion, Outcome, ResultStage, StageFuture};
use crate::crypto::Signed;
use crate::error::CallError;
use crate::json;
use crate::runtime::{ReadOnlyContext, RequestContext};

pub(crate) const REQUEST_STATE_KEY: &str = "requestState";
const TOKEN_TTL: Duration = Duration::from_hours(1);

/// Replaces the `requestState` of an `input_required` result with a signed token.
#[derive(Debug)]
pub(crate) struct RequestStateStage;

#[derive(Serialize, Deserialize)]
struct ServerState(Box<RawValue>);

impl Signed for ServerState {
    const PREFIX: &'static str = "gmcpq_";
}

impl ResultStage for RequestStateStage {
    fn applies_to(&self, _call: &Call<'_>, completion: &Completion) -> bool {
        completion.outcome.needs_input()
    }

    fn process_result<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a Call<'_>,
        completion: &'a mut Completion,
    ) -> StageFuture<'a, ()> {
        if let Outcome::Result(result) = &mut completion.outcome
            && let Some(state) = result.payload.get(REQUEST_STATE_KEY)
        {
            let expires_at = context.now().saturating_add(TOKEN_TTL);
            let token = ServerState(state.to_owned()).sign(
                context.keyring(),
                &build_binding(call),
                expires_at,
            );
            result.payload.set(REQUEST_STATE_KEY, json::to_raw(&token));
        }
        Box::pin(ready(Ok(())))
    }
}

/// Replaces the token in the forwarded params with the server's own state.
pub(super) fn unwrap_request_state(
    context: &ReadOnlyContext,
    call: &mut Call<'_>,
) -> Result<(), CallError> {
    let params = &call.forwarded.params;
    if params.get(REQUEST_STATE_KEY).is_none_or(|state| state.get() == "null") {
        return Ok(());
    }
    let token = params.get_str(REQUEST_STATE_KEY).ok_or(CallError::StaleState)?;
    let (ServerState(state), _) =
        ServerState::verify(context.keyring(), &build_binding(call), &token, context.now())
            .map_err(|_| CallError::StaleState)?;
    call.forwarded.params.set(REQUEST_STATE_KEY, state);
    Ok(())
}

fn build_binding(call: &Call<'_>) -> String {
    json::to_raw(&(&call.caller().binding, &call.tool().name, call.arguments_digest)).to_string()
}
