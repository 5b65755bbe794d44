//! `/v1/principals`.

use std::sync::Arc;

use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::projects;
use crate::api::{ApiError, Body, Json, RestRequest, Route};
use crate::auth::Caller;
use crate::catalog::{Selection, SessionTokenCost};
use crate::config::{PrincipalConfig, Role};
use crate::error::{AccessError, NotFound, RequestError};
use crate::json;
use crate::pipeline::{CallRequest, Channel, DryRunResult};

#[derive(Serialize, JsonSchema)]
struct PrincipalList {
    principals: Vec<PrincipalConfig>,
}

#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
struct DefaultToolList(#[schemars(with = "SessionTokenCost<'static>")] Box<RawValue>);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DryRunRequest {
    name: String,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    arguments: Option<Box<RawValue>>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    let mut routes = vec![
        Route::new(Method::GET, "principals", "List the configured principals", list_principals)
            .with_role(Role::Admin),
        Route::new(
            Method::GET,
            "principals/*/tools",
            "Read a principal's default list",
            get_default_tools,
        )
        .with_role(Role::Admin),
        Route::new(
            Method::POST,
            "principals/*/simulate",
            "Try a call as a principal",
            simulate_call,
        ),
    ];
    routes.extend(projects::list_routes());
    routes
}

async fn list_principals(request: &RestRequest) -> Result<Json<PrincipalList>, ApiError> {
    let principals = request.context.settings().list_org_principals(request.caller.org());
    Ok(Json(PrincipalList { principals: principals.cloned().collect() }))
}

async fn get_default_tools(request: &RestRequest) -> Result<Json<DefaultToolList>, ApiError> {
    let caller = impersonate_principal(request)?;
    let listed_tools = Selection::default().compute_listed_tools(&caller.access);
    Ok(Json(DefaultToolList(json::to_raw(&SessionTokenCost::new(&caller.access, &listed_tools)))))
}

async fn simulate_call(
    request: &RestRequest,
    Body(input): Body<DryRunRequest>,
) -> Result<Json<DryRunResult>, ApiError> {
    let caller = impersonate_principal(request)?;
    let call =
        CallRequest::new(&caller, &input.name, input.arguments.as_deref(), Channel::Simulation);
    Ok(Json(request.pipeline.simulate_as(&request.context, &request.caller, call).await?))
}

/// Returns the principal that the path names, for reads and dry runs only. Requires the role `admin`. A
/// principal that is restricted to projects is scoped to its first.
fn impersonate_principal(request: &RestRequest) -> Result<Arc<Caller>, RequestError> {
    AccessError::require_role(&request.caller, Role::Admin)?;
    let mut principals = request.context.settings().list_org_principals(request.caller.org());
    let config =
        principals.find(|principal| principal.id == request.id).ok_or(NotFound("principal"))?;
    let project_name = config.projects.iter().flatten().next().map(String::as_str);
    Ok(Arc::new(Caller::new(request.context.catalog(), config)).scope_to_endpoint(project_name)?)
}
