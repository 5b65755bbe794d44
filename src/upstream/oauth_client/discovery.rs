//! Discovers a server's authorization server (RFC 9728), and its endpoints (RFC 8414).

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use url::Url;

use super::{OAuthClientError, OAuthHttpClient};
use crate::config::ServerOAuth;
use crate::protocol::headers::JSON;
use crate::upstream::http::AuthChallenge;

/// Any request without a token elicits the challenge. This one has no side effects if it is accepted.
const PROBE_REQUEST: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;

/// Authorization server metadata.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AuthorizationServer {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: String,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(crate) jwks_uri: Option<String>,
    pub(super) scopes_supported: Vec<String>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: bool,
    pub(super) authorization_response_iss_parameter_supported: bool,
}

/// What a client needs in order to request a token for an upstream.
#[derive(Debug)]
pub(crate) struct ProtectedResource {
    pub(crate) server: AuthorizationServer,
    /// The resource indicator of RFC 8707.
    pub(crate) resource: String,
    pub(crate) scopes: Vec<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

impl AuthorizationServer {
    pub(crate) async fn from_issuer(
        client: OAuthHttpClient,
        issuer: &str,
    ) -> Result<Self, OAuthClientError> {
        Self::find_metadata(client, issuer).await?.ok_or_else(|| {
            OAuthClientError::Protocol(format!("{issuer} publishes no OAuth or OpenID metadata"))
        })
    }

    /// RFC 8414 makes `client_secret_basic` the default.
    pub(super) fn supports_auth_method(&self, method: &str) -> bool {
        match &self.token_endpoint_auth_methods_supported {
            Some(methods) => methods.iter().any(|supported| supported == method),
            None => method == "client_secret_basic",
        }
    }

    /// The fallback of MCP 2025-03-26: the upstream's origin is the issuer, with default paths.
    async fn from_server_origin(
        client: OAuthHttpClient,
        server_url: &Url,
    ) -> Result<Self, OAuthClientError> {
        let issuer = server_url.origin().ascii_serialization();
        Ok(Self::find_metadata(client, &issuer).await?.unwrap_or_else(|| Self {
            authorization_endpoint: format!("{issuer}/authorize"),
            token_endpoint: format!("{issuer}/token"),
            registration_endpoint: Some(format!("{issuer}/register")),
            issuer,
            ..Self::default()
        }))
    }

    async fn find_metadata(
        client: OAuthHttpClient,
        issuer: &str,
    ) -> Result<Option<Self>, OAuthClientError> {
        let url = client.check_url(issuer)?;
        let origin = url.origin().ascii_serialization();
        let path = url.path().trim_end_matches('/');
        let mut urls = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        let metadata = client.find_document::<Self>(urls).await?;
        if let Some(metadata) = &metadata
            && metadata.issuer.trim_end_matches('/') != issuer.trim_end_matches('/')
        {
            let reason = format!("the metadata of {issuer} names another issuer");
            return Err(OAuthClientError::Protocol(reason));
        }
        Ok(metadata)
    }
}

impl ProtectedResource {
    pub(crate) async fn from_server_url(
        client: OAuthHttpClient,
        server_url: &str,
        config: &ServerOAuth,
        is_mcp: bool,
    ) -> Result<Self, OAuthClientError> {
        let mut resource_url = client.check_url(server_url)?;
        // A query may contain a secret, and is not part of a resource indicator.
        resource_url.set_query(None);
        let challenge = if is_mcp {
            fetch_challenge(client, server_url).await?
        } else {
            AuthChallenge::default()
        };
        let metadata_url = challenge.get_parameter("resource_metadata");
        let metadata = find_resource_metadata(client, &resource_url, metadata_url).await?;
        let published_issuer =
            metadata.as_ref().and_then(|metadata| metadata.authorization_servers.first());
        let server = match config.issuer.as_ref().or(published_issuer) {
            Some(issuer) => AuthorizationServer::from_issuer(client, issuer).await?,
            None => AuthorizationServer::from_server_origin(client, &resource_url).await?,
        };

        let (resource, supported_scopes) = match metadata {
            Some(metadata) => (metadata.resource, metadata.scopes_supported),
            None => (resource_url.to_string(), Vec::new()),
        };
        let challenge_scopes = challenge
            .get_parameter("scope")
            .map(|scopes| scopes.split_whitespace().map(str::to_owned).collect());
        let scopes = config.scopes.clone().or(challenge_scopes).unwrap_or(supported_scopes);
        Ok(Self { server, resource, scopes })
    }
}

/// Reads `metadata_url` if the challenge named one, and otherwise the well-known URLs.
async fn find_resource_metadata(
    client: OAuthHttpClient,
    resource_url: &Url,
    metadata_url: Option<&str>,
) -> Result<Option<ResourceMetadata>, OAuthClientError> {
    let origin = resource_url.origin().ascii_serialization();
    let root = format!("{origin}/.well-known/oauth-protected-resource");
    let mut urls = match metadata_url {
        Some(url) => vec![url.to_owned()],
        None => vec![format!("{root}{}", resource_url.path().trim_end_matches('/')), root],
    };
    urls.dedup();
    let metadata = client.find_document::<ResourceMetadata>(urls).await?;
    // Otherwise a server could make the gateway send it a token for another resource.
    if let Some(metadata) = &metadata
        && !Url::parse(&metadata.resource).is_ok_and(|base| is_url_under(resource_url, &base))
    {
        let reason = "the server's metadata is for another resource than its own URL";
        return Err(OAuthClientError::Protocol(reason.to_owned()));
    }
    Ok(metadata)
}

fn is_url_under(url: &Url, base: &Url) -> bool {
    let suffix = url.path().strip_prefix(base.path().trim_end_matches('/'));
    base.origin() == url.origin()
        && suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('/'))
}

async fn fetch_challenge(
    client: OAuthHttpClient,
    url: &str,
) -> Result<AuthChallenge, OAuthClientError> {
    let request = Request::post("/")
        .header(CONTENT_TYPE, JSON)
        .header(ACCEPT, "application/json, text/event-stream");
    let response = client.send(url, request, PROBE_REQUEST.to_owned()).await?;
    Ok(AuthChallenge::from_headers(response.headers()))
}
