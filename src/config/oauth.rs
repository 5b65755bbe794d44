//! `jwt`, `oauth`, and a server's `oauth`.

use std::collections::BTreeMap;

use jsonwebtoken::Algorithm;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::unique;

/// The OAuth scope that restricts nothing, unless the config defines a scope with this name.
pub(crate) const UNRESTRICTED_SCOPE: &str = "mcp";

/// An external identity provider that issues JWTs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `issuer` and `audience`")]
pub(crate) struct JwtConfig {
    /// The required `iss` claim.
    pub(crate) issuer: String,
    /// The value that the `aud` claim must contain.
    pub(crate) audience: String,
    /// The URL of the provider's public keys.
    pub(crate) jwks_url: Option<String>,
    /// The environment variable that contains a shared secret, instead of public keys.
    pub(crate) secret_env: Option<String>,
    /// The accepted signature algorithms, such as `RS256`.
    #[schemars(with = "Option<Vec<String>>")]
    algorithms: Option<Vec<Algorithm>>,
    /// The claim whose values `groups` maps.
    #[serde(default = "JwtConfig::default_claim")]
    pub(crate) claim: String,
    /// Maps each value of `claim` to the id of a principal that is used as a template.
    #[serde(default, deserialize_with = "unique::deserialize_map")]
    pub(crate) groups: BTreeMap<String, String>,
    /// The scopes that clients are told to request from the provider.
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) sign_in: Option<SignInConfig>,
}

/// The gateway's OAuth client at the provider, for user sign-in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `clientId`")]
pub(crate) struct SignInConfig {
    pub(crate) client_id: String,
    pub(crate) client_secret_env: Option<String>,
    pub(crate) scopes: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct OAuthConfig {
    /// Lets clients connect to a log-only gateway.
    pub(crate) without_store: bool,
}

/// The gateway's OAuth client for an upstream server.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `mode`")]
pub(crate) struct ServerOAuth {
    pub(crate) mode: OAuthMode,
    /// If omitted, the gateway registers a client itself.
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret_env: Option<String>,
    /// Defaults to the scopes that the server requests.
    pub(crate) scopes: Option<Vec<String>>,
    /// Defaults to the issuer that the server advertises.
    pub(crate) issuer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OAuthMode {
    Shared,
    PerUser,
    ClientCredentials,
}

impl JwtConfig {
    /// HMAC and public-key algorithms are never mixed, which prevents algorithm confusion.
    pub(crate) fn get_algorithms(&self) -> &[Algorithm] {
        match (&self.algorithms, &self.secret_env) {
            (Some(configured), _) => configured,
            (None, Some(_)) => &[Algorithm::HS256],
            (None, None) => {
                &[Algorithm::RS256, Algorithm::PS256, Algorithm::ES256, Algorithm::EdDSA]
            }
        }
    }

    fn default_claim() -> String {
        "groups".to_owned()
    }
}
