//! `/v1/suspensions`.

use http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::service::{SuspensionRequest, SuspensionService};
use crate::api::{ApiError, Body, Json, Query, RestRequest, Route};
use crate::config::Role;
use crate::policy::Suspension;
use crate::runtime::PreparedChange;

#[derive(Serialize, JsonSchema)]
struct SuspensionList {
    suspensions: Vec<Suspension>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::GET, "suspensions", "List suspensions", list_suspensions),
        Route::transactional(
            Method::POST,
            "suspensions",
            "Stop a principal, subject, server or tool",
            add_suspension,
        ),
        Route::transactional(Method::DELETE, "suspensions/*", "Lift a suspension", remove_by_id),
        Route::transactional(
            Method::DELETE,
            "suspensions",
            "Lift the suspension of a target",
            remove_by_target,
        )
        .with_query::<SuspensionRequest>(),
    ];
    routes.map(|route| route.with_role(Role::Admin)).into()
}

async fn list_suspensions(request: &RestRequest) -> Result<Json<SuspensionList>, ApiError> {
    let suspensions = create_service(request)?.list_suspensions().await?;
    Ok(Json(SuspensionList { suspensions }))
}

async fn add_suspension(
    request: &RestRequest,
    Body(suspension): Body<SuspensionRequest>,
) -> Result<PreparedChange<Suspension>, ApiError> {
    Ok(create_service(request)?.prepare_add(suspension, request.context.now()).await?)
}

async fn remove_by_id(request: &RestRequest) -> Result<PreparedChange<Suspension>, ApiError> {
    Ok(create_service(request)?.prepare_remove(|suspension| suspension.id == request.id).await?)
}

/// The target is in the body or, if there is none, in the query.
async fn remove_by_target(request: &RestRequest) -> Result<PreparedChange<Suspension>, ApiError> {
    let service = create_service(request)?;
    let input =
        if request.body.is_empty() { Query::parse(request)? } else { Body::parse(request)? };
    let target = service.resolve_target(&input)?;
    Ok(service.prepare_remove(|suspension| suspension.target == target).await?)
}

fn create_service(request: &RestRequest) -> Result<SuspensionService<'_>, ApiError> {
    let store = request.context.get_store(request.caller.org())?;
    Ok(SuspensionService { store, catalog: request.context.catalog(), admin: &request.caller })
}
