//! Registers clients, and resolves a `client_id` to the client's metadata.

use serde::Serialize;
use url::Url;

use super::error::OAuthError;
use crate::auth::Client;
use crate::runtime::ReadOnlyContext;
use crate::upstream::oauth_client::OAuthHttpClient;

/// RFC 7591.
#[derive(Debug, Serialize)]
pub(super) struct RegistrationResponse {
    #[serde(flatten)]
    client: Client,
    client_id: String,
    client_id_issued_at: i64,
    token_endpoint_auth_method: &'static str,
    grant_types: [&'static str; 2],
    response_types: [&'static str; 1],
}

#[derive(Debug)]
pub(super) struct ResolvedClient {
    pub(super) client: Client,
    /// The host that serves the client's metadata document. `None` for a registered client.
    pub(super) publisher: Option<String>,
}

pub(super) fn register_client(
    context: &ReadOnlyContext,
    metadata: &[u8],
) -> Result<RegistrationResponse, OAuthError> {
    let client = Client::parse(metadata)?;
    Ok(RegistrationResponse {
        client_id: client.to_id(context.keyring()),
        client,
        client_id_issued_at: context.now().0.as_second(),
        token_endpoint_auth_method: "none",
        grant_types: ["authorization_code", "refresh_token"],
        response_types: ["code"],
    })
}

/// If `client_id` is a URL, fetches the metadata document at that URL.
pub(super) async fn resolve_client(
    context: &ReadOnlyContext,
    client_id: &str,
) -> Result<ResolvedClient, OAuthError> {
    let Ok(url) = Url::parse(client_id) else {
        let client =
            Client::from_id(context.keyring(), client_id).ok_or(OAuthError::UnregisteredClient)?;
        return Ok(ResolvedClient { client, publisher: None });
    };
    if url.as_str() != client_id || url.path() == "/" {
        return Err(OAuthError::InvalidClientUrl);
    }
    let http_client = OAuthHttpClient::for_untrusted_urls(
        context.snapshot.upstreams.context.client,
        context.clock(),
    );
    let document = http_client
        .get(client_id)
        .await
        .map_err(|error| OAuthError::UnusableClientDocument(error.to_string()))?;
    let client = Client::from_document(client_id, &document)
        .map_err(|error| OAuthError::UnusableClientDocument(error.to_string()))?;
    Ok(ResolvedClient { client, publisher: url.host_str().map(str::to_owned) })
}
