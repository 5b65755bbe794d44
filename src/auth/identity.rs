//! Machine identities: agents that an admin creates at run time.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, CredentialClaims, MintedKey, RevocableCredential};
use crate::catalog::Catalog;
use crate::config::PrincipalConfig;
use crate::store::Stored;
use crate::time::Time;

/// Its row outlives its revocation, so that an id on the ledger always refers to one identity.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub(crate) id: String,
    pub(crate) display_name: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) created_at: Time,
    pub(crate) created_by: String,
    pub(crate) expires_at: Option<Time>,
    pub(crate) revoked_at: Option<Time>,
}

impl Stored for Identity {
    const KIND: &'static str = "identity";
}

/// Maps a key to its identity. Keyed by `MintedKey::get_row_id`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KeyOwner {
    pub(crate) identity: String,
}

impl Stored for KeyOwner {
    const KIND: &'static str = "key";
}

impl Identity {
    /// `None` if it is revoked, or a configured principal now has its id.
    pub(crate) fn into_caller(
        self,
        catalog: &Arc<Catalog>,
        org: &str,
        key: MintedKey,
    ) -> Option<Caller> {
        let is_shadowed = catalog
            .config
            .settings
            .list_org_principals(org)
            .any(|principal| principal.id == self.id);
        if self.revoked_at.is_some() || is_shadowed {
            return None;
        }
        let config = PrincipalConfig {
            display_name: Some(self.display_name),
            scopes: self.scopes,
            ..PrincipalConfig::new_agent(&self.id, org)
        };
        let claims = CredentialClaims {
            revocable: Some(RevocableCredential::Key(key)),
            expires_at: self.expires_at,
            ..CredentialClaims::default()
        };
        Some(Caller::with_claims(catalog, &config, claims))
    }
}
