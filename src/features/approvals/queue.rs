//! Creates approval requests, and prepares the writes that add them to the inbox and remove them.

use super::error::ApprovalError;
use super::model::{
    ApprovalKind, ApprovalRequest, MAX_PENDING_REQUESTS, PendingApprovalIndex, PendingMarker,
    ReviewPayload,
};
use crate::error::{CallError, DenialReason, ErrorCode, ErrorDetail, RequestError};
use crate::policy::EvaluatedCall;
use crate::runtime::ReadOnlyContext;
use crate::store::{ReadOnlyStore, Row, StoreError, Write};

/// More than an approver could read, and small enough for one page of the inbox.
const MAX_PAYLOAD_BYTES: usize = 1 << 20;

/// Returns a request that is not stored yet.
pub(crate) fn create_request(
    context: &ReadOnlyContext,
    kind: ApprovalKind,
    call: &EvaluatedCall<'_>,
    payload: ReviewPayload,
) -> Result<ApprovalRequest, RequestError> {
    if payload.count_bytes() > MAX_PAYLOAD_BYTES {
        return Err(ApprovalError::PayloadTooLarge { max_bytes: MAX_PAYLOAD_BYTES }.into());
    }
    Ok(ApprovalRequest::new(kind, call, payload, context.keyring(), context.now())?)
}

/// Stores a request that a call or a proposal waits for. Refuses a principal that has too many pending.
pub(crate) async fn prepare_enqueue(
    context: &ReadOnlyContext,
    store: ReadOnlyStore,
    request: &ApprovalRequest,
) -> Result<Vec<Write>, CallError> {
    let index_row = store.read(&request.principal).await?;
    let now = context.now();
    let index_write =
        PendingApprovalIndex::prepare_add(index_row, request, now).map_err(|full| {
            CallError::RateLimited {
                retry_after_ms: (full.earliest_expiry.as_millis() - now.as_millis()).max(1),
                detail: ErrorDetail::new(
                    ErrorCode::forbidden_as(
                        "too_many_pending_approvals",
                        DenialReason::RateLimited,
                    ),
                    format!("you already have {MAX_PENDING_REQUESTS} calls waiting for approval"),
                    "Call again once a person has decided some.",
                ),
            }
        })?;
    let mut writes = Vec::from(request.prepare_insert(&context.settings().approvals));
    writes.push(index_write);
    Ok(writes)
}

/// Expires the request now and removes it from the inbox. Returns no writes if it is no longer stored.
pub(crate) async fn prepare_withdrawal(
    context: &ReadOnlyContext,
    store: ReadOnlyStore,
    request_id: &str,
) -> Result<Vec<Write>, StoreError> {
    let Some(mut row) = store.read::<ApprovalRequest>(request_id).await? else {
        return Ok(Vec::new());
    };
    row.value.expires_at = row.value.expires_at.min(context.now());
    prepare_dequeue(context, store, &row).await
}

/// Stores a request that has been decided or withdrawn, and removes it from the inbox.
pub(super) async fn prepare_dequeue(
    context: &ReadOnlyContext,
    store: ReadOnlyStore,
    row: &Row<ApprovalRequest>,
) -> Result<Vec<Write>, StoreError> {
    let request = &row.value;
    let mut writes = vec![
        request.prepare_update(row.version, &context.settings().approvals, context.now()),
        Write::delete_if_present::<PendingMarker>(&request.id),
    ];
    if request.kind != ApprovalKind::Review {
        let index_row = store.read(&request.principal).await?;
        writes.push(PendingApprovalIndex::prepare_remove(index_row, request, context.now()));
    }
    Ok(writes)
}
