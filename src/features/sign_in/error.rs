//! Errors of sessions, forms and cookies.

use crate::error::{DenialReason, DomainError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SessionError {
    #[error("that is not a human's key; an agent's key cannot sign in")]
    NotHumanKey,
    #[error(
        "none of your groups maps to a human principal; ask the operator to add one to `jwt.groups`"
    )]
    NoMappedGroup,
    /// A form or a flow cookie has expired, or is bound to another session.
    #[error("this page has expired, or belongs to another session; start again from your client")]
    StalePage,
    #[error(
        "your groups do not fit in a cookie; ask the operator to map fewer in `jwt.groups` or, without a store, to have the provider put fewer in its ID token"
    )]
    SessionCookieTooLarge,
    #[error(
        "the authorization server's client id and secret do not fit in a cookie; ask the operator to set a `clientId`"
    )]
    FlowCookieTooLarge,
    #[error(
        "the client's request is too long to store in a cookie during sign-in; sign in on the gateway's home page, then connect the client again"
    )]
    ReturnPathTooLong,
}

impl DomainError for SessionError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotHumanKey | Self::NoMappedGroup => {
                ErrorCode::forbidden(DenialReason::SignInFailed)
            }
            Self::StalePage => ErrorCode::forbidden(DenialReason::StaleState),
            Self::SessionCookieTooLarge | Self::FlowCookieTooLarge | Self::ReturnPathTooLong => {
                ErrorCode::invalid("cookie_too_large")
            }
        }
    }
}
