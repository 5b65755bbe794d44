//! `/v1/credentials`.

use http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::reencryption::{ReencryptionResult, prepare_reencryption};
use super::service::{CredentialService, NamedSecret, RotatedCredential, RotationRequest};
use crate::api::{ApiError, Body, Json, RestRequest, Route};
use crate::config::Role;
use crate::runtime::PreparedChange;
use crate::vault::CredentialMetadata;

#[derive(Serialize, JsonSchema)]
struct CredentialList {
    credentials: Vec<CredentialMetadata>,
}

#[derive(Serialize, JsonSchema)]
struct SecretComparison {
    /// Whether the vault has an entry with this name and this secret.
    ok: bool,
}

pub(crate) fn list_routes() -> Vec<Route> {
    let routes = [
        Route::new(
            Method::GET,
            "credentials",
            "List the vault's names and versions",
            list_credentials,
        ),
        Route::transactional(Method::POST, "credentials", "Store a secret", put_credential),
        Route::new(
            Method::POST,
            "credentials/verify",
            "Compare a secret with the stored one",
            verify_credential,
        ),
        Route::transactional(
            Method::POST,
            "credentials/reencrypt",
            "Encrypt the vault under the newest key",
            reencrypt_vault,
        ),
        Route::transactional(
            Method::POST,
            "credentials/*/rotate",
            "Replace a secret",
            rotate_credential,
        ),
        Route::transactional(Method::DELETE, "credentials/*", "Remove a secret", delete_credential),
    ];
    routes.map(|route| route.with_role(Role::Admin)).into()
}

async fn list_credentials(request: &RestRequest) -> Result<Json<CredentialList>, ApiError> {
    let credentials = create_service(request)?.list_credentials().await?;
    Ok(Json(CredentialList { credentials }))
}

async fn put_credential(
    request: &RestRequest,
    Body(input): Body<NamedSecret>,
) -> Result<PreparedChange<CredentialMetadata>, ApiError> {
    Ok(create_service(request)?.prepare_put(input).await?)
}

async fn verify_credential(
    request: &RestRequest,
    Body(input): Body<NamedSecret>,
) -> Result<Json<SecretComparison>, ApiError> {
    Ok(Json(SecretComparison { ok: create_service(request)?.matches_secret(input).await? }))
}

async fn reencrypt_vault(
    request: &RestRequest,
) -> Result<PreparedChange<ReencryptionResult>, ApiError> {
    Ok(prepare_reencryption(&request.context, &request.caller).await?)
}

async fn rotate_credential(
    request: &RestRequest,
    Body(input): Body<RotationRequest>,
) -> Result<PreparedChange<RotatedCredential>, ApiError> {
    Ok(create_service(request)?.prepare_rotate(&request.id, input).await?)
}

async fn delete_credential(
    request: &RestRequest,
) -> Result<PreparedChange<CredentialMetadata>, ApiError> {
    Ok(create_service(request)?.prepare_delete(&request.id).await?)
}

fn create_service(request: &RestRequest) -> Result<CredentialService<'_>, ApiError> {
    let context = &request.context;
    let store = context.get_store(request.caller.org())?;
    Ok(CredentialService { store, vault: context.get_vault(store.org), clock: context.clock() })
}
