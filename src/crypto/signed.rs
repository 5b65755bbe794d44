//! Typed values that their holder can read and cannot change: a prefix, and a token whose body is
//! the value and its expiry as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Keyring, Purpose, TokenError};
use crate::json;
use crate::time::Time;

pub(crate) trait Signed: Serialize + DeserializeOwned {
    /// Covered by the tag, so that a value of one type is invalid as another type.
    const PREFIX: &'static str;

    /// `binding` identifies the holder. It is covered by the tag, but not stored in the token.
    fn sign(&self, keyring: &Keyring, binding: &str, expires_at: Time) -> String {
        let token = keyring.issue_token(
            Purpose::Signed,
            &[Self::PREFIX, binding].concat(),
            &json::to_vec(&(self, expires_at), 0),
        );
        [Self::PREFIX, &token].concat()
    }

    /// Returns the value and its expiry. A value without an expiry is invalid.
    fn verify(
        keyring: &Keyring,
        binding: &str,
        text: &str,
        now: Time,
    ) -> Result<(Self, Time), TokenError> {
        let token = text.strip_prefix(Self::PREFIX).ok_or(TokenError::Invalid)?;
        let parse = |body: &[u8]| serde_json::from_slice(body).ok();
        keyring.verify_unexpired_token(
            Purpose::Signed,
            &[Self::PREFIX, binding].concat(),
            token,
            parse,
            now,
        )
    }
}
