//! Signature verification for `jsonwebtoken` with `ring`, which TLS already links.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::signature::{Error as SignatureError, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::hmac;
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};

/// The lengths of uncompressed SEC 1 points.
const P256_KEY_BYTES: usize = 65;
const P384_KEY_BYTES: usize = 97;

/// The gateway never signs a JWT or exports a JWK, so only verification is implemented.
static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |algorithm, key| {
        Ok(Box::new(RingVerifier { algorithm: *algorithm, key: RingKey::new(*algorithm, key)? }))
    },
    key_utils: KeyUtils::new_unimplemented(),
};

struct RingVerifier {
    algorithm: Algorithm,
    key: RingKey,
}

enum RingKey {
    Hmac(hmac::Key),
    Rsa(&'static RsaParameters, RsaPublicKeyComponents<Vec<u8>>),
    EllipticCurve(UnparsedPublicKey<Vec<u8>>),
}

/// Must be called before `jsonwebtoken::decode`, which panics without a provider.
pub(super) fn install_provider() {
    // An error only means that an earlier call has installed it.
    _ = PROVIDER.install_default();
}

impl RingKey {
    fn new(algorithm: Algorithm, key: &DecodingKey) -> Result<Self, Error> {
        // Prevents algorithm confusion, such as the use of a public key as an HMAC secret.
        if key.family() != algorithm.family() {
            return Err(ErrorKind::InvalidKeyFormat.into());
        }
        // `ring` accepts 1024-bit RSA keys only for RS256 and RS512.
        match algorithm {
            Algorithm::HS256 => Self::from_secret(hmac::HMAC_SHA256, key),
            Algorithm::HS384 => Self::from_secret(hmac::HMAC_SHA384, key),
            Algorithm::HS512 => Self::from_secret(hmac::HMAC_SHA512, key),
            Algorithm::RS256 => {
                Self::from_rsa(&signature::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, key)
            }
            Algorithm::RS384 => Self::from_rsa(&signature::RSA_PKCS1_2048_8192_SHA384, key),
            Algorithm::RS512 => {
                Self::from_rsa(&signature::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, key)
            }
            Algorithm::PS256 => Self::from_rsa(&signature::RSA_PSS_2048_8192_SHA256, key),
            Algorithm::PS384 => Self::from_rsa(&signature::RSA_PSS_2048_8192_SHA384, key),
            Algorithm::PS512 => Self::from_rsa(&signature::RSA_PSS_2048_8192_SHA512, key),
            Algorithm::ES256 => {
                Self::from_ecdsa(&signature::ECDSA_P256_SHA256_FIXED, P256_KEY_BYTES, key)
            }
            Algorithm::ES384 => {
                Self::from_ecdsa(&signature::ECDSA_P384_SHA384_FIXED, P384_KEY_BYTES, key)
            }
            Algorithm::EdDSA => Ok(Self::from_point(&signature::ED25519, key.try_get_as_bytes()?)),
            _ => Err(ErrorKind::UnsupportedAlgorithm.into()),
        }
    }

    fn from_secret(algorithm: hmac::Algorithm, key: &DecodingKey) -> Result<Self, Error> {
        Ok(Self::Hmac(hmac::Key::new(algorithm, key.try_get_as_bytes()?)))
    }

    fn from_rsa(parameters: &'static RsaParameters, key: &DecodingKey) -> Result<Self, Error> {
        let DecodingKeyKind::RsaModulusExponent { n: modulus, e: exponent } = key.kind() else {
            return Err(ErrorKind::InvalidKeyFormat.into());
        };
        let components = RsaPublicKeyComponents {
            n: strip_leading_zeros(modulus),
            e: strip_leading_zeros(exponent),
        };
        Ok(Self::Rsa(parameters, components))
    }

    fn from_ecdsa(
        algorithm: &'static dyn VerificationAlgorithm,
        expected_length: usize,
        key: &DecodingKey,
    ) -> Result<Self, Error> {
        let point = key.try_get_as_bytes()?;
        if point.len() != expected_length {
            return Err(ErrorKind::InvalidEcdsaKey.into());
        }
        Ok(Self::from_point(algorithm, point))
    }

    fn from_point(algorithm: &'static dyn VerificationAlgorithm, point: &[u8]) -> Self {
        Self::EllipticCurve(UnparsedPublicKey::new(algorithm, point.to_vec()))
    }
}

impl Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), SignatureError> {
        let result = match &self.key {
            RingKey::Hmac(key) => hmac::verify(key, message, signature),
            RingKey::Rsa(parameters, key) => key.verify(parameters, message, signature),
            RingKey::EllipticCurve(key) => key.verify(message, signature),
        };
        result.map_err(|_| SignatureError::new())
    }
}

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

/// Some providers publish a modulus with a leading zero byte, which `ring` rejects.
fn strip_leading_zeros(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().skip_while(|&byte| byte == 0).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use jsonwebtoken::jwk::Jwk;

    use super::*;

    /// Node.js's `crypto` module made the signatures in `test_vectors.json` over this message.
    const MESSAGE: &[u8] = b"header.payload";

    #[derive(serde::Deserialize)]
    struct TestVector {
        jwk: Jwk,
        signatures: HashMap<Algorithm, String>,
    }

    fn load_vectors() -> Vec<TestVector> {
        serde_json::from_str(include_str!("test_vectors.json")).unwrap()
    }

    fn is_valid(signature: &str, message: &[u8], key: &DecodingKey, algorithm: Algorithm) -> bool {
        install_provider();
        jsonwebtoken::crypto::verify(signature, message, key, algorithm).unwrap_or(false)
    }

    #[test]
    fn a_signature_is_valid_only_for_its_message_key_and_algorithm() {
        let vectors = load_vectors();
        let algorithms: HashSet<_> =
            vectors.iter().flat_map(|vector| vector.signatures.keys().copied()).collect();
        assert_eq!(algorithms.len(), 12);
        let signatures: Vec<_> =
            vectors.iter().flat_map(|vector| vector.signatures.values()).collect();

        for vector in &vectors {
            let key = DecodingKey::from_jwk(&vector.jwk).unwrap();
            for &algorithm in &algorithms {
                for &signature in &signatures {
                    let expected = vector.signatures.get(&algorithm) == Some(signature);
                    assert_eq!(
                        is_valid(signature, MESSAGE, &key, algorithm),
                        expected,
                        "{algorithm:?}"
                    );
                    assert!(
                        !is_valid(signature, b"another message", &key, algorithm),
                        "{algorithm:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn an_rsa_modulus_may_have_a_leading_zero() {
        let vector = &load_vectors()[0];
        let key = DecodingKey::from_jwk(&vector.jwk).unwrap();
        let DecodingKeyKind::RsaModulusExponent { n: modulus, e: exponent } = key.kind() else {
            panic!("expected the first vector to have an RSA key");
        };
        let padded_key =
            DecodingKey::from_rsa_raw_components(&[&[0], &modulus[..]].concat(), exponent);

        let signature = &vector.signatures[&Algorithm::RS256];
        assert!(is_valid(signature, MESSAGE, &padded_key, Algorithm::RS256));
    }

    #[test]
    fn a_truncated_ed25519_key_is_rejected() {
        let key = DecodingKey::from_ed_components("AAAA").unwrap();
        assert!(!is_valid("AAAA", MESSAGE, &key, Algorithm::EdDSA));
    }
}
