//! The gateway's client registration at an authorization server, and its token requests.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::join;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AuthorizationServer, OAuthClientError, OAuthHttpClient};
use crate::protocol::GATEWAY;
use crate::time::Time;

/// A token is refreshed this long before it expires, but not in the first half of its lifetime.
const REFRESH_MARGIN: Duration = Duration::from_secs(30);
/// In order of preference.
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Registration {
    pub(crate) client_id: String,
    /// Set only by dynamic registration. A configured secret is read from the environment on use.
    client_secret: Option<String>,
    posts_secret: bool,
    token_endpoint: String,
    revocation_endpoint: Option<String>,
    pub(super) resource: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tokens {
    pub(crate) access: String,
    pub(crate) refresh: Option<String>,
    refresh_at: Option<Time>,
    #[serde(skip)]
    pub(crate) id: Option<String>,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    refresh_token: Option<String>,
    /// Some servers send the number as a string.
    #[serde(default)]
    expires_in: Value,
    id_token: Option<String>,
}

#[derive(Deserialize)]
struct RegistrationResponse {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

#[derive(Deserialize)]
struct ErrorResponse {
    error: String,
}

impl Registration {
    pub(crate) fn from_client_id(
        server: &AuthorizationServer,
        client_id: &str,
        resource: Option<String>,
    ) -> Self {
        Self {
            client_id: client_id.to_owned(),
            client_secret: None,
            posts_secret: !server.supports_auth_method("client_secret_basic")
                && server.supports_auth_method("client_secret_post"),
            token_endpoint: server.token_endpoint.clone(),
            revocation_endpoint: server.revocation_endpoint.clone(),
            resource,
        }
    }

    /// Uses `metadata_url`, the gateway's client ID metadata document, if `server` supports that,
    /// and otherwise dynamic registration.
    pub(crate) async fn register_client(
        client: OAuthHttpClient,
        server: &AuthorizationServer,
        redirect_uri: &str,
        metadata_url: Option<String>,
        resource: String,
    ) -> Result<Self, OAuthClientError> {
        if let Some(metadata_url) = metadata_url
            && server.client_id_metadata_document_supported
        {
            return Ok(Self::from_client_id(server, &metadata_url, Some(resource)));
        }
        let Some(endpoint) = &server.registration_endpoint else {
            let reason = "the authorization server registers no clients; register one there, and give its `clientId`";
            return Err(OAuthClientError::Protocol(reason.to_owned()));
        };
        let method = AUTH_METHODS.into_iter().find(|method| server.supports_auth_method(method));
        let method = method.unwrap_or("none");
        let body = Self::build_client_metadata(redirect_uri, method).to_string();
        let response: RegistrationResponse =
            parse_response(&client.post_json(endpoint, body).await?)?;
        let method = response.token_endpoint_auth_method.as_deref().unwrap_or(method);
        let is_public_client = method == "none" && server.supports_auth_method("none");
        Ok(Self {
            client_secret: if is_public_client { None } else { response.client_secret },
            posts_secret: method == "client_secret_post",
            ..Self::from_client_id(server, &response.client_id, Some(resource))
        })
    }

    /// Returns the gateway's client metadata (RFC 7591).
    pub(crate) fn build_client_metadata(redirect_uri: &str, auth_method: &str) -> Value {
        json!({
            "client_name": GATEWAY.name,
            "redirect_uris": [redirect_uri],
            "application_type": if redirect_uri.starts_with("https:") { "web" } else { "native" },
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": auth_method,
        })
    }

    pub(crate) async fn refresh_tokens(
        &self,
        client: OAuthHttpClient,
        client_secret: Option<&str>,
        refresh_token: &str,
    ) -> Result<Tokens, OAuthClientError> {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let mut tokens = self.request_tokens(client, client_secret, &grant).await?;
        tokens.refresh.get_or_insert_with(|| refresh_token.to_owned());
        Ok(tokens)
    }

    pub(crate) async fn request_client_credentials(
        &self,
        client: OAuthHttpClient,
        client_secret: Option<&str>,
        scopes: &[String],
    ) -> Result<Tokens, OAuthClientError> {
        let grant = [("grant_type", "client_credentials"), ("scope", &scopes.join(" "))];
        self.request_tokens(client, client_secret, &grant).await
    }

    /// Returns whether the server confirmed the revocation (RFC 7009).
    pub(crate) async fn revoke_tokens(
        &self,
        client: OAuthHttpClient,
        client_secret: Option<&str>,
        tokens: &Tokens,
    ) -> bool {
        let Some(endpoint) = &self.revocation_endpoint else { return false };
        let revoke_token = async |type_hint: &str, token: &str| {
            let fields = vec![("token", token), ("token_type_hint", type_hint)];
            let response = self.post_form(client, client_secret, endpoint, fields).await;
            response.is_ok_and(|response| response.status().is_success())
        };
        let revoke_access_token = revoke_token("access_token", &tokens.access);
        match &tokens.refresh {
            // The refresh token represents the grant. Revoking access tokens is optional for a server.
            Some(token) => join(revoke_token("refresh_token", token), revoke_access_token).await.0,
            None => revoke_access_token.await,
        }
    }

    pub(super) async fn request_tokens(
        &self,
        client: OAuthHttpClient,
        client_secret: Option<&str>,
        grant: &[(&str, &str)],
    ) -> Result<Tokens, OAuthClientError> {
        let mut fields: Vec<_> =
            grant.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
        if let Some(resource) = &self.resource {
            fields.push(("resource", resource));
        }
        let response = self.post_form(client, client_secret, &self.token_endpoint, fields).await?;
        let TokenResponse { access_token, refresh_token, expires_in, id_token } =
            parse_response(&response)?;
        let lifetime_seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        let refresh_at = lifetime_seconds.map(Duration::from_secs).map(|lifetime| {
            let delay = lifetime.saturating_sub(REFRESH_MARGIN).max(lifetime / 2);
            client.clock.now().saturating_add(delay)
        });
        Ok(Tokens { access: access_token, refresh: refresh_token, refresh_at, id: id_token })
    }

    /// Posts `fields` with client authentication.
    async fn post_form<'a>(
        &'a self,
        client: OAuthHttpClient,
        configured_secret: Option<&'a str>,
        endpoint: &str,
        mut fields: Vec<(&'a str, &'a str)>,
    ) -> Result<Response<Bytes>, OAuthClientError> {
        let mut request =
            Request::post("/").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match self.client_secret.as_deref().or(configured_secret) {
            Some(secret) if self.posts_secret => {
                fields.extend([("client_id", &*self.client_id), ("client_secret", secret)]);
            }
            Some(secret) => {
                let credentials = [&*self.client_id, secret].map(|part| {
                    form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>()
                });
                let encoded = BASE64_STANDARD.encode(credentials.join(":"));
                request = request.header(AUTHORIZATION, format!("Basic {encoded}"));
            }
            None => fields.push(("client_id", &self.client_id)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        client.send(endpoint, request, body).await
    }
}

impl Tokens {
    pub(crate) fn is_refresh_due(&self, now: Time) -> bool {
        self.refresh_at.is_some_and(|refresh_at| refresh_at <= now)
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registration({})", self.client_id)
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

/// An error includes only the `error` code, since `error_description` may quote a token.
fn parse_response<T: DeserializeOwned>(response: &Response<Bytes>) -> Result<T, OAuthClientError> {
    let status = response.status();
    if status.is_success()
        && let Ok(parsed) = serde_json::from_slice(response.body())
    {
        return Ok(parsed);
    }
    let Ok(ErrorResponse { error }) = serde_json::from_slice(response.body()) else {
        return Err(OAuthClientError::Refused(format!(
            "HTTP {status}, with no valid response body"
        )));
    };
    match error.as_str() {
        "invalid_grant" | "bad_refresh_token" => Err(OAuthClientError::InvalidGrant),
        code => Err(OAuthClientError::from_error_code(code)),
    }
}
