//! The process's pool of bytes and its overflow slots, by account.

use std::collections::BTreeMap;
use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::auth::Principal;
use crate::protocol::MAX_MESSAGE_BYTES;

const POOL_BYTES: usize = 256 << 20;
/// An account holds at most one, so one account never makes another wait.
const SLOT_COUNT: usize = 2;

/// Wakes the reservations that are waiting for pool capacity.
pub(super) static RELEASED: Notify = Notify::const_new();
static POOLED_BYTES: AtomicUsize = AtomicUsize::new(0);
static SLOTS: Semaphore = Semaphore::const_new(SLOT_COUNT);
static WAITER_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The accounts that are in use.
static ACCOUNTS: Mutex<BTreeMap<AccountId, Account>> = Mutex::new(BTreeMap::new());

/// Identifies a principal's account without creating it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AccountId {
    org_id: String,
    principal_id: Arc<str>,
}

/// The memory usage of one principal, or of one connection that principals share.
#[derive(Clone, Debug)]
pub(crate) struct Account(Arc<Usage>);

#[derive(Debug)]
struct Usage {
    pooled_bytes: Mutex<usize>,
    /// Admits one of the account's reservations to the queue for a slot, so that the queue is fair
    /// between accounts.
    slot_gate: Arc<Semaphore>,
}

/// A permit to hold one request's responses outside the pool.
#[derive(Debug)]
pub(super) struct Slot {
    permit: SemaphorePermit<'static>,
    gate: OwnedSemaphorePermit,
}

impl AccountId {
    pub(crate) fn for_principal(principal: &Principal) -> Self {
        Self { org_id: principal.org_id.clone(), principal_id: Arc::clone(&principal.id) }
    }

    pub(crate) fn matches(&self, principal: &Principal) -> bool {
        self.principal_id == principal.id && self.org_id == principal.org_id
    }

    /// Whether the account has a slot while a response waits for one, or holds so much of the pool
    /// that it would be refused a request of the largest size.
    pub(crate) fn is_causing_pressure(&self) -> bool {
        let Some(Account(usage)) = ACCOUNTS.lock().get(self).cloned() else { return false };
        let account_bytes = *usage.pooled_bytes.lock();
        let is_share_full = account_bytes > 0
            && !fits_share(POOLED_BYTES.load(Relaxed), account_bytes, MAX_MESSAGE_BYTES);
        is_share_full
            || (usage.slot_gate.available_permits() == 0 && WAITER_COUNT.load(Relaxed) > 0)
    }
}

impl Account {
    pub(crate) fn new() -> Self {
        let slot_gate = Arc::new(Semaphore::new(1));
        Self(Arc::new(Usage { pooled_bytes: Mutex::new(0), slot_gate }))
    }

    pub(crate) fn for_principal(principal: &Principal) -> Self {
        let key = AccountId::for_principal(principal);
        let mut accounts = ACCOUNTS.lock();
        if let Some(account) = accounts.get(&key) {
            return account.clone();
        }
        accounts.retain(|_, account| Arc::strong_count(&account.0) > 1);
        accounts.entry(key).or_insert_with(Self::new).clone()
    }

    pub(super) fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn try_add(&self, bytes: usize) -> bool {
        let mut account_bytes = self.0.pooled_bytes.lock();
        let add = |pooled| fits_share(pooled, *account_bytes, bytes).then_some(pooled + bytes);
        let fits = POOLED_BYTES.try_update(Relaxed, Relaxed, add).is_ok();
        if fits {
            *account_bytes += bytes;
        }
        fits
    }

    /// Counts bytes that are already allocated, even beyond the limit.
    pub(super) fn force_add(&self, bytes: usize) {
        *self.0.pooled_bytes.lock() += bytes;
        POOLED_BYTES.fetch_add(bytes, Relaxed);
    }

    pub(super) fn release(&self, bytes: usize) {
        if bytes > 0 {
            *self.0.pooled_bytes.lock() -= bytes;
            POOLED_BYTES.fetch_sub(bytes, Relaxed);
            RELEASED.notify_waiters();
        }
    }

    /// Returns `None` only if a semaphore is closed, and none ever is.
    pub(super) async fn acquire_slot(&self) -> Option<Slot> {
        WAITER_COUNT.fetch_add(1, Relaxed);
        let _waiter = DropGuard::new((), |()| _ = WAITER_COUNT.fetch_sub(1, Relaxed));
        let gate = Arc::clone(&self.0.slot_gate).acquire_owned().await.ok()?;
        Some(Slot { permit: SLOTS.acquire().await.ok()?, gate })
    }

    /// Reuses `source`, which may be another account's. Returns `None` if no slot is free.
    pub(super) fn try_acquire_slot(&self, source: Option<Slot>) -> Option<Slot> {
        let permit = match source {
            Some(slot) if Arc::ptr_eq(slot.gate.semaphore(), &self.0.slot_gate) => {
                return Some(slot);
            }
            Some(slot) => slot.permit,
            None => SLOTS.try_acquire().ok()?,
        };
        Some(Slot { permit, gate: Arc::clone(&self.0.slot_gate).try_acquire_owned().ok()? })
    }

    /// Only `force_add` can exceed the quota, since `try_add` enforces the account's share.
    pub(super) fn is_over_quota(&self) -> bool {
        let is_pool_exceeded = POOLED_BYTES.load(Relaxed) > POOL_BYTES;
        let max_bytes = if is_pool_exceeded { POOL_BYTES / 16 } else { POOL_BYTES / 8 * 5 };
        *self.0.pooled_bytes.lock() > max_bytes
    }
}

pub(super) fn is_half_full() -> bool {
    POOLED_BYTES.load(Relaxed) > POOL_BYTES / 2
}

/// An account may hold no more than the pool has free, so at most half of the pool.
fn fits_share(pooled_bytes: usize, account_bytes: usize, added_bytes: usize) -> bool {
    pooled_bytes + account_bytes + 2 * added_bytes <= POOL_BYTES
}
