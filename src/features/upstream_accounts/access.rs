//! Sends requests with an account's access token.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::StatusCode;

use super::AccountRef;
use super::client_credentials::get_client_token;
use super::connect_link::{build_connect_error, build_not_connected_error};
use super::error::AccountError;
use super::model::{Connection, Secrets, decrypt_secrets};
use super::refresh::get_stored_token;
use crate::auth::Caller;
use crate::config::{OAuthMode, VaultValues};
use crate::error::{CallError, DenialReason, RequestError};
use crate::ledger::Actor;
use crate::pipeline::UpstreamSender;
use crate::runtime::{ReadOnlyContext, RequestContext, get_server_with_values, load_vault_values};
use crate::store::StoreError;
use crate::upstream::{ACCESS_TOKEN_KEY, Reply, Server, UpstreamError};

/// A server instance, and the access token that it sends.
pub(super) struct AuthenticatedServer {
    server: Arc<Server>,
    access_token: String,
}

/// The pipeline's `OAuthExecutor`. A server that refuses a token has executed nothing, so the call is sent
/// once more with a refreshed token.
pub(crate) fn send_with_account<'a>(
    context: &'a RequestContext,
    sender: &'a UpstreamSender<'a>,
) -> BoxFuture<'a, Result<Result<Reply, UpstreamError>, CallError>> {
    Box::pin(async move {
        let caller = sender.permit.caller();
        let server_name = sender.permit.tool().server();
        let first = get_authenticated_server(context, server_name, caller, None).await?;
        let mut reply = sender.send_to(&first.server).await;
        if matches!(reply, Err(UpstreamError::Unauthorized(StatusCode::UNAUTHORIZED))) {
            let rejected_token = Some(first.access_token.as_str());
            let refreshed =
                get_authenticated_server(context, server_name, caller, rejected_token).await?;
            reply = sender.send_to(&refreshed.server).await;
        }
        if let Err(UpstreamError::InsufficientScope(required_scopes)) = &reply
            && let Some(error) =
                build_step_up_error(context, server_name, caller, required_scopes).await
        {
            return Err(error);
        }
        Ok(reply)
    })
}

/// Returns the values for the gateway's own requests to `server`: its vault entries and, if it uses OAuth,
/// the operator's access token.
pub(crate) async fn load_operator_values(
    context: &RequestContext,
    server: &str,
    org: &str,
) -> Result<VaultValues, RequestError> {
    if context
        .snapshot
        .upstreams
        .get_server_config(server)
        .is_none_or(|config| config.oauth.is_none())
    {
        return load_vault_values(context, server, org).await;
    }
    let account = AccountRef::new(context, org, server, None)?;
    let token = get_access_token(context, &account, &Actor::new_gateway(), None).await?;
    let token = token.ok_or_else(|| AccountError::OperatorNotConnected(server.to_owned()))?;
    load_values_with_token(context, &account, &token).await
}

/// Returns the server's instance for the account of `caller`. The server has just refused `rejected_token`.
pub(super) async fn get_authenticated_server(
    context: &RequestContext,
    server_name: &str,
    caller: &Caller,
    rejected_token: Option<&str>,
) -> Result<AuthenticatedServer, CallError> {
    let account = resolve_caller_account(context, server_name, caller)?;
    let access_token = get_access_token(context, &account, &caller.actor, rejected_token)
        .await
        .map_err(RequestError::into_unavailable)?
        .ok_or_else(|| build_not_connected_error(context, &account))?;
    let values = load_values_with_token(context, &account, &access_token).await?;
    let server = get_server_with_values(context, server_name, &account.id, values)?;
    Ok(AuthenticatedServer { server, access_token })
}

/// Refuses `caller` if it has no connected account at the server. It does not refresh the token.
pub(super) async fn check_account_exists(
    context: &ReadOnlyContext,
    server_name: &str,
    caller: &Caller,
) -> Result<(), CallError> {
    let account = resolve_caller_account(context, server_name, caller)?;
    if !account.uses_client_credentials() && read_secrets(context, &account).await?.is_none() {
        return Err(build_not_connected_error(context, &account));
    }
    Ok(())
}

fn resolve_caller_account<'a>(
    context: &'a ReadOnlyContext,
    server_name: &'a str,
    caller: &'a Caller,
) -> Result<AccountRef<'a>, CallError> {
    let account = AccountRef::new(context, caller.org(), server_name, caller.get_user_id())?;
    if account.oauth.mode == OAuthMode::PerUser && account.user_id.is_none() {
        return Err(CallError::denied(
            DenialReason::AccountNotConnected,
            format!("`{server_name}` uses each person's own account, and your key acts for nobody"),
            "Tell the person you work for to connect you through OAuth instead of a key.",
        ));
    }
    Ok(account)
}

/// Returns `None` if a user must connect the account.
async fn get_access_token(
    context: &RequestContext,
    account: &AccountRef<'_>,
    actor: &Actor,
    rejected_token: Option<&str>,
) -> Result<Option<String>, RequestError> {
    if account.uses_client_credentials() {
        let token = get_client_token(context, account, rejected_token).await;
        return Ok(Some(token.map_err(|error| account.wrap_error(error))?));
    }
    get_stored_token(context, account, actor, rejected_token).await
}

async fn load_values_with_token(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
    access_token: &str,
) -> Result<VaultValues, RequestError> {
    let mut values = load_vault_values(context, account.server, account.org).await?;
    values.insert(ACCESS_TOKEN_KEY.to_owned(), access_token.into());
    Ok(values)
}

async fn read_secrets(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
) -> Result<Option<Secrets>, StoreError> {
    let row = context.get_store(account.org)?.read::<Connection>(&account.id).await?;
    Ok(row.and_then(|row| decrypt_secrets(&row, context.get_vault(account.org))))
}

/// Prompts a user to connect again, with `required_scopes` besides the account's scopes. Returns `None` if
/// the config sets the scopes, or if the account has already requested these.
async fn build_step_up_error(
    context: &ReadOnlyContext,
    server_name: &str,
    caller: &Caller,
    required_scopes: &str,
) -> Option<CallError> {
    let mut account =
        AccountRef::new(context, caller.org(), server_name, caller.get_user_id()).ok()?;
    if account.oauth.scopes.is_some() || account.uses_client_credentials() {
        return None;
    }
    // Only a link can carry the scopes, and a link needs the public URL.
    context.get_public_url()?;
    let current_scopes = read_secrets(context, &account).await.ok()??.scopes;
    let missing_scopes: Vec<_> = required_scopes
        .split_whitespace()
        .map(str::to_owned)
        .filter(|scope| !current_scopes.contains(scope))
        .collect();
    if missing_scopes.is_empty() {
        return None;
    }
    let cause =
        format!("the account at `{server_name}` lacks the scopes `{}`", missing_scopes.join(" "));
    account.additional_scopes = [current_scopes, missing_scopes].concat();
    Some(build_connect_error(context, &account, &cause))
}
