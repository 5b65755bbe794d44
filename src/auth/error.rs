use crate::crypto::TokenError;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum AuthenticationError {
    #[error("send a key in the header `Authorization: Bearer <key>`")]
    Missing,
    #[error("the key is not valid here; check it, and note that demo keys work only in demo mode")]
    Invalid,
    #[error("the key or token has expired; get a new one")]
    Expired,
    #[error(
        "the token is for another audience; request one whose `aud` is the gateway's `jwt.audience`"
    )]
    WrongAudience,
    #[error(
        "the token maps to no principal; its `sub` must be a principal's id, or one of its groups be in `jwt.groups`"
    )]
    UnknownPrincipal,
}

impl From<TokenError> for AuthenticationError {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::Invalid => Self::Invalid,
            TokenError::Expired => Self::Expired,
        }
    }
}
