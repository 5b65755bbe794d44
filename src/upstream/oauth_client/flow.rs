//! The authorization code flow, with PKCE.

use serde::{Deserialize, Serialize};

use super::{AuthorizationServer, OAuthClientError, OAuthHttpClient, Registration, Tokens};
use crate::auth::compute_pkce_challenge;
use crate::crypto::{self, Sha256Digest};

const OFFLINE_ACCESS: &str = "offline_access";

/// The secret state that is stored between the authorization request and its callback.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingAuthorization {
    pub(crate) registration: Registration,
    /// Also serves as the ID token's nonce.
    pub(crate) state: String,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    verifier: String,
    redirect: String,
    issuer: String,
    expects_issuer: bool,
}

/// The query parameters of an authorization response.
#[derive(Debug, Deserialize)]
pub(crate) struct Callback {
    code: Option<String>,
    state: Option<String>,
    iss: Option<String>,
    error: Option<String>,
}

impl PendingAuthorization {
    /// Also returns the authorization URL to which the user is redirected.
    pub(crate) fn start_authorization(
        client: OAuthHttpClient,
        server: AuthorizationServer,
        registration: Registration,
        redirect_uri: String,
        scopes: &[String],
    ) -> Result<(Self, String), OAuthClientError> {
        if let Some(methods) = &server.code_challenge_methods_supported
            && !contains_value(methods, "S256")
        {
            let reason = "the authorization server does not support PKCE with S256";
            return Err(OAuthClientError::Protocol(reason.to_owned()));
        }
        let state = generate_nonce()?;
        let verifier = generate_nonce()?;
        let mut url = client.check_url(&server.authorization_endpoint)?;

        let mut requested_scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        // An upstream account needs a refresh token. A sign-in, which has no `resource`, does not.
        if registration.resource.is_some()
            && contains_value(&server.scopes_supported, OFFLINE_ACCESS)
            && !contains_value(scopes, OFFLINE_ACCESS)
        {
            requested_scopes.push(OFFLINE_ACCESS);
        }
        let scope = requested_scopes.join(" ");
        let parameters = [
            ("response_type", "code"),
            ("client_id", &registration.client_id),
            ("redirect_uri", &redirect_uri),
            ("state", &state),
            ("code_challenge", &compute_pkce_challenge(&verifier)),
            ("code_challenge_method", "S256"),
            ("scope", &scope),
            ("nonce", if contains_value(scopes, "openid") { &state } else { "" }),
            // OpenID Connect grants offline access only with `prompt=consent`.
            ("prompt", if scope.contains(OFFLINE_ACCESS) { "consent" } else { "" }),
            ("resource", registration.resource.as_deref().unwrap_or_default()),
        ];
        url.query_pairs_mut()
            .extend_pairs(parameters.into_iter().filter(|(_, value)| !value.is_empty()));
        let authorization = Self {
            registration,
            state,
            scopes: scopes.to_vec(),
            verifier,
            redirect: redirect_uri,
            issuer: server.issuer,
            expects_issuer: server.authorization_response_iss_parameter_supported,
        };
        Ok((authorization, url.into()))
    }

    /// Compares digests, so that the timing does not reveal `state`.
    pub(crate) fn matches_callback(&self, callback: &Callback) -> bool {
        callback.state.as_ref().map(Sha256Digest::hash_bytes)
            == Some(Sha256Digest::hash_bytes(&self.state))
    }

    pub(crate) async fn exchange_code(
        &self,
        client: OAuthHttpClient,
        client_secret: Option<&str>,
        callback: &Callback,
    ) -> Result<Tokens, OAuthClientError> {
        let is_from_issuer = match &callback.iss {
            Some(issuer) => *issuer == self.issuer,
            None => !self.expects_issuer,
        };
        if !self.matches_callback(callback) || !is_from_issuer {
            let reason =
                "the `iss` or `state` of the authorization response does not match the request";
            return Err(OAuthClientError::Protocol(reason.to_owned()));
        }
        let Some(code) = &callback.code else {
            let error = callback.error.as_deref().unwrap_or("it sent no code");
            return Err(OAuthClientError::from_error_code(error));
        };
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
        ];
        self.registration.request_tokens(client, client_secret, &grant).await
    }
}

fn generate_nonce() -> Result<String, OAuthClientError> {
    let bytes = crypto::generate_random_bytes::<32>()
        .map_err(|error| OAuthClientError::Protocol(error.to_string()))?;
    Ok(bytes.to_string())
}

fn contains_value(values: &[String], expected: &str) -> bool {
    values.iter().any(|value| value == expected)
}
