//! Connects, disconnects and re-encrypts accounts.

use schemars::JsonSchema;
use serde::Serialize;

use super::AccountRef;
use super::error::AccountError;
use super::model::{
    Connection, ConnectionMetadata, Secrets, decrypt_secrets, prepare_connection, prepare_removal,
    reencrypt_row,
};
use crate::auth::Caller;
use crate::error::{NotFound, RequestError};
use crate::features::sign_in::build_callback_url;
use crate::ledger::Actor;
use crate::runtime::{ReadOnlyContext, RequestContext, retry_on_conflict};
use crate::store::{ReadOnlyStore, Row, Write};
use crate::upstream::oauth_client::{
    Callback, OAuthClientError, PendingAuthorization, Registration,
};
use crate::vault::Vault;

/// The path of the gateway's client ID metadata document.
pub(super) const CLIENT_METADATA_PATH: &str = "/oauth/client.json";

/// A connection that has been removed.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct RemovedConnection {
    #[serde(flatten)]
    metadata: ConnectionMetadata,
    /// Whether the authorization server confirmed that it has revoked the tokens.
    revoked: bool,
}

/// Returns the pending authorization, and the URL to send the user to.
pub(crate) async fn begin_connection(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
    redirect_url: String,
) -> Result<(PendingAuthorization, String), RequestError> {
    // Without a store the tokens could not be saved.
    context.get_store(account.org)?;
    if account.uses_client_credentials() {
        return Err(AccountError::UsesClientCredentials.into());
    }
    let metadata_url = get_client_metadata_url(context, &redirect_url);
    let started = start_authorization(account, redirect_url, metadata_url).await;
    started.map_err(|error| account.wrap_error(error))
}

/// Exchanges the code in `callback` for tokens, and stores them.
pub(crate) async fn finish_connection(
    context: &RequestContext,
    account: &AccountRef<'_>,
    actor: &Actor,
    authorization: PendingAuthorization,
    callback: &Callback,
) -> Result<(), RequestError> {
    let tokens = authorization
        .exchange_code(account.http_client, account.client_secret(), callback)
        .await
        .map_err(|error| account.wrap_error(error))?;
    let secrets =
        Secrets { registration: authorization.registration, tokens, scopes: authorization.scopes };
    let connected_by = actor.subject.as_ref().unwrap_or(&actor.id).to_string();
    let vault = context.get_vault(account.org);
    let transaction = prepare_connection(vault, account, connected_by, &secrets, context.now())?;
    context.get_tenant(account.org)?.commit(actor, transaction).await?;
    Ok(())
}

/// Returns a write for each connection that is encrypted with an earlier key and can be decrypted.
pub(crate) async fn prepare_reencryption(
    store: ReadOnlyStore,
    vault: Vault<'_>,
) -> Result<Vec<Write>, RequestError> {
    let mut writes = Vec::new();
    for row in store.list_all::<Connection>().await? {
        writes.extend(reencrypt_row(row, vault)?);
    }
    Ok(writes)
}

/// Deletes the row before it revokes the tokens, so that an unreachable server cannot keep it in use.
pub(super) async fn remove_connection(
    context: &RequestContext,
    admin: &Caller,
    connection_id: &str,
) -> Result<RemovedConnection, RequestError> {
    let store = context.get_store(admin.org())?;
    let row = retry_on_conflict(|| async move {
        let row = store.read::<Connection>(connection_id).await?.ok_or(NotFound("connection"))?;
        context.commit(admin, prepare_removal(&row)).await?;
        Ok::<_, RequestError>(row)
    })
    .await?;
    let revoked = revoke_tokens(context, admin.org(), &row).await;
    Ok(RemovedConnection { metadata: row.value.metadata, revoked })
}

/// Returns `None` unless the document can serve as a client id. It lists only the gateway's own callback.
fn get_client_metadata_url(context: &ReadOnlyContext, redirect_url: &str) -> Option<String> {
    let url = context.build_url(CLIENT_METADATA_PATH).ok()?;
    let callback_url = build_callback_url(context).ok()?;
    (url.starts_with("https:") && callback_url == redirect_url).then_some(url)
}

async fn start_authorization(
    account: &AccountRef<'_>,
    redirect_url: String,
    metadata_url: Option<String>,
) -> Result<(PendingAuthorization, String), OAuthClientError> {
    let client = account.http_client;
    let discovered = account.discover_resource().await?;
    let server = discovered.server;
    let resource = discovered.resource;
    let registration = match &account.oauth.client_id {
        Some(client_id) => Registration::from_client_id(&server, client_id, Some(resource)),
        None => {
            Registration::register_client(client, &server, &redirect_url, metadata_url, resource)
                .await?
        }
    };
    let mut scopes = discovered.scopes;
    scopes.retain(|scope| !account.additional_scopes.contains(scope));
    scopes.extend_from_slice(&account.additional_scopes);
    PendingAuthorization::start_authorization(client, server, registration, redirect_url, &scopes)
}

/// Returns whether the authorization server confirmed the revocation.
async fn revoke_tokens(context: &ReadOnlyContext, org: &str, row: &Row<Connection>) -> bool {
    let ConnectionMetadata { server, user_id, .. } = &row.value.metadata;
    let Ok(account) = AccountRef::new(context, org, server, user_id.as_deref()) else {
        return false;
    };
    // If the server's config has changed, its client secret may now be for another party.
    if account.id != row.id {
        return false;
    }
    let Some(secrets) = decrypt_secrets(row, context.get_vault(org)) else { return false };
    secrets
        .registration
        .revoke_tokens(account.http_client, account.client_secret(), &secrets.tokens)
        .await
}
