//! Where records and rows go: a store, or only the log stream.

use foldhash::HashMap;
use parking_lot::Mutex;

use super::AuthorizationStateRow;
use crate::crypto::Keyring;
use crate::ledger::{LogLedger, TenantLedger};
use crate::store::{Store, Stored, Version};
use crate::time::Clock;

#[derive(Debug)]
pub(super) enum Storage {
    Log(Box<LogLedger>),
    Store(TenantLedgers),
}

/// Each organisation's ledger. They outlive snapshots, so that a new config continues the same chains.
#[derive(Debug)]
pub(super) struct TenantLedgers {
    store: &'static Store,
    keyring: &'static Keyring,
    clock: Clock,
    by_org: Mutex<HashMap<&'static str, &'static SharedLedger>>,
}

/// What all snapshots share of one organisation.
#[derive(Debug)]
pub(super) struct SharedLedger {
    pub(super) ledger: TenantLedger,
    /// The version of the authorization state that the store last reported, so that a change made through
    /// one snapshot invalidates the caches of all.
    pub(super) reported_version: Mutex<Version>,
}

impl Storage {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Log(_) => "log",
            Self::Store(ledgers) => ledgers.store.name(),
        }
    }

    pub(super) fn has_store(&self) -> bool {
        matches!(self, Self::Store(_))
    }
}

impl TenantLedgers {
    pub(super) fn new(store: Store, keyring: &'static Keyring, clock: Clock) -> Self {
        Self { store: Box::leak(Box::new(store)), keyring, clock, by_org: Mutex::default() }
    }

    /// `org` must come from a config: each distinct name allocates a ledger that is never freed.
    pub(super) fn get_or_open(&self, org: &str) -> &'static SharedLedger {
        let mut by_org = self.by_org.lock();
        if let Some(shared) = by_org.get(org) {
            return shared;
        }
        let org: &'static str = org.to_owned().leak();
        let ledger = TenantLedger::new(
            self.store.get_tenant(org),
            self.keyring,
            AuthorizationStateRow::KIND,
            self.clock,
        );
        let shared = SharedLedger { ledger, reported_version: Mutex::new(Version::ABSENT) };
        by_org.entry(org).or_insert(Box::leak(Box::new(shared)))
    }
}
