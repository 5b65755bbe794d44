//! The versioned row, and one organisation's cache of it.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::auth::{Caller, MintedKey};
use crate::crypto::Sha256Digest;
use crate::ledger::{Actor, Committed, LedgerError, TenantLedger, Transaction};
use crate::policy::Suspension;
use crate::runtime::storage::SharedLedger;
use crate::store::{Stored, Tenant, Version, Write};
use crate::time::Time;
use crate::upstream::Server;

/// Each organisation has one, with the id [`Self::ID`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct AuthorizationStateRow {
    pub(crate) suspensions: Vec<Suspension>,
    /// Digests of the configs, with their secrets' ids, whose activation is on the ledger. Newest first.
    pub(super) activated: Vec<Sha256Digest>,
}

impl Stored for AuthorizationStateRow {
    const KIND: &'static str = "standing";
}

impl AuthorizationStateRow {
    pub(crate) const ID: &str = "";

    /// Makes every instance drop its cache.
    pub(crate) fn increment_version() -> Write {
        Write::add::<Self>(Self::ID, 0, 0..=0)
    }
}

/// One version of the row, and the values that have been read at that version.
#[derive(Debug)]
pub(crate) struct AuthorizationState {
    pub(crate) version: Version,
    pub(crate) suspensions: Vec<Suspension>,
    /// `None` for a key that was minted and is revoked.
    pub(super) minted_callers: Mutex<HashMap<MintedKey, Option<Arc<Caller>>>>,
    /// Ids of OAuth grants verified as not revoked at `version`.
    pub(super) valid_grants: Mutex<HashSet<String>>,
    /// Servers built with the vault's values at `version`, by name.
    pub(in crate::runtime) servers: Mutex<HashMap<String, Arc<Server>>>,
}

/// One organisation's ledger and cache, within one snapshot.
#[derive(Debug)]
pub(crate) struct TenantState {
    pub(crate) ledger: &'static TenantLedger,
    reported_version: &'static Mutex<Version>,
    cache: Mutex<Option<CacheEntry>>,
    /// When this instance last recorded the snapshot's config, or first found it recorded.
    pub(super) activated_at: Mutex<Option<Time>>,
}

#[derive(Debug)]
struct CacheEntry {
    state: Arc<AuthorizationState>,
    /// Wall-clock time, since the monotonic clock may stop while a function is frozen.
    verified_at: Time,
}

impl TenantState {
    pub(in crate::runtime) fn new(shared: &'static SharedLedger) -> Self {
        Self {
            ledger: &shared.ledger,
            reported_version: &shared.reported_version,
            cache: Mutex::default(),
            activated_at: Mutex::default(),
        }
    }

    pub(crate) fn store(&self) -> Tenant {
        self.ledger.tenant
    }

    /// Also renews the cache, or drops it, by the version that the commit reports.
    pub(crate) async fn commit(
        &self,
        actor: &Actor,
        transaction: Transaction,
    ) -> Result<Committed, LedgerError> {
        let started_at = self.ledger.clock.now();
        let committed = self.ledger.commit(actor, transaction).await?;
        let mut cache = self.cache.lock();
        *self.reported_version.lock() = committed.watched_version;
        match &mut *cache {
            Some(cached) if cached.state.version == committed.watched_version => {
                cached.verified_at = cached.verified_at.max(started_at);
            }
            _ => *cache = None,
        }
        Ok(committed)
    }

    pub(super) fn get_cached_state(&self, max_age: Duration) -> Option<Arc<AuthorizationState>> {
        let now = self.ledger.clock.now();
        let cache = self.cache.lock();
        let cached = cache.as_ref()?;
        let is_current = cached.state.version == *self.reported_version.lock();
        (is_current && cached.verified_at.abs_diff(now) < max_age)
            .then(|| Arc::clone(&cached.state))
    }

    pub(super) fn update_cache(
        &self,
        version: Version,
        row: AuthorizationStateRow,
        verified_at: Time,
    ) -> Arc<AuthorizationState> {
        let mut cache = self.cache.lock();
        *self.reported_version.lock() = version;
        let state = match cache.take() {
            Some(cached) if cached.state.version == version => cached.state,
            _ => Arc::new(AuthorizationState {
                version,
                suspensions: row.suspensions,
                minted_callers: Mutex::default(),
                valid_grants: Mutex::default(),
                servers: Mutex::default(),
            }),
        };
        *cache = Some(CacheEntry { state: Arc::clone(&state), verified_at });
        state
    }
}
