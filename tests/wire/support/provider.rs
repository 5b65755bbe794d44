//! A mock OIDC provider. It signs without a JWT library, so that tests can create invalid tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, Ed25519KeyPair, KeyPair,
};
use serde_json::{Value, json};

use super::MockServer;
use super::upstream::{create_json_response, create_response};

pub(crate) const AUDIENCE: &str = "governed-mcp";

pub(crate) enum Key {
    Es256(EcdsaKeyPair),
    EdDsa(Ed25519KeyPair),
    Hs256(Vec<u8>),
}

impl Key {
    pub(crate) fn generate_es256() -> Self {
        let random = SystemRandom::new();
        let pair = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
        Self::Es256(EcdsaKeyPair::from_pkcs8(&P256, pair.as_ref(), &random).unwrap())
    }

    pub(crate) fn generate_ed_dsa() -> Self {
        let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
        Self::EdDsa(Ed25519KeyPair::from_pkcs8(pair.as_ref()).unwrap())
    }

    pub(crate) fn public_bytes(&self) -> &[u8] {
        match self {
            Self::Es256(pair) => pair.public_key().as_ref(),
            Self::EdDsa(pair) => pair.public_key().as_ref(),
            Self::Hs256(secret) => secret,
        }
    }

    pub(crate) fn to_jwk(&self, id: &str) -> Value {
        let public = self.public_bytes();
        match self {
            Self::Es256(_) => {
                json!({ "kid": id, "kty": "EC", "crv": "P-256", "x": encode_base64url(&public[1..33]), "y": encode_base64url(&public[33..]) })
            }
            Self::EdDsa(_) => {
                json!({ "kid": id, "kty": "OKP", "crv": "Ed25519", "x": encode_base64url(public) })
            }
            Self::Hs256(_) => json!({ "kid": id, "kty": "oct", "k": encode_base64url(public) }),
        }
    }

    pub(crate) fn sign(&self, id: &str, claims: &Value) -> String {
        let algorithm = match self {
            Self::Es256(_) => "ES256",
            Self::EdDsa(_) => "EdDSA",
            Self::Hs256(_) => "HS256",
        };
        let text = encode_signing_input(&json!({ "alg": algorithm, "kid": id }), claims);
        let signature = match self {
            Self::Es256(pair) => {
                encode_base64url(pair.sign(&SystemRandom::new(), text.as_bytes()).unwrap())
            }
            Self::EdDsa(pair) => encode_base64url(pair.sign(text.as_bytes())),
            Self::Hs256(secret) => {
                let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret);
                encode_base64url(ring::hmac::sign(&key, text.as_bytes()))
            }
        };
        format!("{text}.{signature}")
    }
}

pub(crate) struct Provider {
    pub(crate) mock: MockServer,
    /// Published with the key id `first`.
    pub(crate) key: Key,
}

impl Provider {
    pub(crate) async fn new() -> Self {
        let provider = Self { mock: MockServer::listen(None).await, key: Key::generate_es256() };
        let issuer = provider.mock.origin();
        let metadata = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "jwks_uri": format!("{issuer}/keys"),
        });
        provider.mock.intercept(|_| Some(create_response(404, "text/plain", "")));
        provider.serve_json("/.well-known/openid-configuration", metadata);
        provider.publish_keys(&[provider.key.to_jwk("first")]);
        provider
    }

    pub(crate) fn serve_json(&self, path: &'static str, body: Value) {
        self.mock.intercept(move |request| {
            (request.uri.path() == path).then(|| create_json_response(body.to_string()))
        });
    }

    pub(crate) fn publish_keys(&self, keys: &[Value]) {
        self.serve_json("/keys", json!({ "keys": keys }));
    }

    pub(crate) fn count_key_fetches(&self) -> usize {
        self.mock.recorded_requests().iter().filter(|request| request.uri.path() == "/keys").count()
    }

    /// Returns the `jwt` section of a config, merged with `extra`.
    pub(crate) fn build_config(&self, extra: Value) -> Value {
        merge_objects(json!({ "issuer": self.mock.origin(), "audience": AUDIENCE }), extra)
    }

    /// Returns valid claims for `agt_main`, merged with `changes`. A null value removes the claim.
    pub(crate) fn build_claims(&self, changes: Value) -> Value {
        let defaults = json!({ "iss": self.mock.origin(), "aud": AUDIENCE, "sub": "agt_main", "exp": get_unix_time() + 3600 });
        merge_objects(defaults, changes)
    }

    pub(crate) fn issue_token(&self, changes: Value) -> String {
        self.key.sign("first", &self.build_claims(changes))
    }
}

/// Returns the JWS signing input, `header.claims`.
pub(crate) fn encode_signing_input(header: &Value, claims: &Value) -> String {
    format!("{}.{}", encode_base64url(header.to_string()), encode_base64url(claims.to_string()))
}

pub(crate) fn get_unix_time() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn encode_base64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn merge_objects(base: Value, changes: Value) -> Value {
    let Value::Object(mut fields) = base else { panic!("`base` is not a JSON object") };
    let Value::Object(changes) = changes else { panic!("`changes` is not a JSON object") };
    fields.extend(changes);
    fields.retain(|_, value| !value.is_null());
    fields.into()
}
