//! From a bearer key or token to a caller.

mod provider;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use provider::{IdentityProvider, SignInError};

use super::{AuthorizationService, ReadOnlyContext, RequestContext};
use crate::auth::{AccessToken, AuthenticationError, Caller, Consent, MintedKey};
use crate::crypto::{Sha256Digest, Signed};
use crate::error::{DomainError, ErrorCode, RequestError};
use crate::time::Time;

#[derive(Debug, thiserror::Error)]
#[error(
    "connecting a client needs a database, so that a code works once and a grant can be revoked. Set DATABASE_URL, or accept \
     doing without with \"oauth\": {{\"withoutStore\": true}} in the config"
)]
pub(crate) struct OAuthDisabled;

impl DomainError for OAuthDisabled {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("store_required")
    }
}

/// A minted key or a token may come from a cache, so the request must still check that it is not revoked.
/// The pipeline does that for a call.
pub(crate) async fn authenticate(
    context: &RequestContext,
    credential: Option<&[u8]>,
) -> Result<Arc<Caller>, RequestError> {
    let credential = credential.ok_or(AuthenticationError::Missing)?;
    let snapshot = &context.snapshot;
    if let Some(caller) = snapshot.keys.find_caller(credential) {
        return Ok(Arc::clone(caller));
    }
    if let Some(key) = MintedKey::parse(credential) {
        return Box::pin(authenticate_minted_key(context, key)).await;
    }
    let digest = Sha256Digest::hash_bytes(credential);
    if let Some(caller) = snapshot.tokens.get(digest, context.now()) {
        return Ok(caller);
    }
    let caller = Box::pin(authenticate_token(context, credential)).await?;
    Ok(snapshot.tokens.insert(digest, caller, context.now()))
}

/// Fails if nothing could make an authorization code single-use, unless the operator has accepted that.
pub(crate) fn check_oauth_enabled(context: &ReadOnlyContext) -> Result<(), OAuthDisabled> {
    if context.has_store() || context.settings().oauth.without_store {
        return Ok(());
    }
    Err(OAuthDisabled)
}

/// Returns the caller that `consent` delegates to, if the snapshot's config still allows it.
pub(crate) fn resolve_consent(
    context: &ReadOnlyContext,
    consent: &Consent,
    expires_at: Option<Time>,
) -> Option<Caller> {
    if check_oauth_enabled(context).is_err() || consent.is_stored != context.has_store() {
        return None;
    }
    let user =
        consent.human.to_caller(context.catalog(), &context.snapshot.keys, context.keyring())?;
    consent.to_caller(&user, expires_at)
}

async fn authenticate_minted_key(
    context: &RequestContext,
    key: MintedKey,
) -> Result<Arc<Caller>, RequestError> {
    let org = context.settings().list_orgs().into_iter().find(|org| key.has_org(org));
    let service = org
        .and_then(|org| AuthorizationService::new(context, org).ok())
        .ok_or(AuthenticationError::Invalid)?;
    let state = service.get_state(Duration::MAX).await?;
    service.resolve_minted_key(&state, key).await
}

/// Accepts the gateway's own access token, or the identity provider's JWT.
async fn authenticate_token(
    context: &ReadOnlyContext,
    token: &[u8],
) -> Result<Caller, RequestError> {
    let token = str::from_utf8(token).map_err(|_| AuthenticationError::Invalid)?;
    if let Some(provider) = &context.snapshot.identity_provider
        && !token.starts_with(AccessToken::PREFIX)
    {
        let claims = provider.verify_access_token(token).await?;
        let caller =
            claims.user.to_bearer_caller(context.catalog(), claims.scopes, claims.expires_at);
        return Ok(caller.ok_or(AuthenticationError::UnknownPrincipal)?);
    }
    let (AccessToken(consent), expires_at) =
        AccessToken::verify(context.keyring(), context.get_audience(), token, context.now())
            .map_err(AuthenticationError::from)?;
    Ok(resolve_consent(context, &consent, Some(expires_at)).ok_or(AuthenticationError::Invalid)?)
}
