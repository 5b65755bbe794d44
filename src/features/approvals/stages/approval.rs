//! Holds a call until an approver allows it. No process has to wait for the decision: the same call, sent
//! again to any instance, finds its approval request.

use std::time::Duration;

use tokio::time::Instant;

use crate::config::Mode;
use crate::crypto::Sha256Digest;
use crate::error::{CallError, RequestError};
use crate::features::approvals::error::ApprovalError;
use crate::features::approvals::held_call::{build_review_payload, restore_held_call};
use crate::features::approvals::model::{
    ApprovalKind, ApprovalRequest, ApprovalStatus, CallApprovalIndex,
};
use crate::features::approvals::notification::{
    build_approval_error, build_pending_error, send_webhook,
};
use crate::features::approvals::queue::{create_request, prepare_enqueue};
use crate::json;
use crate::ledger::{Event, Transaction};
use crate::pipeline::{Call, REQUEST_STATE_KEY, RequestStage, StageFuture, Verdict};
use crate::policy::EvaluatedCall;
use crate::runtime::{
    AuthorizationService, Poller, ReadOnlyContext, RequestContext, RetryError, retry_on_conflict,
};
use crate::store::{ReadOnlyStore, Row, StoreError, Version, Write};
use crate::time::Time;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long after a request expires the next one for an identical call still gets `identicalRanAt`.
const DUPLICATE_CALL_WINDOW: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(crate) struct ApprovalStage;

enum ApprovalLookup {
    /// The call's request, which is unused and unexpired.
    Active(Box<Row<ApprovalRequest>>),
    Absent(CallHistory),
}

/// The state of the [`CallApprovalIndex`] row of a call that needs a new request.
struct CallHistory {
    index_id: String,
    index_version: Version,
    identical_ran_at: Option<Time>,
}

impl RequestStage for ApprovalStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        call.source().mode() == Mode::Required
    }

    fn requires_store(&self) -> bool {
        true
    }

    fn explain(&self, _call: &EvaluatedCall<'_>) -> Verdict {
        Verdict::PendingHuman
    }

    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(async move {
            let store = context.get_store(call.caller().org())?;
            let ApprovalLookup::Active(row) = find_request(context, store, call).await? else {
                return Ok(Verdict::PendingHuman);
            };
            if row.value.get_status(context.now()) != ApprovalStatus::Approved {
                return Err(build_approval_error(context, &row.value));
            }
            Ok(Verdict::Allowed)
        })
    }

    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            let poller = Poller::new(POLL_INTERVAL, compute_wait_timeout(context, call));
            let store = context.get_store(call.caller().org())?;
            check_authorization(context, call).await?;
            let row = get_or_create_request(context, store, call).await?;
            // The request is bound to `requestState`, but does not store it.
            restore_held_call(context, &row.value, &[REQUEST_STATE_KEY], call);
            let row = wait_for_decision(context, store, call, row, poller).await?;
            reservations.writes.push(consume_approval(context, row)?);
            call.is_approved = true;
            Ok(())
        })
    }
}

fn compute_wait_timeout(context: &ReadOnlyContext, call: &Call<'_>) -> Duration {
    if call.is_retry {
        return Duration::ZERO;
    }
    let timeout = context.settings().approvals.wait_timeout();
    match call.forwarded.deadline {
        // Half of the remaining time is left for the call itself.
        Some(deadline) => timeout.min(deadline.saturating_duration_since(Instant::now()) / 2),
        None => timeout,
    }
}

async fn check_authorization(context: &RequestContext, call: &Call<'_>) -> Result<(), CallError> {
    call.check_authorization(AuthorizationService::new(context, call.caller().org())?).await?;
    Ok(())
}

/// An approval is bound to the caller, the pinned tool, the rule, the arguments and the params.
async fn find_request(
    context: &ReadOnlyContext,
    store: ReadOnlyStore,
    call: &Call<'_>,
) -> Result<ApprovalLookup, StoreError> {
    let arguments = json::canonicalize(call.evaluated.arguments().get());
    let params = json::canonicalize(json::to_raw(&call.forwarded.params).get());
    let binding = (
        &call.caller().binding,
        call.tool().format_stable_name(),
        call.tool().compute_content_digest(),
        call.evaluated.source().rule_config(),
        [arguments, params],
    );
    let index_id = Sha256Digest::hash_json(&binding).to_string();
    let index_row = store.read::<CallApprovalIndex>(&index_id).await?;
    let mut identical_ran_at = None;
    if let Some(index_row) = &index_row
        && let Some(row) = store.read::<ApprovalRequest>(&index_row.value.request_id).await?
    {
        if row.value.is_active(context.now()) {
            return Ok(ApprovalLookup::Active(Box::new(row)));
        }
        identical_ran_at = row.value.used_at.or(row.value.identical_ran_at);
    }
    let index_version = Version::from_row(index_row.as_ref());
    Ok(ApprovalLookup::Absent(CallHistory { index_id, index_version, identical_ran_at }))
}

async fn get_or_create_request(
    context: &RequestContext,
    store: ReadOnlyStore,
    call: &Call<'_>,
) -> Result<Row<ApprovalRequest>, CallError> {
    retry_on_conflict(|| async move {
        // A new request is read back, since consuming it takes the version of its row.
        loop {
            match find_request(context, store, call).await? {
                ApprovalLookup::Active(row) => return Ok(*row),
                ApprovalLookup::Absent(history) => {
                    submit_request(context, store, call, history).await?;
                }
            }
        }
    })
    .await
}

/// Commits a new request, and then notifies the approvers.
async fn submit_request(
    context: &RequestContext,
    store: ReadOnlyStore,
    call: &Call<'_>,
    history: CallHistory,
) -> Result<(), CallError> {
    let payload = build_review_payload(call);
    let mut request = create_request(context, ApprovalKind::Approval, &call.evaluated, payload)?;
    request.identical_ran_at = history.identical_ran_at;
    let entry = request.to_ledger_entry(Event::APPROVAL_REQUESTED, context.keyring(), store.org);
    let mut transaction = Transaction::new(entry, prepare_enqueue(context, store, &request).await?);
    let index = CallApprovalIndex { request_id: request.id.clone() };
    transaction.writes.push(
        Write::replace(&history.index_id, history.index_version, &index)
            .with_ttl(context.settings().approvals.ttl() + DUPLICATE_CALL_WINDOW),
    );
    let committed = context.commit(call.caller(), transaction).await;
    committed.map_err(|error| RequestError::from(error).into_unavailable())?;
    send_webhook(context, &request, None).await;
    Ok(())
}

/// Returns the request once it is no longer pending, or `poller` has timed out.
async fn wait_for_decision(
    context: &RequestContext,
    store: ReadOnlyStore,
    call: &Call<'_>,
    mut row: Row<ApprovalRequest>,
    poller: Poller,
) -> Result<Row<ApprovalRequest>, CallError> {
    while row.value.get_status(context.now()) == ApprovalStatus::Pending {
        let is_poll_due = tokio::select! {
            is_poll_due = poller.wait() => is_poll_due,
            // A disconnected client would not get the result, so the approval is left for its retry.
            () = call.forwarded.wait_for_disconnect() => return Err(build_pending_error(context, &row.value)),
        };
        if !is_poll_due {
            break;
        }
        row = store.read(&row.id).await?.ok_or(RetryError::Contended)?;
        if row.value.get_status(context.now()) == ApprovalStatus::Approved {
            check_authorization(context, call).await?;
            let snapshot = &context.snapshot;
            if snapshot.is_replaced() || !call.evaluated.has_same_rule(&snapshot.rules)? {
                return Err(ApprovalError::RuleChanged.into());
            }
        }
    }
    Ok(row)
}

/// Returns the write that marks the request as used. Fails unless it is approved, unused and unexpired.
fn consume_approval(
    context: &ReadOnlyContext,
    mut row: Row<ApprovalRequest>,
) -> Result<Write, CallError> {
    let now = context.now();
    if row.value.get_status(now) != ApprovalStatus::Approved || !row.value.is_active(now) {
        return Err(build_approval_error(context, &row.value));
    }
    row.value.used_at = Some(now);
    Ok(row.value.prepare_update(row.version, &context.settings().approvals, now))
}
