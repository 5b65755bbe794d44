//! The errors that an OAuth client receives, as RFC 6749 defines them.

use http::StatusCode;
use serde::Serialize;

use crate::auth::ClientMetadataError;
use crate::config::UNRESTRICTED_SCOPE;
use crate::error::{DomainError, ErrorKind, RequestError};

/// The message is the response's `error_description`.
#[derive(Debug, thiserror::Error)]
pub(super) enum OAuthError {
    #[error(transparent)]
    Request(#[from] RequestError),
    /// The message of `parse_form`, which names the field.
    #[error("{0}")]
    MalformedForm(String),

    #[error(transparent)]
    InvalidClientMetadata(#[from] ClientMetadataError),
    #[error("the client is not known: it must register again")]
    UnregisteredClient,
    #[error(
        "the client is not known: the URL of its metadata needs a path, and must be in normal form"
    )]
    InvalidClientUrl,
    /// The client's metadata document could not be fetched, or is invalid.
    #[error("the client is not known: {0}")]
    UnusableClientDocument(String),

    #[error("`redirect_uri` is not one that the client registered")]
    UnregisteredRedirectUri,
    #[error("`state` takes at most {0} bytes")]
    StateTooLong(usize),
    #[error("`response_type` must be `code`")]
    UnsupportedResponseType,
    #[error("PKCE is required: send a `code_challenge` with the method S256")]
    PkceRequired,
    #[error("`resource` must be this gateway, {public_url}/mcp")]
    ForeignResource { public_url: String },
    #[error(
        "the gateway defines none of those scopes; ask for `{UNRESTRICTED_SCOPE}`, or for scopes of its config"
    )]
    UnknownScopes,
    #[error("the person did not allow it")]
    ConsentDenied,

    #[error("send a form with `client_id`")]
    ClientIdMissing,
    #[error("`grant_type` is `authorization_code` or `refresh_token`")]
    UnsupportedGrantType,
    #[error("the code is not valid, or has expired")]
    InvalidCode,
    #[error("`redirect_uri` is not the one that the code was sent to")]
    RedirectUriMismatch,
    #[error("`code_verifier` does not match the challenge")]
    VerifierMismatch,
    #[error("the code has been used, so the tokens issued for it are now revoked")]
    CodeReused,
    #[error("the refresh token is not valid, or has expired")]
    InvalidRefreshToken,
    #[error("a refresh cannot add a scope")]
    ScopeEscalation,
    #[error("the grant has been revoked")]
    GrantRevoked,
    #[error("the refresh token has been used, so the grant is now revoked")]
    RefreshTokenReused,
    #[error("it was issued to another `client_id`")]
    ClientIdMismatch,
    #[error("the person who consented may no longer do so")]
    ConsentNoLongerAllowed,
    #[error("with no database nothing can be revoked; replace the human's key")]
    RevocationUnsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum OAuthErrorCode {
    AccessDenied,
    InvalidClient,
    InvalidClientMetadata,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidScope,
    InvalidTarget,
    TemporarilyUnavailable,
    UnsupportedGrantType,
    UnsupportedResponseType,
}

/// The body of an error response, or the parameters of an error redirect.
#[derive(Debug, Serialize)]
pub(super) struct ErrorResponse {
    pub(super) error: &'static str,
    pub(super) error_description: String,
}

impl OAuthError {
    pub(super) fn get_status(&self) -> StatusCode {
        if self.get_code() == OAuthErrorCode::TemporarilyUnavailable {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::BAD_REQUEST
        }
    }

    pub(super) fn to_response(&self) -> ErrorResponse {
        ErrorResponse { error: self.get_code().into(), error_description: self.to_string() }
    }

    fn get_code(&self) -> OAuthErrorCode {
        match self {
            Self::Request(error) => match error.code.kind {
                ErrorKind::Unavailable | ErrorKind::OutcomeUnknown => {
                    OAuthErrorCode::TemporarilyUnavailable
                }
                _ => OAuthErrorCode::InvalidGrant,
            },
            Self::MalformedForm(_)
            | Self::UnregisteredRedirectUri
            | Self::StateTooLong(_)
            | Self::PkceRequired
            | Self::ClientIdMissing => OAuthErrorCode::InvalidRequest,
            Self::InvalidClientMetadata(ClientMetadataError::InvalidRedirectUri) => {
                OAuthErrorCode::InvalidRedirectUri
            }
            Self::InvalidClientMetadata(_) => OAuthErrorCode::InvalidClientMetadata,
            Self::UnregisteredClient | Self::InvalidClientUrl | Self::UnusableClientDocument(_) => {
                OAuthErrorCode::InvalidClient
            }
            Self::UnsupportedResponseType => OAuthErrorCode::UnsupportedResponseType,
            Self::ForeignResource { .. } => OAuthErrorCode::InvalidTarget,
            Self::UnknownScopes | Self::ScopeEscalation => OAuthErrorCode::InvalidScope,
            Self::ConsentDenied => OAuthErrorCode::AccessDenied,
            Self::UnsupportedGrantType => OAuthErrorCode::UnsupportedGrantType,
            Self::InvalidCode
            | Self::RedirectUriMismatch
            | Self::VerifierMismatch
            | Self::CodeReused
            | Self::InvalidRefreshToken
            | Self::GrantRevoked
            | Self::RefreshTokenReused
            | Self::ClientIdMismatch
            | Self::ConsentNoLongerAllowed => OAuthErrorCode::InvalidGrant,
            Self::RevocationUnsupported => OAuthErrorCode::TemporarilyUnavailable,
        }
    }
}

impl<E: DomainError> From<E> for OAuthError {
    fn from(error: E) -> Self {
        Self::Request(error.into())
    }
}
