//! How the gateway identifies itself to clients.

use once_cell::sync::OnceCell;
use serde::Serialize;
use serde_json::value::RawValue;

use super::SetupError;
use crate::config::IdentityConfig;
use crate::crypto::{KeyRotationProof, Keyring, PublicKey, Sha256Digest};
use crate::json;
use crate::protocol::GATEWAY;

#[derive(Debug)]
pub(crate) struct ServerIdentity {
    id: String,
    keyring: &'static Keyring,
    /// Lazy, since deriving the signing key would slow every cold start.
    served_by: OnceCell<Box<RawValue>>,
}

#[derive(Serialize)]
struct ServedBy<'a> {
    id: &'a str,
    fingerprint: Sha256Digest,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IdentityDocument<'a> {
    #[serde(flatten)]
    served_by: ServedBy<'a>,
    public_key: PublicKey,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    handovers: Vec<KeyRotationProof>,
}

impl ServerIdentity {
    pub(super) fn new(
        config: &IdentityConfig,
        keyring: &'static Keyring,
    ) -> Result<Self, SetupError> {
        if let Some(pinned) = config.fingerprint
            && keyring.signing_keys().all(|key| key.public.compute_fingerprint() != pinned)
        {
            return Err(SetupError::FingerprintMismatch);
        }
        let id = config.id.as_deref().unwrap_or(GATEWAY.name).to_owned();
        Ok(Self { id, keyring, served_by: OnceCell::new() })
    }

    /// `{id, fingerprint}`, which every result carries as `servedBy`.
    pub(crate) fn get_served_by(&self) -> &RawValue {
        self.served_by.get_or_init(|| json::to_raw(&self.build_served_by()))
    }

    /// The body of `/.well-known/governed-mcp.json`.
    pub(crate) fn build_document(&self) -> impl Serialize {
        IdentityDocument {
            served_by: self.build_served_by(),
            public_key: self.keyring.signing_key().public,
            handovers: self.keyring.sign_rotation_proofs().collect(),
        }
    }

    fn build_served_by(&self) -> ServedBy<'_> {
        ServedBy {
            id: &self.id,
            fingerprint: self.keyring.signing_key().public.compute_fingerprint(),
        }
    }
}
