//! Signed values that a caller holds instead of server-side state: a key id, a body and a tag, in base64url.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{Hex, Keyring, Purpose};
use crate::time::Time;

const TAG_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenError {
    /// Malformed, forged, issued for another purpose or binding, or signed with a removed secret.
    Invalid,
    Expired,
}

impl Keyring {
    /// `binding` identifies the holder and the use. It is covered by the tag, but not stored in the token.
    pub(crate) fn issue_token(&self, purpose: Purpose, binding: &str, body: &[u8]) -> String {
        let key = self.get_current_mac_key(purpose);
        let tag = key.sign(&[binding.as_bytes(), b"\0", body]).prefix::<TAG_BYTES>();
        BASE64_URL_SAFE_NO_PAD.encode([&key.id().0[..], body, &tag.0].concat())
    }

    /// Returns the body if `token` was issued for `purpose` and `binding`.
    pub(crate) fn verify_token(
        &self,
        purpose: Purpose,
        binding: &str,
        token: &str,
    ) -> Option<Vec<u8>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let (&key_id, rest) = bytes.split_first_chunk()?;
        let (body, &tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let key = self.find_mac_key(purpose, Hex(key_id))?;
        key.verify(&[binding.as_bytes(), b"\0", body], &Hex(tag)).then(|| body.to_vec())
    }

    /// Returns the value and expiry that `parse` extracts from the body, if the expiry is after `now`.
    pub(crate) fn verify_unexpired_token<T>(
        &self,
        purpose: Purpose,
        binding: &str,
        token: &str,
        parse: impl FnOnce(&[u8]) -> Option<(T, Time)>,
        now: Time,
    ) -> Result<(T, Time), TokenError> {
        let body = self.verify_token(purpose, binding, token).ok_or(TokenError::Invalid)?;
        let (value, expires_at) = parse(&body).ok_or(TokenError::Invalid)?;
        if expires_at <= now {
            return Err(TokenError::Expired);
        }
        Ok((value, expires_at))
    }
}
