//! Errors of upstream accounts.

use crate::error::{DenialReason, DomainError, ErrorCode};
use crate::upstream::oauth_client::OAuthClientError;

#[derive(Debug, thiserror::Error)]
pub(super) enum AccountError {
    #[error("there is no server of that name with `oauth`")]
    UnknownServer,
    #[error("the server `{server}` gave no token: {cause}")]
    TokenRequestFailed { server: String, cause: OAuthClientError },
    #[error("no account is connected to `{0}`; run `governed-mcp connect {0}`")]
    OperatorNotConnected(String),
    #[error("with `clientCredentials` there is nothing to connect")]
    UsesClientCredentials,
    #[error("this link is for someone else; only the person whose agent asked for it can use it")]
    NotLinkOwner,
    #[error("this link has expired or is incomplete; call the tool again for a new one")]
    InvalidLink,
}

impl DomainError for AccountError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownServer => ErrorCode::not_found("not_found"),
            Self::TokenRequestFailed { .. } => ErrorCode::unavailable("upstream_oauth_failed"),
            Self::OperatorNotConnected(_) => ErrorCode::unavailable("operator_account_missing"),
            Self::UsesClientCredentials => ErrorCode::conflict("connection_not_needed"),
            Self::NotLinkOwner => ErrorCode::forbidden(DenialReason::NotOwner),
            Self::InvalidLink => ErrorCode::invalid("invalid_connect_link"),
        }
    }
}
