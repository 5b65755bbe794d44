//! Lists and reads approval requests.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use super::decision::ProposalHandler;
use super::model::{
    ApprovalKind, ApprovalRequest, ApprovalStatus, ApprovalView, ExecutionResult, PendingMarker,
    ReviewPayload,
};
use crate::auth::Caller;
use crate::config::{Kind, Role};
use crate::error::{AccessError, NotFound, RequestError};
use crate::runtime::ReadOnlyContext;
use crate::store::{Page, PageAction, ReadOnlyStore, Row, StoreError, Stored};
use crate::time::Time;

/// A page ends once its payloads exceed this size.
const MAX_PAGE_BYTES: usize = 2 << 20;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApprovalFilter {
    state: Option<ApprovalStatus>,
    kind: Option<ApprovalKind>,
    policy: Option<String>,
    /// The approver who made the decision.
    approver: Option<String>,
    principal: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
    limit: Option<usize>,
    cursor: Option<String>,
}

impl ApprovalFilter {
    fn matches(&self, request: &ApprovalRequest, now: Time) -> bool {
        let decided_by = request.decision.as_ref().map(|decision| &decision.decided_by);
        self.state.is_none_or(|state| state == request.get_status(now))
            && self.kind.is_none_or(|kind| kind == request.kind)
            && (self.policy.is_none() || self.policy == request.policy)
            && (self.approver.is_none() || self.approver.as_ref() == decided_by)
            && self.principal.as_ref().is_none_or(|id| *id == request.principal)
    }
}

/// Lists the requests that `caller` may read, newest first.
pub(super) async fn list_requests<H: ProposalHandler>(
    context: &ReadOnlyContext,
    caller: &Caller,
    filter: ApprovalFilter,
) -> Result<Page<ApprovalView>, RequestError> {
    if caller.principal.kind == Kind::Human && !ApprovalRequest::are_all_visible_to(caller) {
        return Err(AccessError::MissingRole(Role::Approver).into());
    }
    let store = context.get_store(caller.org())?;
    let now = context.now();
    let mut page_bytes = 0;
    let select_request = |request: Option<ApprovalRequest>| {
        let Some(request) = request.filter(|request| request.is_visible_to(caller)) else {
            return PageAction::Skip;
        };
        if filter.since.is_some_and(|since| request.created_at < since) {
            return PageAction::Stop;
        }
        if !filter.matches(&request, now) {
            return PageAction::Skip;
        }
        if page_bytes > MAX_PAGE_BYTES {
            return PageAction::Full;
        }
        let payload = request.decrypt_payload(context.keyring(), store.org);
        page_bytes += payload.as_ref().map_or(0, ReviewPayload::count_bytes);
        PageAction::Take((request, payload))
    };
    let cursor = filter.cursor.clone().or(filter.until.map(ApprovalRequest::build_cursor_before));
    let is_pending_only = filter.state == Some(ApprovalStatus::Pending);
    let read_batch = |after_id: String| async move {
        if is_pending_only {
            read_pending_batch(store, &after_id).await
        } else {
            read_batch(store, &after_id).await
        }
    };
    let page = Page::collect_page(
        cursor,
        filter.limit,
        ApprovalRequest::BATCH_SIZE,
        read_batch,
        select_request,
    )
    .await?;
    let mut items = Vec::new();
    for (request, payload) in page.items {
        items.push(load_view::<H>(store, request, payload, now).await?);
    }
    Ok(Page { items, next_cursor: page.next_cursor })
}

pub(super) async fn get_request<H: ProposalHandler>(
    context: &ReadOnlyContext,
    caller: &Caller,
    request_id: &str,
) -> Result<ApprovalView, RequestError> {
    let store = context.get_store(caller.org())?;
    let row = store.read::<ApprovalRequest>(request_id).await?;
    let request = row.filter(|row| row.value.is_visible_to(caller)).ok_or(NotFound("lock"))?.value;
    let payload = request.decrypt_payload(context.keyring(), store.org);
    Ok(load_view::<H>(store, request, payload, context.now()).await?)
}

/// Reads the outcome of the request's call or proposal, and returns the view that includes it.
pub(super) async fn load_view<H: ProposalHandler>(
    store: ReadOnlyStore,
    request: ApprovalRequest,
    payload: Option<ReviewPayload>,
    now: Time,
) -> Result<ApprovalView, StoreError> {
    let result = if let Some(proposal_id) = &request.proposal {
        let outcome = H::get_outcome(store, proposal_id).await?;
        outcome.map(|outcome| ExecutionResult { outcome, receipt: None })
    } else if request.used_at.is_some() {
        store.read(&request.id).await?.map(|row| row.value)
    } else {
        None
    };
    Ok(ApprovalView::new(request, result, payload, now))
}

async fn read_batch(
    store: ReadOnlyStore,
    after_id: &str,
) -> Result<Vec<(String, Option<ApprovalRequest>)>, StoreError> {
    let rows = store.list(after_id, ApprovalRequest::BATCH_SIZE).await?;
    Ok(rows.into_iter().map(|row| (row.id, Some(row.value))).collect())
}

/// Uses the index of pending requests, so that the cost does not grow with the number of decided ones.
async fn read_pending_batch(
    store: ReadOnlyStore,
    after_id: &str,
) -> Result<Vec<(String, Option<ApprovalRequest>)>, StoreError> {
    let read_request = |marker: Row<PendingMarker>| async move {
        let row = store.read(&marker.id).await?;
        Ok((marker.id, row.map(|row| row.value)))
    };
    let markers = store.list(after_id, ApprovalRequest::BATCH_SIZE).await?;
    let reads: Vec<_> = markers.into_iter().map(read_request).collect();
    try_join_all(reads).await
}
