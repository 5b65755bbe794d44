//! A call as a transport submits it, and as the stages see it.

use std::sync::Arc;

use http::Extensions;
use serde_json::value::RawValue;

use super::outcome::AdaptOutcome;
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::crypto::ContentDigest;
use crate::error::CallError;
use crate::ledger::Receipt;
use crate::policy::{CallTarget, EvaluatedCall, check_suspensions};
use crate::runtime::{AuthorizationService, AuthorizationState, Idempotency};
use crate::upstream::ForwardedRequest;

pub(crate) struct CallRequest<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) target: CallTarget<'a>,
    /// For a prompt or resource, the params that its server will get.
    pub(crate) arguments: Option<&'a RawValue>,
    pub(crate) forwarded: ForwardedRequest<'a>,
    pub(crate) session_id: Option<&'a str>,
    /// Whether the call may change later tool lists, which MCP forbids from 2026-07-28 on.
    pub(crate) uses_stored_session: bool,
    pub(crate) channel: Channel<'a>,
    /// Converts the outcome to the form that the client accepts, before it is recorded.
    pub(crate) adapt_outcome: Option<AdaptOutcome<'a>>,
}

/// How a call arrived.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Channel<'a> {
    Mcp,
    /// Through a REST route that is equivalent to the tool.
    Rest(Option<&'a Idempotency>),
    /// An admin's dry run as another principal, which has no session.
    Simulation,
    /// A proposer's settlement, which may contact a payment rail before it commits the reservations.
    Settlement,
}

/// A call that the config allows, with what the request stages have added.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent")]
pub(crate) struct Call<'a> {
    pub(crate) evaluated: EvaluatedCall<'a>,
    /// What is sent upstream besides the arguments.
    pub(crate) forwarded: ForwardedRequest<'a>,
    pub(crate) session_id: Option<&'a str>,
    pub(crate) uses_stored_session: bool,
    pub(crate) channel: Channel<'a>,
    /// Whether an earlier attempt to commit the reservations had a write conflict.
    pub(crate) is_retry: bool,
    /// Whether any request stage that applies requires a store.
    pub(crate) requires_store: bool,
    /// The text that an approver reviewed. It differs from the evaluated arguments at most in whitespace and
    /// key order, and is what is sent.
    pub(crate) approved_arguments: Option<Box<RawValue>>,
    /// Whether the reservations consume an approval. A `required` rule yields no permit without it.
    pub(crate) is_approved: bool,
    /// The call's approval request or review, which its records name as `lock`.
    pub(crate) approval_id: Option<String>,
    /// The proposal that reserves the call's price. A priced rule yields no permit without it.
    pub(crate) proposal_id: Option<String>,
    /// Values that a feature passes from its request stage to its result stage, by type.
    pub(crate) extensions: Extensions,
    /// Of the arguments as evaluated.
    pub(super) arguments_digest: ContentDigest,
    pub(super) start_receipt: Option<Receipt>,
}

impl<'a> CallRequest<'a> {
    /// A tool call with nothing to forward and no session.
    pub(crate) fn new(
        caller: &'a Caller,
        tool_name: &'a str,
        arguments: Option<&'a RawValue>,
        channel: Channel<'a>,
    ) -> Self {
        Self {
            caller,
            target: CallTarget::Tool(tool_name),
            arguments,
            forwarded: ForwardedRequest::default(),
            session_id: None,
            uses_stored_session: false,
            channel,
            adapt_outcome: None,
        }
    }
}

impl<'a> Channel<'a> {
    pub(crate) fn idempotency(self) -> Option<&'a Idempotency> {
        match self {
            Self::Rest(idempotency) => idempotency,
            Self::Mcp | Self::Simulation | Self::Settlement => None,
        }
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        evaluated: EvaluatedCall<'a>,
        request: CallRequest<'a>,
        session_id: Option<&'a str>,
        arguments_digest: ContentDigest,
    ) -> Self {
        Self {
            evaluated,
            forwarded: request.forwarded,
            session_id,
            uses_stored_session: request.uses_stored_session,
            channel: request.channel,
            is_retry: false,
            requires_store: false,
            approved_arguments: None,
            is_approved: false,
            approval_id: None,
            proposal_id: None,
            extensions: Extensions::new(),
            arguments_digest,
            start_receipt: None,
        }
    }

    pub(super) fn for_settlement(evaluated: EvaluatedCall<'a>) -> Self {
        let request =
            CallRequest::new(evaluated.caller(), &evaluated.tool().name, None, Channel::Settlement);
        let arguments_digest = ContentDigest::hash_text(evaluated.arguments().get());
        Self { requires_store: true, ..Self::new(evaluated, request, None, arguments_digest) }
    }

    pub(crate) fn caller(&self) -> &'a Caller {
        self.evaluated.caller()
    }

    pub(crate) fn tool(&self) -> &'a Tool {
        self.evaluated.tool()
    }

    /// The arguments exactly as they will be sent.
    pub(crate) fn arguments(&self) -> &RawValue {
        self.approved_arguments.as_deref().unwrap_or(self.evaluated.arguments())
    }

    /// Whether `tool.started` and the reservations were committed.
    pub(crate) fn has_started(&self) -> bool {
        self.start_receipt.is_some()
    }

    /// Reads the store, and refuses the call if its credential is revoked or a suspension applies.
    pub(crate) async fn check_authorization(
        &self,
        service: AuthorizationService<'_>,
    ) -> Result<Arc<AuthorizationState>, CallError> {
        let state = service.load_state_for(self.caller()).await?;
        self.check_suspensions(&state)?;
        Ok(state)
    }

    pub(super) fn check_suspensions(&self, state: &AuthorizationState) -> Result<(), CallError> {
        Ok(check_suspensions(&state.suspensions, |target| {
            target.matches_caller(self.caller())
                || self.evaluated.list_tools().any(|tool| target.matches_tool(tool))
        })?)
    }

    /// A call is recorded before it is sent if it may have side effects upstream or depends on stored state.
    pub(super) fn needs_start_record(&self) -> bool {
        let tool = self.tool();
        self.requires_store
            || self.caller().claims.revocable.is_some()
            || tool.get_server_config().is_some_and(|server| {
                !tool.is_read_only() || server.oauth.is_some() || server.uses_vault()
            })
    }
}
