//! A signed-in user. A cookie or a token stores only how the user authenticated, so permissions
//! always come from the current config.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Caller, FederatedUser, KeyTable};
use crate::catalog::Catalog;
use crate::config::Kind;
use crate::crypto::{Keyring, Purpose, Sha256Digest};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum UserIdentity {
    Key {
        id: String,
        /// An HMAC of the key's digest, which is invalid once the key changes and does not reveal it.
        proof: String,
    },
    Provider(FederatedUser),
}

impl UserIdentity {
    /// `None` unless `key` belongs to a human principal.
    pub(crate) fn from_key(key: &[u8], keys: &KeyTable, keyring: &Keyring) -> Option<Self> {
        let caller = keys.find_caller(key).filter(|caller| caller.principal.kind == Kind::Human)?;
        let proof = keyring.issue_token(
            Purpose::Fingerprint,
            &Sha256Digest::hash_bytes(key).to_string(),
            b"",
        );
        Some(Self::Key { id: caller.principal.id.to_string(), proof })
    }

    pub(crate) fn to_caller(
        &self,
        catalog: &Arc<Catalog>,
        keys: &KeyTable,
        keyring: &Keyring,
    ) -> Option<Arc<Caller>> {
        match self {
            Self::Provider(user) => user.to_session_caller(catalog).map(Arc::new),
            Self::Key { id, proof } => {
                let matches_proof = |digest: &Sha256Digest| {
                    keyring.verify_token(Purpose::Fingerprint, &digest.to_string(), proof).is_some()
                };
                let (_, caller) = keys.list_keys(id).find(|(digest, caller)| {
                    caller.principal.kind == Kind::Human && matches_proof(digest)
                })?;
                Some(Arc::clone(caller))
            }
        }
    }

    pub(crate) fn get_user_id(&self) -> &str {
        match self {
            Self::Key { id, .. } => id,
            Self::Provider(user) => &user.sub,
        }
    }
}
