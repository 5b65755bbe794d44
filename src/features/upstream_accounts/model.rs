//! The row of a connected account. Its tokens are encrypted like the vault's entries.

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::AccountRef;
use crate::crypto::{Encrypted, RngError};
use crate::json;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::store::{Row, Stored, Write};
use crate::time::Time;
use crate::upstream::oauth_client::{Registration, Tokens};
use crate::vault::Vault;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Connection {
    #[serde(rename = "label")]
    pub(super) metadata: ConnectionMetadata,
    /// Until this time one instance is refreshing the tokens, and no other may.
    #[serde(rename = "lease")]
    pub(super) leased_until: Option<Time>,
    #[serde(rename = "sealed")]
    encrypted_secrets: Encrypted,
}

impl Stored for Connection {
    const KIND: &'static str = "connection";
}

/// A connected account, without its tokens.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConnectionMetadata {
    id: String,
    pub(super) server: String,
    /// The account's owner. `null` for a shared account or the operator's.
    #[serde(rename = "person")]
    pub(super) user_id: Option<String>,
    connected_by: String,
    connected_at: Time,
    refreshed_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Secrets {
    pub(super) registration: Registration,
    pub(super) tokens: Tokens,
    /// The scopes of the authorization request.
    #[serde(default)]
    pub(super) scopes: Vec<String>,
}

impl Connection {
    /// Compares timestamps, since re-encryption changes the ciphertext but not the tokens.
    pub(super) fn has_same_tokens(&self, other: &Self) -> bool {
        self.metadata.connected_at == other.metadata.connected_at
            && self.metadata.refreshed_at == other.metadata.refreshed_at
    }
}

/// Returns `None` if the key is no longer in the keyring, or the row was tampered with.
pub(super) fn decrypt_secrets(row: &Row<Connection>, vault: Vault<'_>) -> Option<Secrets> {
    let context = [Connection::KIND, vault.org, &row.id];
    let text = vault.keyring.decrypt(&context, &row.value.encrypted_secrets).ok()?;
    serde_json::from_str(text.expose_secret()).ok()
}

/// Replaces any earlier connection of `account`.
pub(super) fn prepare_connection(
    vault: Vault<'_>,
    account: &AccountRef<'_>,
    connected_by: String,
    secrets: &Secrets,
    now: Time,
) -> Result<Transaction, RngError> {
    let connection = Connection {
        metadata: ConnectionMetadata {
            id: account.id.clone(),
            server: account.server.to_owned(),
            user_id: account.user_id.map(str::to_owned),
            connected_by,
            connected_at: now,
            refreshed_at: None,
        },
        leased_until: None,
        encrypted_secrets: encrypt_secrets(vault, &account.id, secrets)?,
    };
    let entry = LedgerEntry::new(Event::CONNECTION_MADE, &connection.metadata);
    Ok(Transaction::new(entry, [Write::put(&account.id, &connection)]))
}

/// Acquires the refresh lease, or releases it if `leased_until` is `None`.
pub(super) fn prepare_lease(row: &mut Row<Connection>, leased_until: Option<Time>) -> Transaction {
    row.value.leased_until = leased_until;
    Transaction::from_writes(vec![prepare_update(row)])
}

/// Stores refreshed `secrets`, and releases the lease.
pub(super) fn prepare_renewal(
    row: &mut Row<Connection>,
    vault: Vault<'_>,
    secrets: &Secrets,
    now: Time,
) -> Result<Transaction, RngError> {
    row.value.encrypted_secrets = encrypt_secrets(vault, &row.id, secrets)?;
    row.value.leased_until = None;
    row.value.metadata.refreshed_at = Some(now);
    let entry = LedgerEntry::new(Event::CONNECTION_REFRESHED, &row.value.metadata);
    Ok(Transaction::new(entry, [prepare_update(row)]))
}

pub(super) fn prepare_removal(row: &Row<Connection>) -> Transaction {
    let entry = LedgerEntry::new(Event::CONNECTION_REMOVED, &row.value.metadata);
    Transaction::new(entry, [Write::delete::<Connection>(&row.id, row.version)])
}

/// Returns `None` if `row` already uses the current key, or cannot be decrypted.
pub(super) fn reencrypt_row(
    mut row: Row<Connection>,
    vault: Vault<'_>,
) -> Result<Option<Write>, RngError> {
    if vault.keyring.is_current(row.value.encrypted_secrets.key) {
        return Ok(None);
    }
    let Some(secrets) = decrypt_secrets(&row, vault) else { return Ok(None) };
    row.value.encrypted_secrets = encrypt_secrets(vault, &row.id, &secrets)?;
    Ok(Some(prepare_update(&row)))
}

fn prepare_update(row: &Row<Connection>) -> Write {
    Write::replace(&row.id, row.version, &row.value)
}

fn encrypt_secrets(
    vault: Vault<'_>,
    row_id: &str,
    secrets: &Secrets,
) -> Result<Encrypted, RngError> {
    vault.keyring.encrypt(&[Connection::KIND, vault.org, row_id], json::to_raw(secrets).get())
}
