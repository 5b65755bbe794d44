//! `/v1/locks`.

use http::Method;

use super::decision::{DecisionRequest, ProposalHandler, prepare_decision};
use super::model::ApprovalView;
use super::query::{self, ApprovalFilter};
use crate::api::{ApiError, Body, Json, ListItem, Paged, Query, RestRequest, Route};
use crate::runtime::PreparedChange;

impl ListItem for ApprovalView {
    const LIST_NAME: &'static str = "locks";
    const CSV_COLUMNS: &'static str = "lockId kind state principal subject tool policy arguments createdAt expiresAt decidedBy decidedAt notes outcome receipt";
}

pub(crate) fn list_routes<H: ProposalHandler>() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "locks", "List approvals and reviews", list_approvals::<H>),
        Route::new(Method::GET, "locks/*", "Read an approval or review", get_approval::<H>),
        Route::transactional(
            Method::POST,
            "locks",
            "Decide an approval or review",
            decide_approval::<H>,
        ),
    ]
}

async fn list_approvals<H: ProposalHandler>(
    request: &RestRequest,
    Query(filter): Query<ApprovalFilter>,
) -> Result<Paged<ApprovalView>, ApiError> {
    Ok(Paged(query::list_requests::<H>(&request.context, &request.caller, filter).await?))
}

async fn get_approval<H: ProposalHandler>(
    request: &RestRequest,
) -> Result<Json<ApprovalView>, ApiError> {
    Ok(Json(query::get_request::<H>(&request.context, &request.caller, &request.id).await?))
}

async fn decide_approval<H: ProposalHandler>(
    request: &RestRequest,
    Body(input): Body<DecisionRequest>,
) -> Result<PreparedChange<ApprovalView>, ApiError> {
    let context = &request.context;
    let decision = prepare_decision::<H>(context, &request.caller, input).await?;
    let store = context.get_store(request.caller.org())?;
    let view = query::load_view::<H>(store, decision.request, None, context.now()).await?;
    Ok(PreparedChange::new(decision.transaction, view))
}
