//! What one request can reach.

use std::ops::Deref;
use std::sync::Arc;

use super::storage::Storage;
use super::{HostMode, Runtime, Snapshot, TenantState};
use crate::auth::Caller;
use crate::catalog::Catalog;
use crate::config::Settings;
use crate::crypto::Keyring;
use crate::error::{DomainError, ErrorCode};
use crate::ledger::{Committed, LedgerError, Transaction};
use crate::store::{ReadOnlyStore, StoreError, Version};
use crate::time::{Clock, Time};
use crate::vault::Vault;

/// The runtime and one snapshot. It is owned, so that it can move to a task.
#[derive(Clone, Debug)]
pub(crate) struct RequestContext(ReadOnlyContext);

/// A [`RequestContext`] from which no write to the store is reachable. Dry runs get only this.
#[derive(Clone, Debug)]
pub(crate) struct ReadOnlyContext {
    runtime: &'static Runtime,
    pub(crate) snapshot: Arc<Snapshot>,
}

#[derive(Debug, thiserror::Error)]
#[error("the gateway does not know its own address; set `publicUrl` in the config")]
pub(crate) struct PublicUrlUnknown;

impl DomainError for PublicUrlUnknown {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("public_url_unknown")
    }
}

impl RequestContext {
    pub(super) fn new(runtime: &'static Runtime, snapshot: Arc<Snapshot>) -> Self {
        Self(ReadOnlyContext { runtime, snapshot })
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.0.runtime
    }

    /// Fails if the gateway runs log-only.
    pub(crate) fn get_tenant(&self, org: &str) -> Result<&TenantState, StoreError> {
        self.snapshot.tenants.get(org).ok_or(StoreError::NotConfigured)
    }

    /// Returns once `transaction` is durable or, with no store, once its records are in the log.
    pub(crate) async fn commit(
        &self,
        caller: &Caller,
        transaction: Transaction,
    ) -> Result<Committed, LedgerError> {
        match self.runtime().storage {
            Storage::Log(log) if transaction.writes.is_empty() => {
                let receipt =
                    log.write_entries(caller.org(), &caller.actor, &transaction.entries).await?;
                Ok(Committed { receipt, watched_version: Version::ABSENT })
            }
            _ => self.get_tenant(caller.org())?.commit(&caller.actor, transaction).await,
        }
    }
}

impl Deref for RequestContext {
    type Target = ReadOnlyContext;

    fn deref(&self) -> &ReadOnlyContext {
        &self.0
    }
}

impl ReadOnlyContext {
    pub(crate) fn catalog(&self) -> &Arc<Catalog> {
        &self.snapshot.catalog
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.snapshot.catalog.config.settings
    }

    pub(crate) fn keyring(&self) -> &'static Keyring {
        self.runtime.keyring
    }

    pub(crate) fn clock(&self) -> Clock {
        self.runtime.clock
    }

    pub(crate) fn now(&self) -> Time {
        self.runtime.clock.now()
    }

    pub(crate) fn is_demo(&self) -> bool {
        self.runtime.is_demo
    }

    pub(crate) fn has_store(&self) -> bool {
        self.runtime.storage.has_store()
    }

    pub(crate) fn store_name(&self) -> &'static str {
        self.runtime.storage.name()
    }

    /// Fails if the gateway runs log-only.
    pub(crate) fn get_store(&self, org: &str) -> Result<ReadOnlyStore, StoreError> {
        let tenant = self.snapshot.tenants.get(org).ok_or(StoreError::NotConfigured)?;
        Ok(tenant.store().as_read_only())
    }

    pub(crate) fn get_vault<'a>(&self, org: &'a str) -> Vault<'a> {
        Vault { keyring: self.runtime.keyring, org }
    }

    /// The gateway's own URL. It comes from the config or the platform, never from a request.
    pub(crate) fn get_public_url(&self) -> Option<&str> {
        if self.runtime.host_mode == HostMode::Stdio {
            return None;
        }
        let url = self.settings().public_url.as_ref().or(self.runtime.platform_url.get())?;
        Some(url.trim_end_matches('/'))
    }

    pub(crate) fn build_url(&self, path: &str) -> Result<String, PublicUrlUnknown> {
        let base_url = self.get_public_url().ok_or(PublicUrlUnknown)?;
        Ok(format!("{base_url}{path}"))
    }

    /// What tokens and cookies are bound to besides the secret. The platform's URL may differ between
    /// instances, so only a configured `publicUrl` counts.
    pub(crate) fn get_audience(&self) -> &str {
        self.settings().public_url.as_deref().unwrap_or("").trim_end_matches('/')
    }
}
