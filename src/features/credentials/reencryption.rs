//! Removes every dependency on a previous `GATEWAY_SECRET`, so that the operator can retire it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::auth::Caller;
use crate::error::RequestError;
use crate::features::approvals;
use crate::features::upstream_accounts;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::runtime::{PreparedChange, RequestContext};

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct ReencryptionResult {
    /// The number of vault entries, connections and locks that were re-encrypted.
    reencrypted: usize,
}

/// Commits a checkpoint, which replaces the HMACs of earlier ledger records, and the re-encrypted approval
/// requests. Both are safe to repeat. The returned change re-encrypts the vault and the connections.
pub(super) async fn prepare_reencryption(
    context: &RequestContext,
    admin: &Caller,
) -> Result<PreparedChange<ReencryptionResult>, RequestError> {
    context.get_tenant(admin.org())?.ledger.checkpoint_heads().await?;
    let store = context.get_store(admin.org())?;
    let vault = context.get_vault(store.org);
    let mut writes = Vec::new();
    for row in store.list_all().await? {
        if !vault.uses_current_key(&row) {
            writes.push(vault.prepare_reencrypt(&row, &vault.decrypt_secret(&row)?)?);
        }
    }
    writes.extend(upstream_accounts::prepare_reencryption(store, vault).await?);
    let request_count = approvals::reencrypt_requests(context, admin).await?;
    let result = ReencryptionResult { reencrypted: writes.len() + request_count };
    let entry = LedgerEntry::new(Event::CREDENTIAL_REENCRYPTED, &result);
    Ok(PreparedChange::new(Transaction::new(entry, writes), result))
}
