//! Authentication: resolves a credential to a [`Caller`]. Nothing else determines identity.

mod cache;
mod caller;
mod client;
pub(crate) mod demo;
mod error;
mod federated_user;
mod grant;
mod identity;
mod jwt;
mod keys;
mod minted_key;
mod session;
mod user_identity;

pub(crate) use cache::TokenCache;
pub(crate) use caller::{
    Caller, CredentialClaims, Principal, ProjectAccessError, RevocableCredential,
};
pub(crate) use client::{Client, ClientMetadataError};
pub(crate) use error::AuthenticationError;
pub(crate) use federated_user::FederatedUser;
pub(crate) use grant::{
    AccessToken, AuthorizationCode, Consent, Grant, RefreshToken, Rotation, compute_pkce_challenge,
};
pub(crate) use identity::{Identity, KeyOwner};
pub(crate) use jwt::{Jwt, JwtClaims, KeySet};
pub(crate) use keys::{
    AGENT_KEY_VARIABLE, HUMAN_KEY_VARIABLE, KeyError, KeyTable, KeyTableOptions,
};
pub(crate) use minted_key::MintedKey;
pub(crate) use session::{OpenSession, SessionCookie};
pub(crate) use user_identity::UserIdentity;
