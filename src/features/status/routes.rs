//! `/v1/capabilities` and `/v1/upstreams`.

use http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::capabilities::Capabilities;
use super::health::{ServerHealth, check_servers};
use crate::api::{ApiError, Json, RawJson, RestRequest, Route};
use crate::config::Role;

#[derive(Serialize, JsonSchema)]
struct UpstreamList {
    upstreams: Vec<ServerHealth>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::GET,
            "capabilities",
            "Read the caller's scopes, roles, tools and limits",
            get_capabilities,
        ),
        Route::new(
            Method::GET,
            "upstreams",
            "Check the servers' health and drift",
            check_upstreams,
        )
        .with_role(Role::Admin),
    ]
}

async fn get_capabilities(
    request: &RestRequest,
) -> Result<RawJson<Capabilities<'static>>, ApiError> {
    Ok(RawJson::new(&Capabilities::new(&request.context, &request.caller)))
}

async fn check_upstreams(request: &RestRequest) -> Result<Json<UpstreamList>, ApiError> {
    let upstreams = check_servers(&request.context, request.caller.org()).await;
    Ok(Json(UpstreamList { upstreams }))
}
