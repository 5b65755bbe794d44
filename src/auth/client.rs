//! An OAuth client. Its id is either the URL of its metadata, or that metadata signed, so
//! registering stores nothing.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::crypto::{Keyring, Purpose, is_loopback};
use crate::json;
use crate::log::printable;
use crate::text::truncate;

const ID_PREFIX: &str = "gmcpc_";
const MAX_NAME_BYTES: usize = 100;
const MAX_REDIRECT_BYTES: usize = 2_000;
/// A browser handles these schemes itself instead of passing them to an application.
const FORBIDDEN_SCHEMES: [&str; 10] =
    ["about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "ws", "wss"];

/// The fields have their RFC 7591 names. All other client metadata is discarded.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Client {
    #[serde(skip_serializing_if = "Option::is_none")]
    client_name: Option<String>,
    redirect_uris: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientMetadataError {
    #[error("the client's metadata must be a JSON object with `redirect_uris`")]
    Malformed,
    #[error("give at least one redirect URI, and at most {MAX_REDIRECT_BYTES} bytes of them")]
    InvalidRedirectSize,
    #[error(
        "a redirect URI is https://, http:// on loopback, or an application's own scheme, with no fragment or user name"
    )]
    InvalidRedirectUri,
    #[error("the client's metadata document names another `client_id` than its own URL")]
    ClientIdMismatch,
}

impl Client {
    /// Parses the body of a registration request.
    pub(crate) fn parse(json: &[u8]) -> Result<Self, ClientMetadataError> {
        let Self { client_name, redirect_uris } =
            serde_json::from_slice(json).map_err(|_| ClientMetadataError::Malformed)?;
        if !(1..=MAX_REDIRECT_BYTES).contains(&redirect_uris.iter().map(String::len).sum()) {
            return Err(ClientMetadataError::InvalidRedirectSize);
        }
        if !redirect_uris.iter().all(|uri| is_safe_redirect_uri(uri)) {
            return Err(ClientMetadataError::InvalidRedirectUri);
        }
        let client_name = client_name.map(|name| printable(truncate(name.trim(), MAX_NAME_BYTES)));
        Ok(Self { client_name: client_name.filter(|name| !name.is_empty()), redirect_uris })
    }

    /// Parses the metadata document at `url`, which is the client's id.
    pub(crate) fn from_document(url: &str, json: &[u8]) -> Result<Self, ClientMetadataError> {
        #[derive(Deserialize)]
        struct MetadataDocument {
            client_id: String,
        }

        let client = Self::parse(json)?;
        match serde_json::from_slice::<MetadataDocument>(json) {
            Ok(document) if document.client_id == url => Ok(client),
            _ => Err(ClientMetadataError::ClientIdMismatch),
        }
    }

    /// The id grants nothing, so it has `null` where a credential has its expiry.
    pub(crate) fn to_id(&self, keyring: &Keyring) -> String {
        let token = keyring.issue_token(Purpose::Signed, ID_PREFIX, &json::to_vec(&(self, ()), 0));
        [ID_PREFIX, &token].concat()
    }

    pub(crate) fn from_id(keyring: &Keyring, id: &str) -> Option<Self> {
        let body = keyring.verify_token(Purpose::Signed, ID_PREFIX, id.strip_prefix(ID_PREFIX)?)?;
        let (client, ()) = serde_json::from_slice(&body).ok()?;
        Some(client)
    }

    pub(crate) fn name(&self) -> &str {
        self.client_name.as_deref().unwrap_or("An unnamed client")
    }

    /// Returns `requested_uri` if it is registered. Without one, returns the only registered URI.
    pub(crate) fn resolve_redirect_uri(&self, requested_uri: Option<&str>) -> Option<Url> {
        let uri = match (requested_uri, self.redirect_uris.as_slice()) {
            (None, [only_uri]) => only_uri,
            (Some(uri), registered_uris)
                if registered_uris.iter().any(|registered| is_redirect_match(registered, uri)) =>
            {
                uri
            }
            _ => return None,
        };
        Url::parse(uri).ok()
    }
}

/// The match is exact, except for a loopback port, which a native application cannot register.
fn is_redirect_match(registered_uri: &str, requested_uri: &str) -> bool {
    registered_uri == requested_uri
        || split_loopback_uri(registered_uri)
            .is_some_and(|parts| Some(parts) == split_loopback_uri(requested_uri))
}

fn is_safe_redirect_uri(uri: &str) -> bool {
    let has_allowed_scheme = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_loopback),
        scheme => !FORBIDDEN_SCHEMES.contains(&scheme),
    };
    Url::parse(uri).is_ok_and(|url| {
        has_allowed_scheme(&url)
            && url.fragment().is_none()
            && url.username().is_empty()
            && url.password().is_none()
    })
}

/// Returns the host and path of a loopback URI, without normalizing them.
fn split_loopback_uri(uri: &str) -> Option<(&str, &str)> {
    let rest = uri.strip_prefix("http://")?;
    let (authority, path) = rest.split_at_checked(rest.find(['/', '?']).unwrap_or(rest.len()))?;
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    is_loopback(host).then_some((host, path))
}
