//! Upstream credentials, encrypted at rest and bound to their organisation and name.

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::crypto::{DecryptError, Encrypted, Keyring, RngError, Sha256Digest};
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::store::{Row, Stored, Version, Write};
use crate::time::Time;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credential {
    version: u64,
    updated_at: Time,
    sealed: Encrypted,
}

impl Stored for Credential {
    const KIND: &'static str = "credential";
}

/// The only fields of a credential that are returned or recorded.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CredentialMetadata {
    name: String,
    version: u64,
    updated_at: Time,
}

#[derive(Debug, thiserror::Error)]
#[error("the vault's `{name}` cannot be read: {cause}")]
pub(crate) struct VaultDecryptError {
    name: String,
    cause: DecryptError,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Vault<'a> {
    pub(crate) keyring: &'a Keyring,
    pub(crate) org: &'a str,
}

impl Credential {
    pub(crate) fn to_metadata(&self, name: &str) -> CredentialMetadata {
        CredentialMetadata {
            name: name.to_owned(),
            version: self.version,
            updated_at: self.updated_at,
        }
    }
}

impl Vault<'_> {
    /// Returns the transaction that stores `secret` as the version after `previous`.
    pub(crate) fn prepare_put(
        self,
        event: Event,
        name: &str,
        secret: &SecretString,
        previous: Option<&Row<Credential>>,
        now: Time,
    ) -> Result<(Transaction, CredentialMetadata), RngError> {
        let version = previous.map_or(0, |row| row.value.version) + 1;
        let sealed = self.encrypt_secret(name, secret)?;
        let credential = Credential { version, updated_at: now, sealed };
        let metadata = credential.to_metadata(name);
        let write = Write::replace(name, Version::from_row(previous), &credential);
        Ok((Transaction::new(LedgerEntry::new(event, &metadata), [write]), metadata))
    }

    /// Returns the write that stores the same version, encrypted with the current secret.
    pub(crate) fn prepare_reencrypt(
        self,
        row: &Row<Credential>,
        secret: &SecretString,
    ) -> Result<Write, RngError> {
        let credential = Credential { sealed: self.encrypt_secret(&row.id, secret)?, ..row.value };
        Ok(Write::replace(&row.id, row.version, &credential))
    }

    pub(crate) fn decrypt_secret(
        self,
        row: &Row<Credential>,
    ) -> Result<SecretString, VaultDecryptError> {
        self.keyring
            .decrypt(&[Credential::KIND, self.org, &row.id], &row.value.sealed)
            .map_err(|cause| VaultDecryptError { name: row.id.clone(), cause })
    }

    /// Compares in constant time.
    pub(crate) fn matches_secret(
        self,
        row: &Row<Credential>,
        candidate: &SecretString,
    ) -> Result<bool, VaultDecryptError> {
        let stored_digest = Sha256Digest::hash_bytes(self.decrypt_secret(row)?.expose_secret());
        let candidate_digest = Sha256Digest::hash_bytes(candidate.expose_secret());
        Ok(stored_digest.0.ct_eq(&candidate_digest.0).into())
    }

    pub(crate) fn uses_current_key(self, row: &Row<Credential>) -> bool {
        self.keyring.is_current(row.value.sealed.key)
    }

    fn encrypt_secret(self, name: &str, secret: &SecretString) -> Result<Encrypted, RngError> {
        self.keyring.encrypt(&[Credential::KIND, self.org, name], secret.expose_secret())
    }
}
