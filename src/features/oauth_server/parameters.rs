//! The `scope` and `resource` parameters, which authorization requests and token requests share.

use url::Url;

use super::error::OAuthError;
use crate::config::{Settings, UNRESTRICTED_SCOPE};
use crate::runtime::ReadOnlyContext;

/// Clients send these scopes to every server, and they select no tools.
const IGNORED_SCOPES: [&str; 7] =
    ["openid", "profile", "email", "address", "phone", "offline_access", "claudeai"];

/// Returns the scopes in `scope` that the config defines, or `None` if `scope` restricts nothing.
pub(super) fn resolve_scopes(
    settings: &Settings,
    scope: Option<&str>,
) -> Result<Option<Vec<String>>, OAuthError> {
    let requested: Vec<_> = scope.unwrap_or("").split_whitespace().collect();
    let defined = &settings.scopes;
    if requested.contains(&UNRESTRICTED_SCOPE) && !defined.contains_key(UNRESTRICTED_SCOPE) {
        return Ok(None);
    }
    let matched: Vec<_> =
        defined.keys().filter(|name| requested.contains(&name.as_str())).cloned().collect();
    if !matched.is_empty() {
        return Ok(Some(matched));
    }
    if requested.iter().all(|scope| IGNORED_SCOPES.contains(scope)) {
        return Ok(None);
    }
    // A mistyped scope was meant to restrict access, so it must not grant every tool.
    Err(OAuthError::UnknownScopes)
}

/// RFC 8707. Accepts any URL under the gateway's, since a token is valid at each of its endpoints.
pub(super) fn check_resource(
    context: &ReadOnlyContext,
    resource: Option<&str>,
) -> Result<(), OAuthError> {
    let public_url = context.build_url("")?;
    let Some(resource) = resource else { return Ok(()) };
    if let Some(resource) = normalize_url(resource)
        && let Some(base_url) = normalize_url(&public_url)
        && resource.starts_with(&base_url)
    {
        return Ok(());
    }
    Err(OAuthError::ForeignResource { public_url })
}

/// The result ends in one slash, so that a prefix match ends at a segment boundary.
fn normalize_url(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!("{}/", url.as_str().trim_end_matches('/')))
}
