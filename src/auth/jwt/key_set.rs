//! An identity provider's verification keys.

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default)]
pub(crate) struct KeySet(Vec<VerificationKey>);

#[derive(Debug)]
struct VerificationKey {
    id: Option<String>,
    /// The JWK's `alg`, which restricts the key to one algorithm.
    algorithm: Option<String>,
    decoding_key: DecodingKey,
}

impl KeySet {
    /// The set is empty if `secret` is.
    pub(crate) fn from_secret(secret: &str) -> Self {
        let Ok(decoding_key) = DecodingKey::from_secret(secret.as_bytes()) else {
            return Self::default();
        };
        Self(vec![VerificationKey { id: None, algorithm: None, decoding_key }])
    }

    /// Parses a JWKS document, and skips every key that is not a supported public signing key.
    pub(crate) fn parse(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct JwksDocument {
            keys: Vec<Value>,
        }

        let document: JwksDocument = serde_json::from_slice(json).ok()?;
        Some(Self(document.keys.into_iter().filter_map(VerificationKey::from_jwk).collect()))
    }

    /// Lists the keys that may have signed a token with this `algorithm` and `key_id`.
    pub(super) fn list_candidates(
        &self,
        algorithm: Algorithm,
        key_id: Option<&str>,
    ) -> impl Iterator<Item = &DecodingKey> {
        self.0.iter().filter(move |key| key.matches(algorithm, key_id)).map(|key| &key.decoding_key)
    }
}

impl VerificationKey {
    fn from_jwk(value: Value) -> Option<Self> {
        let algorithm = value.get("alg").and_then(Value::as_str).map(str::to_owned);
        let jwk: Jwk = serde_json::from_value(value).ok()?;
        let is_for_signing =
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let is_symmetric = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        if !is_for_signing || is_symmetric {
            return None;
        }
        let decoding_key = DecodingKey::from_jwk(&jwk).ok()?;
        Some(Self { id: jwk.common.key_id, algorithm, decoding_key })
    }

    fn matches(&self, algorithm: Algorithm, key_id: Option<&str>) -> bool {
        (self.id.is_none() || key_id.is_none() || self.id.as_deref() == key_id)
            && self.algorithm.as_ref().is_none_or(|name| name.parse().ok() == Some(algorithm))
            && self.decoding_key.family() == algorithm.family()
    }
}
