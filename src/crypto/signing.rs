//! Ed25519, for signatures that an auditor verifies with the public key alone.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Sha256Digest;
use crate::json::Text;

/// `N` bytes that are written as base64url.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Base64<const N: usize>([u8; N]);

pub(crate) type PublicKey = Base64<32>;
pub(crate) type Signature = Base64<64>;

#[derive(Debug, thiserror::Error)]
#[error("expected {0} bytes in base64url")]
pub(crate) struct ParseBase64Error(usize);

#[derive(Debug)]
pub(crate) struct SigningKey {
    pair: Ed25519KeyPair,
    pub(crate) public: PublicKey,
}

impl SigningKey {
    #[expect(clippy::expect_used, reason = "any 32 bytes are a seed")]
    pub(super) fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("the seed has 32 bytes");
        Self { public: Base64::from_slice(pair.public_key().as_ref()), pair }
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Signature {
        Base64::from_slice(self.pair.sign(message).as_ref())
    }
}

impl PublicKey {
    pub(crate) fn verify(&self, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, &signature.0).is_ok()
    }

    pub(crate) fn compute_fingerprint(&self) -> Sha256Digest {
        Sha256Digest::hash_bytes(self.0)
    }
}

impl<const N: usize> Base64<N> {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[expect(clippy::expect_used, reason = "Ed25519 keys and signatures have fixed lengths")]
    fn from_slice(bytes: &[u8]) -> Self {
        Self(bytes.try_into().expect("the slice has N bytes"))
    }
}

impl<const N: usize> fmt::Display for Base64<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl<const N: usize> FromStr for Base64<N> {
    type Err = ParseBase64Error;

    fn from_str(text: &str) -> Result<Self, ParseBase64Error> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim().trim_end_matches('=')).ok();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(ParseBase64Error(N))
    }
}

impl<const N: usize> Serialize for Base64<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<const N: usize> JsonSchema for Base64<N> {
    fn schema_name() -> Cow<'static, str> {
        format!("Base64Url{N}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "contentEncoding": "base64url" })
    }
}

impl<'de, const N: usize> Deserialize<'de> for Base64<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
    }
}
