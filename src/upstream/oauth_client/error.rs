//! Errors of the OAuth client.

use url::Url;

use crate::text::truncate;
use crate::upstream::UpstreamError;

const MAX_URL_BYTES: usize = 200;
const MAX_ERROR_CODE_BYTES: usize = 40;

/// No message contains a token or a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OAuthClientError {
    #[error("{host} {error}")]
    Request { host: String, error: UpstreamError },
    #[error("`{0}` is not an https:// URL that the gateway may use")]
    UrlNotAllowed(String),
    /// The grant was already used, has expired or was revoked.
    #[error("the authorization server no longer accepts the grant")]
    InvalidGrant,
    #[error("the authorization server refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Protocol(String),
}

impl OAuthClientError {
    pub(super) fn from_rejected_url(url: &str) -> Self {
        Self::UrlNotAllowed(truncate(url, MAX_URL_BYTES).to_owned())
    }

    /// `code` is the `error` parameter of an OAuth error response.
    pub(super) fn from_error_code(code: &str) -> Self {
        Self::Refused(truncate(code, MAX_ERROR_CODE_BYTES).to_owned())
    }

    pub(super) fn from_request_error(url: &str, error: UpstreamError) -> Self {
        let host = Url::parse(url).map_or_default(|url| url.authority().to_owned());
        let error = match error {
            // The message of `Timeout` refers to `timeoutMs`, which does not apply here.
            UpstreamError::Timeout(_) => {
                UpstreamError::Unreachable("it did not respond in time".to_owned())
            }
            error => error,
        };
        Self::Request { host, error }
    }
}
