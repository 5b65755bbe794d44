//! Tokens of the `clientCredentials` mode. They have no refresh token to lose, so each instance requests
//! and caches its own.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::AccountRef;
use crate::runtime::{FeatureState, ReadOnlyContext, Snapshot};
use crate::upstream::oauth_client::{OAuthClientError, Registration, Tokens};

/// Locked during a token request, so that concurrent calls share it.
type CacheEntry = Arc<tokio::sync::Mutex<Option<Tokens>>>;

/// Keyed by account id.
#[derive(Debug, Default)]
struct ClientCredentialsCache(Mutex<HashMap<String, CacheEntry>>);

impl FeatureState for ClientCredentialsCache {
    fn build(_snapshot: &Snapshot) -> Self {
        Self::default()
    }
}

/// Requests a new token if the cached one is due for refresh or equals `rejected_token`.
pub(super) async fn get_client_token(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
    rejected_token: Option<&str>,
) -> Result<String, OAuthClientError> {
    let cache = context.snapshot.get_state::<ClientCredentialsCache>();
    let entry = Arc::clone(cache.0.lock().entry(account.id.clone()).or_default());
    let mut cached = entry.lock().await;
    if let Some(tokens) = &*cached
        && !tokens.is_refresh_due(context.now())
        && Some(tokens.access.as_str()) != rejected_token
    {
        return Ok(tokens.access.clone());
    }
    let discovered = account.discover_resource().await?;
    // Config validation requires a `clientId` in this mode.
    let client_id = account.oauth.client_id.as_deref().unwrap_or("");
    let registration =
        Registration::from_client_id(&discovered.server, client_id, Some(discovered.resource));
    let tokens = registration
        .request_client_credentials(
            account.http_client,
            account.client_secret(),
            &discovered.scopes,
        )
        .await?;
    Ok(cached.insert(tokens).access.clone())
}
