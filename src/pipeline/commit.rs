//! The two commits of a call.

use super::record::CallRecord;
use super::{Call, CallResponse, Completion, DispatchState, Outcome};
use crate::auth::Caller;
use crate::error::{CallError, DomainError, ErrorCode, ErrorDetail};
use crate::ledger::{LedgerError, Transaction};
use crate::log::FailureCounter;
use crate::runtime::{RequestContext, RetryableError};
use crate::store::Version;

static DEFERRED_WRITE_FAILURES: FailureCounter =
    FailureCounter::new("storing the outcome of a lock");

/// An attempt to start a call, returned with its error so that the refusal's record can name its approval request.
pub(super) struct FailedAttempt<'a> {
    pub(super) call: Call<'a>,
    pub(super) error: CallError,
}

impl RetryableError for Box<FailedAttempt<'_>> {
    fn is_write_conflict(&self) -> bool {
        self.error.is_write_conflict()
    }

    fn into_contended(self) -> Self {
        Self::new(FailedAttempt { call: self.call, error: self.error.into_contended() })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the call was not sent, but its approval, limit or price may be used up: {0}")]
struct ReservationsUnknown(LedgerError);

impl DomainError for ReservationsUnknown {
    fn code(&self) -> ErrorCode {
        self.0.code()
    }
}

/// Commits `tool.started` with `reservations`. Returns the version of the authorization state.
pub(super) async fn commit_start(
    context: &RequestContext,
    call: &mut Call<'_>,
    mut reservations: Transaction,
    record: &CallRecord<'_>,
) -> Result<Version, CallError> {
    reservations.entries.push(record.to_start_entry(call));
    match context.commit(call.caller(), reservations).await {
        Ok(committed) => {
            call.start_receipt = Some(committed.receipt);
            Ok(committed.watched_version)
        }
        Err(error @ LedgerError::OutcomeUnknown(_)) => Err(ReservationsUnknown(error).into()),
        Err(error) => {
            // The failed commit would have created the review or consumed the approval.
            call.approval_id = None;
            Err(error.into())
        }
    }
}

/// Commits the record of the outcome. If that fails, the client gets an error instead of the outcome.
pub(super) async fn commit_outcome(
    context: &RequestContext,
    caller: &Caller,
    mut completion: Completion,
    mut record: CallRecord<'_>,
) -> CallResponse {
    let (event, denial) = record.set_outcome(&mut completion);
    let Completion { outcome, dispatch, mut transaction, deferred_writes, .. } = completion;
    // A call that has started or changed something always gets its own record.
    if let Some(reason) = denial
        && !record.has_started()
        && transaction.writes.is_empty()
        && !context.runtime().denials.try_acquire(caller, event, reason)
    {
        return CallResponse { outcome, receipt: None };
    }

    transaction.entries.push(record.to_entry(event));
    let receipt = match context.commit(caller, transaction).await {
        Ok(committed) => committed.receipt,
        Err(error) => {
            let may_have_run = outcome.may_have_run() || dispatch != DispatchState::NotSent;
            let outcome = Outcome::Refused(build_unrecorded_error(&error, may_have_run));
            return CallResponse { outcome, receipt: None };
        }
    };
    if !deferred_writes.is_empty() {
        let writes = deferred_writes.into_iter().map(|build_write| build_write(receipt)).collect();
        let committed = Box::pin(context.commit(caller, Transaction::from_writes(writes))).await;
        DEFERRED_WRITE_FAILURES.record_if_error(committed);
    }
    CallResponse { outcome, receipt: Some(receipt) }
}

fn build_unrecorded_error(error: &LedgerError, may_have_run: bool) -> CallError {
    let detail = ErrorDetail::new(
        error.code(),
        error.to_string(),
        "The call did not run. Try again later; if it lasts, tell the gateway's operator.",
    );
    CallError::Unavailable(if may_have_run { detail.with_may_have_run() } else { detail })
}
