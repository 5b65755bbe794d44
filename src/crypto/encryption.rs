//! Encryption at rest.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, NONCE_LEN, Nonce};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::{Hex, KeyId, Keyring, RngError, generate_random_bytes};
use crate::json;

/// Text encrypted with ChaCha20-Poly1305. Decryption requires the `context` used to encrypt it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encrypted {
    pub(crate) key: KeyId,
    nonce: Hex<NONCE_LEN>,
    data: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecryptError {
    #[error(
        "it was encrypted with a secret that GATEWAY_SECRET no longer holds; put that back after the current one"
    )]
    UnknownKey,
    #[error("it was changed in the database, or was encrypted for another record")]
    Tampered,
}

impl Keyring {
    #[expect(clippy::expect_used, reason = "encryption fails only above 256 GB")]
    pub(crate) fn encrypt(&self, context: &[&str], text: &str) -> Result<Encrypted, RngError> {
        let secret = self.current_secret();
        let nonce = generate_random_bytes()?;
        let mut data = text.as_bytes().to_vec();
        let result = secret.derive_cipher().seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce.0),
            encode_associated_data(context),
            &mut data,
        );
        result.expect("the plaintext is below the cipher's limit");
        Ok(Encrypted { key: secret.id, nonce, data: BASE64_URL_SAFE_NO_PAD.encode(data) })
    }

    /// Encrypts `text` as one base64url token that a client can hold and send back.
    pub(crate) fn encrypt_to_token(
        &self,
        context: &[&str],
        text: &str,
    ) -> Result<String, RngError> {
        Ok(BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(&self.encrypt(context, text)?, 0)))
    }

    /// Returns `None` unless `token` came from `encrypt_to_token` with the same `context`.
    pub(crate) fn decrypt_token(&self, context: &[&str], token: &str) -> Option<String> {
        let encrypted = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        Some(self.decrypt(context, &encrypted).ok()?.expose_secret().to_owned())
    }

    pub(crate) fn decrypt(
        &self,
        context: &[&str],
        encrypted: &Encrypted,
    ) -> Result<SecretString, DecryptError> {
        let cipher =
            self.find_secret(encrypted.key).ok_or(DecryptError::UnknownKey)?.derive_cipher();
        let mut data =
            BASE64_URL_SAFE_NO_PAD.decode(&encrypted.data).map_err(|_| DecryptError::Tampered)?;
        let plaintext = cipher.open_in_place(
            Nonce::assume_unique_for_key(encrypted.nonce.0),
            encode_associated_data(context),
            &mut data,
        );
        let text = plaintext.ok().and_then(|bytes| str::from_utf8(bytes).ok());
        text.map(SecretString::from).ok_or(DecryptError::Tampered)
    }
}

fn encode_associated_data(context: &[&str]) -> Aad<Vec<u8>> {
    Aad::from(json::to_vec(&context, 0))
}
