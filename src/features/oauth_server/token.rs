//! Redeems authorization codes and refresh tokens, and revokes tokens.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::error::OAuthError;
use super::grants::{RotationOutcome, revoke_grant, rotate_grant};
use super::parameters::{check_resource, resolve_scopes};
use crate::auth::{
    AccessToken, AuthorizationCode, Caller, Consent, RefreshToken, compute_pkce_challenge,
};
use crate::config::UNRESTRICTED_SCOPE;
use crate::crypto::Signed;
use crate::ledger::LedgerError;
use crate::runtime::{ReadOnlyContext, RequestContext, check_oauth_enabled, resolve_consent};
use crate::store::StoreError;

const ACCESS_TOKEN_LIFETIME: Duration = Duration::from_hours(1);
/// RFC 7636.
const CODE_VERIFIER_BYTES: RangeInclusive<usize> = 43..=128;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenRequest {
    grant_type: String,
    pub(super) client_id: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<String>,
    refresh_token: String,
    scope: Option<String>,
    resource: Option<String>,
}

#[derive(Serialize)]
pub(super) struct TokenResponse {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
    refresh_token: String,
    scope: String,
}

pub(super) async fn issue_tokens(
    context: &RequestContext,
    request: &TokenRequest,
) -> Result<TokenResponse, OAuthError> {
    check_oauth_enabled(context)?;
    check_resource(context, request.resource.as_deref())?;
    match request.grant_type.as_str() {
        "authorization_code" => redeem_code(context, request).await,
        "refresh_token" => redeem_refresh_token(context, request).await,
        _ => Err(OAuthError::UnsupportedGrantType),
    }
}

/// Revokes the whole grant of an access token or a refresh token. An invalid `token` changes nothing.
pub(super) async fn revoke_token(context: &RequestContext, token: &str) -> Result<(), OAuthError> {
    let Some(consent) = verify_token(context, token) else { return Ok(()) };
    if consent.is_stored
        && let Some(caller) = consent.to_revoking_caller(context.catalog())
    {
        return Ok(revoke_grant(context, &caller, &consent.id, "its client revoked it").await?);
    }
    if resolve_consent(context, &consent, None).is_some() {
        return Err(OAuthError::RevocationUnsupported);
    }
    Ok(())
}

async fn redeem_code(
    context: &RequestContext,
    request: &TokenRequest,
) -> Result<TokenResponse, OAuthError> {
    let now = context.now();
    let (code, _) =
        AuthorizationCode::verify(context.keyring(), context.get_audience(), &request.code, now)
            .map_err(|_| OAuthError::InvalidCode)?;
    if let Some(uri) = &request.redirect_uri
        && !Url::parse(uri).is_ok_and(|uri| Consent::compute_digest(uri.as_str()) == code.redirect)
    {
        return Err(OAuthError::RedirectUriMismatch);
    }
    if !CODE_VERIFIER_BYTES.contains(&request.code_verifier.len())
        || compute_pkce_challenge(&request.code_verifier) != code.challenge
    {
        return Err(OAuthError::VerifierMismatch);
    }
    let caller = resolve_grantee(context, &code.consent, &request.client_id)?;
    let consent = code.consent.clone();
    match context.commit(&caller, code.redeem(now)).await {
        Ok(_) => Ok(sign_tokens(context, consent, 0, None)),
        // The grant's row exists, so this conflict is a replay and must not be retried.
        Err(LedgerError::Store(StoreError::Conflict(_))) => {
            revoke_grant(context, &caller, &consent.id, "its code was used twice").await?;
            Err(OAuthError::CodeReused)
        }
        Err(error) => Err(error.into()),
    }
}

async fn redeem_refresh_token(
    context: &RequestContext,
    request: &TokenRequest,
) -> Result<TokenResponse, OAuthError> {
    let audience = context.get_audience();
    let (RefreshToken { consent, generation }, _) =
        RefreshToken::verify(context.keyring(), audience, &request.refresh_token, context.now())
            .map_err(|_| OAuthError::InvalidRefreshToken)?;
    let caller = resolve_grantee(context, &consent, &request.client_id)?;
    let requested_scopes = resolve_scopes(context.settings(), request.scope.as_deref())?;
    if let Some(requested) = &requested_scopes
        && let Some(granted) = &consent.scopes
        && !requested.iter().all(|scope| granted.contains(scope))
    {
        return Err(OAuthError::ScopeEscalation);
    }
    if !consent.is_stored {
        return Ok(sign_tokens(context, consent, generation, requested_scopes));
    }
    match rotate_grant(context, &caller, &consent.id, generation).await? {
        RotationOutcome::Rotated(next_generation) => {
            Ok(sign_tokens(context, consent, next_generation, requested_scopes))
        }
        RotationOutcome::Reused => {
            revoke_grant(context, &caller, &consent.id, "a refresh token was used twice").await?;
            Err(OAuthError::RefreshTokenReused)
        }
        RotationOutcome::Revoked => Err(OAuthError::GrantRevoked),
    }
}

/// Returns the consent in `token`, if it is a valid access token or refresh token.
fn verify_token(context: &ReadOnlyContext, token: &str) -> Option<Consent> {
    let keyring = context.keyring();
    let audience = context.get_audience();
    let now = context.now();
    if let Ok((AccessToken(consent), _)) = AccessToken::verify(keyring, audience, token, now) {
        return Some(consent);
    }
    let (refresh_token, _) = RefreshToken::verify(keyring, audience, token, now).ok()?;
    Some(refresh_token.consent)
}

/// Returns the caller that `consent` delegates to, if it was given to `client_id` and is still allowed.
fn resolve_grantee(
    context: &ReadOnlyContext,
    consent: &Consent,
    client_id: &str,
) -> Result<Caller, OAuthError> {
    if consent.client != Consent::compute_digest(client_id) {
        return Err(OAuthError::ClientIdMismatch);
    }
    resolve_consent(context, consent, None).ok_or(OAuthError::ConsentNoLongerAllowed)
}

/// `requested_scopes` restrict only the access token. The refresh token keeps the scopes of `consent`.
fn sign_tokens(
    context: &ReadOnlyContext,
    consent: Consent,
    generation: u64,
    requested_scopes: Option<Vec<String>>,
) -> TokenResponse {
    let keyring = context.keyring();
    let audience = context.get_audience();
    let now = context.now();
    let ends_at = consent.ends_at;
    let expires_at = now.saturating_add(ACCESS_TOKEN_LIFETIME).min(ends_at);
    let scopes = requested_scopes.or_else(|| consent.scopes.clone());
    let scope =
        scopes.as_ref().map_or_else(|| UNRESTRICTED_SCOPE.to_owned(), |scopes| scopes.join(" "));
    let access_token = AccessToken(Consent { scopes, ..consent.clone() });
    TokenResponse {
        access_token: access_token.sign(keyring, audience, expires_at),
        token_type: "Bearer",
        expires_in: expires_at.saturating_duration_since(now).as_secs(),
        refresh_token: RefreshToken { consent, generation }.sign(keyring, audience, ends_at),
        scope,
    }
}
