//! The record that a config has come into use, which proves what was in force.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{AuthorizationStateRow, TenantState};
use crate::auth::demo;
use crate::catalog::OrganisationConfig;
use crate::crypto::Sha256Digest;
use crate::error::RequestError;
use crate::ledger::{Actor, Event, LedgerEntry, Transaction};
use crate::runtime::{ReadOnlyContext, RequestContext};
use crate::store::{ReadOnlyStore, Version, Write};

const MAX_REMEMBERED_CONFIGS: usize = 16;
/// While two configs serve side by side, as in a rolling deploy, each instance records its own at most
/// this often.
const MIN_ACTIVATION_INTERVAL: Duration = Duration::from_mins(5);

/// Returns the features' sample data, which demo mode commits with an activation.
pub(crate) type DemoSeed = for<'a> fn(
    &'a ReadOnlyContext,
    ReadOnlyStore,
) -> BoxFuture<'a, Result<Transaction, RequestError>>;

pub(super) struct Activation<'a> {
    context: &'a RequestContext,
    tenant: &'a TenantState,
    /// Of the config and the ids of the secrets.
    digest: Sha256Digest,
}

impl<'a> Activation<'a> {
    pub(super) fn new(context: &'a RequestContext, tenant: &'a TenantState) -> Self {
        let config_digest = context.catalog().config.get_digest();
        let digest = Sha256Digest::hash_json(&(config_digest, context.keyring().list_key_ids()));
        Self { context, tenant, digest }
    }

    pub(super) fn is_due(&self, row: &AuthorizationStateRow) -> bool {
        let now = self.context.now();
        let mut activated_at = self.tenant.activated_at.lock();
        if row.activated.first() == Some(&self.digest) {
            activated_at.get_or_insert(now);
            return false;
        }
        activated_at.is_none_or(|time| time.abs_diff(now) >= MIN_ACTIVATION_INTERVAL)
    }

    pub(super) async fn record(
        &self,
        version: Version,
        mut row: AuthorizationStateRow,
    ) -> Result<(), RequestError> {
        row.activated.retain(|earlier| *earlier != self.digest);
        row.activated.insert(0, self.digest);
        row.activated.truncate(MAX_REMEMBERED_CONFIGS);
        let write = Write::replace(AuthorizationStateRow::ID, version, &row);
        let mut transaction = Transaction::new(self.build_entry(), [write]);
        transaction.writes.extend(self.tenant.ledger.build_handover_writes());
        if self.context.is_demo() {
            transaction.merge(self.prepare_demo_data(version).await?);
        }
        let committed = self.tenant.ledger.commit(&Actor::new_gateway(), transaction).await;
        committed.map_err(|error| RequestError::from(error).into_unavailable())?;
        *self.tenant.activated_at.lock() = Some(self.context.now());
        Ok(())
    }

    fn build_entry(&self) -> LedgerEntry {
        let org = self.tenant.store().org;
        let catalog = self.context.catalog();
        let settings = self.context.settings();
        let org_config = OrganisationConfig::new(catalog, org);
        let inputs = json!({
            "config": catalog.config.get_digest(),
            "fingerprint": self.context.keyring().signing_key().public.compute_fingerprint(),
            "principals": settings.list_org_principals(org).collect::<Vec<_>>(),
            "scopes": org_config.list_scopes(),
            "rules": org_config.list_rules(),
            "jwt": org_config.get_jwt(),
            "default": settings.default,
        });
        LedgerEntry::new(Event::CONFIG_ACTIVATED, &inputs)
    }

    async fn prepare_demo_data(&self, version: Version) -> Result<Transaction, RequestError> {
        let store = self.tenant.store().as_read_only();
        let mut transaction = Transaction::default();
        if version == Version::ABSENT {
            let (name, secret) = demo::CREDENTIAL;
            let vault = self.context.get_vault(store.org);
            let now = self.context.now();
            let (put, _) =
                vault.prepare_put(Event::CREDENTIAL_PUT, name, &secret.into(), None, now)?;
            transaction.entries = put.entries;
            transaction.writes = put.writes.into_iter().map(Write::into_optional).collect();
        }
        let demo_seed = self.context.runtime().registry.demo_seed;
        transaction.merge(demo_seed(self.context, store).await?);
        Ok(transaction)
    }
}
