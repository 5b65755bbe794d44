//! One session or child process for each owner. Concurrent first calls wait for the same one.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// The owner of the gateway's internal requests.
pub(super) const GATEWAY_OWNER: &str = "";
/// The owner of all callers' requests to a `shared` server.
pub(super) const SHARED_OWNER: &str = "everyone";
/// At this size, a new owner evicts the least recently used session that is not in use.
const MAX_OWNERS: usize = 1_000;

pub(super) type SessionSlot<T> = Arc<OnceCell<T>>;

#[derive(Debug)]
pub(super) struct SessionPool<T> {
    entries: Mutex<HashMap<String, Entry<T>>>,
}

#[derive(Debug)]
struct Entry<T> {
    slot: SessionSlot<T>,
    last_used: Instant,
}

impl<T> SessionPool<T> {
    pub(super) fn get_slot(&self, owner: &str) -> SessionSlot<T> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(owner) {
            entry.last_used = Instant::now();
            return Arc::clone(&entry.slot);
        }
        if entries.len() >= MAX_OWNERS {
            let idle = entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.slot) == 1);
            if let Some((oldest_owner, _)) = idle.min_by_key(|(_, entry)| entry.last_used) {
                let oldest_owner = oldest_owner.clone();
                entries.remove(&oldest_owner);
            }
        }
        let slot = SessionSlot::default();
        let entry = Entry { slot: Arc::clone(&slot), last_used: Instant::now() };
        entries.insert(owner.to_owned(), entry);
        slot
    }

    /// Removes `slot`, unless a concurrent call has already replaced it.
    pub(super) fn remove_slot(&self, owner: &str, slot: &SessionSlot<T>) {
        let mut entries = self.entries.lock();
        if entries.get(owner).is_some_and(|entry| Arc::ptr_eq(&entry.slot, slot)) {
            entries.remove(owner);
        }
    }

    pub(super) fn drain(&self) -> Vec<SessionSlot<T>> {
        self.entries.lock().drain().map(|(_, entry)| entry.slot).collect()
    }
}

impl<T> Default for SessionPool<T> {
    fn default() -> Self {
        Self { entries: Mutex::default() }
    }
}
