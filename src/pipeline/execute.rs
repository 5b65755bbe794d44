//! Runs a permitted call on its built-in tool or its upstream server.

use futures_util::future::BoxFuture;

use super::notifications::NotificationForwarder;
use super::{
    Completion, DispatchState, Outcome, Permit, Pipeline, ToolContext, ToolEntry,
    convert_upstream_error,
};
use crate::error::CallError;
use crate::ledger::Transaction;
use crate::protocol::ToolResult;
use crate::runtime::{AuthorizationState, RequestContext, get_server};
use crate::upstream::{RedactionCounts, Reply, Server, UpstreamCall, UpstreamError};

/// Sends a call to a server that uses OAuth. The outer error means that the call was not sent.
pub(crate) type OAuthExecutor =
    for<'a> fn(
        &'a RequestContext,
        &'a UpstreamSender<'a>,
    ) -> BoxFuture<'a, Result<Result<Reply, UpstreamError>, CallError>>;

/// The only way to send a client's call upstream.
pub(crate) struct UpstreamSender<'a> {
    pub(crate) permit: Permit<'a>,
    notifications: NotificationForwarder<'a>,
    redactions: RedactionCounts,
}

impl UpstreamSender<'_> {
    #[expect(clippy::disallowed_methods, reason = "the sender holds a permit")]
    pub(crate) async fn send_to(&self, server: &Server) -> Result<Reply, UpstreamError> {
        let call = UpstreamCall {
            method: self.permit.evaluated.method().as_str(),
            caller: self.permit.caller(),
            tool: self.permit.tool(),
            arguments: self.permit.arguments(),
            forwarded: &self.permit.forwarded,
            notifications: &self.notifications,
        };
        server.send(&call, &self.redactions).await
    }
}

pub(super) async fn execute_call(
    pipeline: &Pipeline,
    context: &RequestContext,
    permit: Permit<'_>,
    state: Option<&AuthorizationState>,
) -> Completion {
    if let Some(tool) = pipeline.find_builtin(&permit) {
        return execute_builtin(context, permit, tool).await;
    }
    let sender = UpstreamSender {
        permit,
        notifications: NotificationForwarder {
            call: permit.call(),
            stages: pipeline.result_stages,
        },
        redactions: RedactionCounts::default(),
    };
    let tool = permit.tool();
    let sent = if tool.get_server_config().is_some_and(|server| server.oauth.is_some()) {
        (pipeline.oauth_executor)(context, &sender).await
    } else {
        match get_server(context, tool.server(), permit.caller().org(), state).await {
            Ok(server) => Ok(sender.send_to(&server).await),
            Err(error) => Err(error.into()),
        }
    };
    let (outcome, dispatch) = match sent {
        Ok(Ok(Reply::Result(result))) => {
            (Outcome::Result(ToolResult::from_upstream(result)), DispatchState::Sent)
        }
        Ok(Ok(Reply::Error(error))) => (Outcome::Error(error), DispatchState::Sent),
        Ok(Err(error)) => {
            let dispatch =
                if error.may_have_run() { DispatchState::Unknown } else { DispatchState::Sent };
            (Outcome::Refused(convert_upstream_error(&error, tool.server(), tool)), dispatch)
        }
        Err(error) => return Completion::new(Outcome::Refused(error)),
    };
    Completion {
        dispatch,
        redaction_counts: sender.redactions.into_counts(),
        ..Completion::new(outcome)
    }
}

async fn execute_builtin(
    context: &RequestContext,
    permit: Permit<'_>,
    tool: &ToolEntry,
) -> Completion {
    let mut transaction = Transaction::default();
    let mut denial = None;
    let tool_context =
        ToolContext { context, permit, transaction: &mut transaction, denial: &mut denial };
    let outcome = (tool.run)(tool_context).await.map_or_else(Outcome::Refused, Outcome::Result);
    let dispatch = if outcome.may_have_run() {
        DispatchState::Unknown
    } else if permit.tool().is_read_only() {
        DispatchState::NotSent
    } else {
        DispatchState::Sent
    };
    Completion { dispatch, transaction, denial, ..Completion::new(outcome) }
}
