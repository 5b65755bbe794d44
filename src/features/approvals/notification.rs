//! Reports the status of an approval request: to the agent as an error, and to approvers by webhook.

use serde_json::json;

use super::model::{ApprovalRequest, ApprovalStatus};
use super::webhook::Webhook;
use crate::error::{
    ApprovalLocation, CallError, DenialReason, ErrorCode, ErrorDetail, PendingApproval,
};
use crate::runtime::{FeatureState, ReadOnlyContext, Snapshot};
use crate::upstream::UpstreamConfigError;

/// `None` if the config has no `approvals.webhook`.
struct WebhookState(Option<Result<Webhook, UpstreamConfigError>>);

impl FeatureState for WebhookState {
    fn build(snapshot: &Snapshot) -> Self {
        Self(Webhook::new(&snapshot.upstreams.context))
    }
}

/// Returns the error for a call that `request` does not authorize: it is pending, rejected, used or expired.
pub(crate) fn build_approval_error(
    context: &ReadOnlyContext,
    request: &ApprovalRequest,
) -> CallError {
    match (request.get_status(context.now()), &request.decision) {
        (ApprovalStatus::Pending, _) => build_pending_error(context, request),
        // It was countersigned just after its proposal was read as pending.
        (ApprovalStatus::Approved, _) if request.proposal.is_some() => {
            build_pending_error(context, request)
        }
        (ApprovalStatus::Rejected, Some(decision)) => {
            let notes = decision.notes.as_ref().map_or_default(|notes| format!(": {notes}"));
            CallError::denied(
                DenialReason::ApprovalRejected,
                format!("{} rejected this call{notes}", decision.decided_by),
                "Do not send it again as it is.",
            )
        }
        _ if request.used_at.is_some() => CallError::denied(
            DenialReason::ApprovalUsed,
            "an identical call has just used this approval",
            "Send it again only if it must run a second time.",
        ),
        _ => CallError::denied(
            DenialReason::ApprovalExpired,
            "the request for approval has expired",
            "Send the same call again to ask anew.",
        ),
    }
}

/// Posts `request`, with a proposal's `terms`, to the webhook. A failure is only logged. The arguments are
/// left out, since the receiver is usually a chat channel.
pub(crate) async fn send_webhook(
    context: &ReadOnlyContext,
    request: &ApprovalRequest,
    terms: Option<&str>,
) {
    let state = context.snapshot.get_state::<WebhookState>();
    let Some(Ok(webhook)) = &state.0 else { return };
    let location = build_location(context, &request.id);
    let (location_text, url) = match &location {
        ApprovalLocation::Url(url) => (url, Some(url)),
        ApprovalLocation::Command(command) => (command, None),
    };
    let policy = request.policy.as_ref().map_or_default(|policy| format!(" under {policy}"));
    let action = match terms {
        Some(terms) => format!("{terms} ({})", request.tool),
        None => request.tool.clone(),
    };
    let text =
        format!("{} needs approval for {action}{policy}: {location_text}", request.principal);
    let body = json!({
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "event": "approval.requested",
        "lockId": request.id,
        "proposalId": request.proposal,
        "principal": request.principal,
        "tool": request.tool,
        "policy": request.policy,
        "expiresAt": request.expires_at,
        "url": url,
    });
    let signing_key = context.keyring().signing_key();
    let result = webhook.post(signing_key, &request.id, body.to_string(), context.now()).await;
    if let Err(error) = result {
        tracing::warn!("the approvals webhook {error}");
    }
}

pub(crate) fn list_config_errors(context: &ReadOnlyContext) -> Vec<String> {
    match &context.snapshot.get_state::<WebhookState>().0 {
        Some(Err(error)) => vec![format!("the approvals webhook is disabled: {error}")],
        Some(Ok(_)) | None => Vec::new(),
    }
}

pub(super) fn build_pending_error(
    context: &ReadOnlyContext,
    request: &ApprovalRequest,
) -> CallError {
    CallError::PendingHuman(Box::new(PendingApproval {
        lock_id: request.id.clone(),
        proposal_id: request.proposal.clone(),
        policy: request.policy.clone(),
        expires_at: request.expires_at,
        location: build_location(context, &request.id),
        detail: ErrorDetail::new(
            ErrorCode::forbidden(DenialReason::ApprovalPending),
            "a person must approve this call first",
            "Tell the person you work for, then send exactly the same call again.",
        ),
    }))
}

fn build_location(context: &ReadOnlyContext, request_id: &str) -> ApprovalLocation {
    match context.build_url(&format!("/#/inbox/{request_id}")) {
        Ok(url) => ApprovalLocation::Url(url),
        Err(_) => ApprovalLocation::Command(format!("governed-mcp approvals approve {request_id}")),
    }
}
