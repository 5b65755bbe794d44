//! Refuses a gated project's tools until the session has called `begin_session`.

use super::session::SessionService;
use crate::error::{CallError, DenialReason};
use crate::pipeline::{Call, Channel, RequestStage, StageFuture, Verdict};
use crate::policy::EvaluatedCall;
use crate::protocol::Method;
use crate::runtime::ReadOnlyContext;

#[derive(Debug)]
pub(crate) struct GateStage;

impl RequestStage for GateStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        call.method() == Method::CallTool && call.caller().access.is_gated(call.tool())
    }

    fn requires_store(&self) -> bool {
        false
    }

    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(async move {
            // An admin's dry run assumes that the principal has read the instructions, and a retry has
            // passed the gate already.
            if matches!(call.channel, Channel::Simulation) || call.is_retry {
                return Ok(Verdict::Allowed);
            }
            let session =
                SessionService::for_call(context, call).load_session(call.session_id).await;
            if session.selection.is_gate_open {
                return Ok(Verdict::Allowed);
            }
            Err(CallError::denied(
                DenialReason::GateClosed,
                "this project's instructions must be read first",
                "Call begin_session, then run this tool through context_call with the sessionId that it returns.",
            ))
        })
    }
}
