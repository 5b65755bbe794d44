//! `/v1/identities`.

use http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::service::{IdentityRequest, IdentityService, MintedIdentity};
use crate::api::{ApiError, Body, Json, RestRequest, Route};
use crate::auth::Identity;
use crate::config::Role;
use crate::runtime::PreparedChange;

#[derive(Serialize, JsonSchema)]
struct IdentityList {
    identities: Vec<Identity>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::GET, "identities", "List the minted agents", list_identities),
        Route::transactional(
            Method::POST,
            "identities",
            "Mint an agent and its key",
            mint_identity,
        ),
        Route::transactional(
            Method::DELETE,
            "identities/*",
            "Revoke a minted agent",
            revoke_identity,
        ),
    ];
    routes.map(|route| route.with_role(Role::Admin)).into()
}

async fn list_identities(request: &RestRequest) -> Result<Json<IdentityList>, ApiError> {
    let identities = create_service(request)?.list_identities().await?;
    Ok(Json(IdentityList { identities }))
}

async fn mint_identity(
    request: &RestRequest,
    Body(identity): Body<IdentityRequest>,
) -> Result<PreparedChange<MintedIdentity>, ApiError> {
    Ok(create_service(request)?.prepare_mint(identity, request.context.now()).await?)
}

async fn revoke_identity(request: &RestRequest) -> Result<PreparedChange<Identity>, ApiError> {
    Ok(create_service(request)?.prepare_revoke(&request.id, request.context.now()).await?)
}

fn create_service(request: &RestRequest) -> Result<IdentityService<'_>, ApiError> {
    let ledger = request.context.get_tenant(request.caller.org())?.ledger;
    Ok(IdentityService { ledger, settings: request.context.settings(), admin: &request.caller })
}
