//! Digests, and fixed-length byte strings encoded as hex.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use crate::json::{self, Text};

/// `N` bytes, at most 64, that are written as lower-case hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Hex<const N: usize>(pub(crate) [u8; N]);

pub(crate) type Sha256Digest = Hex<32>;

#[derive(Debug, thiserror::Error)]
#[error("expected {0} hex digits")]
pub(crate) struct ParseHexError(usize);

impl Sha256Digest {
    pub(crate) fn hash_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes `value` serialized as compact JSON.
    pub(crate) fn hash_json(value: &impl Serialize) -> Self {
        Self::hash_bytes(json::to_vec(value, 0))
    }
}

impl<const N: usize> Hex<N> {
    /// Returns the first `M` bytes.
    #[expect(clippy::expect_used, reason = "the length is checked at compile time")]
    pub(crate) fn prefix<const M: usize>(&self) -> Hex<M> {
        const { assert!(M <= N) };
        Hex(*self.0.first_chunk().expect("M is at most N"))
    }

    #[expect(clippy::expect_used, reason = "the length is checked at compile time")]
    fn encode<'b>(&self, buffer: &'b mut [u8; 128]) -> &'b str {
        const { assert!(N <= 64) };
        faster_hex::hex_encode(&self.0, buffer).expect("the buffer fits 64 bytes as hex")
    }
}

impl<const N: usize> fmt::Display for Hex<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.encode(&mut [0; 128]))
    }
}

impl<const N: usize> FromStr for Hex<N> {
    type Err = ParseHexError;

    fn from_str(text: &str) -> Result<Self, ParseHexError> {
        let bytes = faster_hex::hex_decode_array(text.as_bytes());
        bytes.map(Self).map_err(|_| ParseHexError(N * 2))
    }
}

impl<const N: usize> Serialize for Hex<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.encode(&mut [0; 128]))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Hex<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
    }
}

impl<const N: usize> JsonSchema for Hex<N> {
    fn schema_name() -> Cow<'static, str> {
        format!("Hex{N}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": format!("^[0-9a-fA-F]{{{}}}$", N * 2) })
    }
}

/// The digest of a call's arguments or result. BLAKE3, because payloads run to megabytes.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ContentDigest(Hex<32>);

impl ContentDigest {
    pub(crate) fn hash_text(text: &str) -> Self {
        Self(Hex(blake3::hash(text.as_bytes()).into()))
    }

    /// Hashes `value` serialized as compact JSON.
    pub(crate) fn hash_json(value: &impl Serialize) -> Self {
        let mut hasher = blake3::Hasher::new();
        json::write(&mut hasher, value);
        Self(Hex(hasher.finalize().into()))
    }
}
