//! The session cookie. Anyone who can read `.env` can sign any value, so a signature alone never
//! authenticates: each variant also depends on a value that no file of the gateway contains.

use serde::{Deserialize, Serialize};

use super::UserIdentity;
use crate::crypto::{Encrypted, Hex, Sha256Digest, Signed};
use crate::store::Stored;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SessionCookie {
    /// With a store. It is valid while its [`OpenSession`] row exists.
    Stored { human: UserIdentity, nonce: Hex<16> },
    /// Log-only: the human's key, encrypted.
    Key(Encrypted),
    /// Log-only: the provider's ID token.
    IdToken(String),
}

impl Signed for SessionCookie {
    const PREFIX: &'static str = "gmcps_";
}

/// Marks a session that has not been signed out.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OpenSession;

impl Stored for OpenSession {
    const KIND: &'static str = "session";
}

impl OpenSession {
    /// A digest, so that reading the store does not yield the cookie.
    pub(crate) fn compute_row_id(cookie: &str) -> String {
        Sha256Digest::hash_bytes(cookie).to_string()
    }
}
