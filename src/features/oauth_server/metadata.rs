//! The discovery documents of the gateway as a protected resource and as an authorization server.

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use serde_json::json;

use super::mcp_endpoint::is_protected_resource;
use crate::api::{ApiError, Response, response};
use crate::config::UNRESTRICTED_SCOPE;
use crate::features::sign_in::OAuthRequest;
use crate::protocol::GATEWAY;
use crate::runtime::ReadOnlyContext;

const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// If `headers` has a challenge, appends the URL of the metadata of the endpoint at `path`.
pub(crate) fn add_resource_metadata_url(
    context: &ReadOnlyContext,
    path: &str,
    headers: &mut HeaderMap,
) {
    let path = path.trim_end_matches('/');
    let endpoint = if is_protected_resource(path) { path } else { "" };
    if let Some(header) = headers.get_mut(WWW_AUTHENTICATE)
        && let Ok(challenge) = header.to_str()
        && let Ok(url) = context.build_url(&format!("{RESOURCE_METADATA_PATH}{endpoint}"))
        && let Ok(extended) = format!(r#"{challenge}, resource_metadata="{url}""#).try_into()
    {
        *header = extended;
    }
}

/// RFC 9728. A client uses the first authorization server, which is the identity provider unless users
/// sign in at the gateway.
pub(super) fn get_resource_metadata(request: &OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let path = request.head.uri.path().trim_end_matches('/');
    let endpoint = path
        .strip_prefix(RESOURCE_METADATA_PATH)
        .filter(|endpoint| is_protected_resource(endpoint))
        .ok_or(ApiError::UnknownRoute)?;
    let mut servers = vec![context.build_url("")?];
    let mut scopes = None;
    if let Some(jwt) = &context.settings().jwt {
        if jwt.sign_in.is_none() && jwt.secret_env.is_none() {
            servers.insert(0, jwt.issuer.clone());
            scopes.clone_from(&jwt.scopes);
        } else {
            servers.push(jwt.issuer.clone());
        }
    }
    let metadata = json!({
        "resource": context.build_url(endpoint)?,
        "resource_name": GATEWAY.name,
        "authorization_servers": servers,
        "scopes_supported": scopes.unwrap_or_else(|| vec![UNRESTRICTED_SCOPE.to_owned()]),
        "bearer_methods_supported": ["header"],
    });
    Ok(response::build_json(StatusCode::OK, &metadata))
}

/// RFC 8414.
pub(super) fn get_server_metadata(request: &OAuthRequest<'_>) -> Result<Response, ApiError> {
    let issuer = request.context.build_url("")?;
    let metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/oauth/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "scopes_supported": [UNRESTRICTED_SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    Ok(response::build_json(StatusCode::OK, &metadata))
}
