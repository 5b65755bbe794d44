//! Validates an authorization request, and issues a code once the user has consented.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::client::{ResolvedClient, resolve_client};
use super::error::{ErrorResponse, OAuthError};
use super::parameters::{check_resource, resolve_scopes};
use crate::auth::{AuthorizationCode, Consent, UserIdentity};
use crate::crypto::{self, Hex, Signed, is_loopback};
use crate::error::{DenialReason, DomainError, ErrorCode, RequestError};
use crate::features::sign_in::Session;
use crate::runtime::{
    PublicUrlUnknown, ReadOnlyContext, RequestContext, check_active, check_oauth_enabled,
    resolve_consent,
};

const CODE_LIFETIME: Duration = Duration::from_mins(1);
const CONSENT_LIFETIME: Duration = Duration::from_hours(90 * 24);
/// Shorter, since the identity provider does not notify the gateway when it removes a user.
const PROVIDER_CONSENT_LIFETIME: Duration = Duration::from_hours(7 * 24);
const MAX_STATE_BYTES: usize = 4_000;
/// The length of a SHA-256 digest in base64url.
const CODE_CHALLENGE_BYTES: usize = 43;

/// The query of `GET /oauth/authorize`.
#[derive(Debug, Deserialize)]
pub(super) struct AuthorizationQuery {
    client_id: String,
    redirect_uri: Option<String>,
    response_type: Option<String>,
    state: Option<String>,
    code_challenge: Option<String>,
    code_challenge_method: Option<String>,
    scope: Option<String>,
    resource: Option<String>,
}

/// A request whose redirect URI is registered for its client.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuthorizationRequest {
    #[serde(rename = "client")]
    client_id_digest: Hex<16>,
    pub(super) client_name: String,
    /// The host that serves the client's metadata. If it is `None`, `client_name` is unverified.
    pub(super) publisher: Option<String>,
    #[serde(rename = "redirect")]
    redirect_uri: Url,
    state: Option<String>,
    challenge: String,
    pub(super) scopes: Option<Vec<String>>,
}

/// Signed for the consent form, and bound to the session that the form was rendered for.
impl Signed for AuthorizationRequest {
    const PREFIX: &'static str = "gmcpr_";
}

#[derive(Debug)]
pub(super) enum Validation {
    Valid(AuthorizationRequest),
    /// The error may be sent to the request's redirect URI.
    Invalid(AuthorizationRequest, OAuthError),
}

#[derive(Debug, thiserror::Error)]
#[error("you may not let a client act as that principal")]
struct NotDelegated;

impl DomainError for NotDelegated {
    fn code(&self) -> ErrorCode {
        ErrorCode::forbidden(DenialReason::NotDelegated)
    }
}

impl AuthorizationRequest {
    /// Includes the scheme if it is an application's custom scheme.
    pub(super) fn format_redirect_host(&self) -> String {
        match (self.redirect_uri.scheme(), self.redirect_uri.authority()) {
            ("http" | "https", host) => host.to_owned(),
            (scheme, host) => format!("{scheme}://{host}"),
        }
    }

    pub(super) fn has_loopback_redirect(&self) -> bool {
        self.redirect_uri.scheme() == "http"
            && self.redirect_uri.host_str().is_some_and(is_loopback)
    }

    /// Returns the redirect URI with `error`.
    pub(super) fn build_error_url(
        &self,
        context: &ReadOnlyContext,
        error: &OAuthError,
    ) -> Result<Url, PublicUrlUnknown> {
        let ErrorResponse { error, error_description } = error.to_response();
        let parameters = [("error", error), ("error_description", &error_description)];
        self.build_response_url(context, &parameters)
    }

    fn build_response_url(
        &self,
        context: &ReadOnlyContext,
        parameters: &[(&str, &str)],
    ) -> Result<Url, PublicUrlUnknown> {
        let issuer = context.build_url("")?;
        let mut url = self.redirect_uri.clone();
        url.query_pairs_mut()
            .extend_pairs(parameters)
            .extend_pairs(self.state.as_ref().map(|state| ("state", state)))
            .append_pair("iss", &issuer);
        Ok(url)
    }
}

/// An `Err` must not be sent to the redirect URI, which may not be the client's.
pub(super) async fn validate_request(
    context: &ReadOnlyContext,
    query: AuthorizationQuery,
) -> Result<Validation, OAuthError> {
    check_oauth_enabled(context)?;
    let ResolvedClient { client, publisher } = resolve_client(context, &query.client_id).await?;
    let redirect_uri = client
        .resolve_redirect_uri(query.redirect_uri.as_deref())
        .ok_or(OAuthError::UnregisteredRedirectUri)?;
    if query.state.as_ref().is_some_and(|state| state.len() > MAX_STATE_BYTES) {
        return Err(OAuthError::StateTooLong(MAX_STATE_BYTES));
    }
    let scopes = check_parameters(context, &query)
        .and_then(|()| resolve_scopes(context.settings(), query.scope.as_deref()));
    let request = AuthorizationRequest {
        client_id_digest: Consent::compute_digest(&query.client_id),
        client_name: client.name().to_owned(),
        publisher,
        redirect_uri,
        state: query.state,
        // Only an invalid request has no challenge. Its empty scopes allow no tool.
        challenge: query.code_challenge.unwrap_or_default(),
        scopes: Some(Vec::new()),
    };
    Ok(match scopes {
        Ok(scopes) => Validation::Valid(AuthorizationRequest { scopes, ..request }),
        Err(error) => Validation::Invalid(request, error),
    })
}

/// Returns the redirect URI with a code that lets the client act as `principal_id`.
pub(super) async fn issue_code(
    context: &RequestContext,
    session: &Session,
    request: &AuthorizationRequest,
    principal_id: &str,
) -> Result<Url, RequestError> {
    check_oauth_enabled(context)?;
    check_active(context, &session.caller).await?;
    let now = context.now();
    let lifetime = match session.user {
        UserIdentity::Key { .. } => CONSENT_LIFETIME,
        UserIdentity::Provider(_) => PROVIDER_CONSENT_LIFETIME,
    };
    let consent = Consent {
        id: crypto::generate_time_ordered_id("grt", now.as_millis())?,
        principal: principal_id.to_owned(),
        human: session.user.clone(),
        client: request.client_id_digest,
        scopes: request.scopes.clone(),
        ends_at: now.saturating_add(lifetime),
        is_stored: context.has_store(),
    };
    resolve_consent(context, &consent, None).ok_or(NotDelegated)?;
    let code = AuthorizationCode {
        consent,
        client_name: request.client_name.clone(),
        redirect_host: request.format_redirect_host(),
        redirect: Consent::compute_digest(request.redirect_uri.as_str()),
        challenge: request.challenge.clone(),
    };
    let expires_at = now.saturating_add(CODE_LIFETIME);
    let signed_code = code.sign(context.keyring(), context.get_audience(), expires_at);
    Ok(request.build_response_url(context, &[("code", &signed_code)])?)
}

fn check_parameters(
    context: &ReadOnlyContext,
    query: &AuthorizationQuery,
) -> Result<(), OAuthError> {
    if query.response_type.as_deref() != Some("code") {
        return Err(OAuthError::UnsupportedResponseType);
    }
    let challenge_bytes = query.code_challenge.as_ref().map(String::len);
    if query.code_challenge_method.as_deref() != Some("S256")
        || challenge_bytes != Some(CODE_CHALLENGE_BYTES)
    {
        return Err(OAuthError::PkceRequired);
    }
    check_resource(context, query.resource.as_deref())
}
