//! Bytes that are counted against an account.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pool::{Account, RELEASED, Slot};

/// Clones share the bytes, which are released when the last clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Reservation(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    account: Account,
    /// Counted in the pool, unless there is a `slot`.
    bytes: usize,
    slot: Option<Slot>,
    /// The length of the upstream responses that `bytes` is for, without their copies.
    response_bytes: usize,
}

impl Reservation {
    pub(crate) fn new(account: Account) -> Self {
        Self(Arc::new(Mutex::new(State { account, bytes: 0, slot: None, response_bytes: 0 })))
    }

    pub(crate) fn get_account(&self) -> Account {
        self.0.lock().account.clone()
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.0.lock().slot.is_some()
    }

    pub(crate) fn try_grow(&self, bytes: usize) -> bool {
        let mut state = self.0.lock();
        let fits = state.slot.is_some() || state.account.try_add(bytes);
        if fits {
            state.bytes += bytes;
        }
        fits
    }

    pub(crate) fn try_grow_to(&self, bytes: usize) -> bool {
        let missing_bytes = bytes.saturating_sub(self.0.lock().bytes);
        missing_bytes == 0 || self.try_grow(missing_bytes)
    }

    /// Grows to at least `bytes` without waiting, for bytes that are already allocated.
    pub(crate) fn force_grow_to(&self, bytes: usize) {
        let mut state = self.0.lock();
        let missing_bytes = bytes.saturating_sub(state.bytes);
        if state.slot.is_none() {
            state.account.force_add(missing_bytes);
        }
        state.bytes += missing_bytes;
    }

    /// Waits until the pool has capacity for `bytes` more, or this reservation acquires a slot.
    pub(crate) async fn grow(&self, bytes: usize) {
        let account = self.get_account();
        let mut slot = pin!(account.acquire_slot());
        loop {
            let released = RELEASED.notified();
            if self.try_grow(bytes) {
                return;
            }
            tokio::select! {
                biased;
                slot = &mut slot => {
                    let mut state = self.0.lock();
                    state.set_slot(slot);
                    state.bytes += bytes;
                    return;
                }
                () = released => {}
            }
        }
    }

    pub(crate) fn shrink(&self, bytes: usize) {
        let mut state = self.0.lock();
        let remaining = state.bytes.saturating_sub(bytes);
        state.resize(remaining);
    }

    /// Sets the size without waiting, for bytes that are already allocated.
    pub(crate) fn resize(&self, bytes: usize) {
        self.0.lock().resize(bytes);
    }

    /// Empties `source`, and grows by `bytes` without waiting: in the pool, or else with a slot,
    /// which is that of `source` if it has one.
    pub(crate) fn try_grow_from(&self, source: &Self, bytes: usize) -> bool {
        let mut source = source.0.lock();
        let source_account = source.account.clone();
        let source_slot = source.slot.take();
        let source_bytes = std::mem::take(&mut source.bytes);
        drop(source);
        let pooled_bytes = if source_slot.is_some() { 0 } else { source_bytes };

        let mut state = self.0.lock();
        let is_counted =
            state.slot.is_none() && pooled_bytes >= bytes && state.account.ptr_eq(&source_account);
        source_account.release(if is_counted { pooled_bytes - bytes } else { pooled_bytes });
        if !is_counted && state.slot.is_none() && !state.account.try_add(bytes) {
            let Some(slot) = state.account.try_acquire_slot(source_slot) else { return false };
            state.set_slot(Some(slot));
        }
        state.bytes += bytes;
        true
    }

    /// Changes one response's length from `old_bytes` to `new_bytes`, unless the total would
    /// exceed `max_bytes`.
    pub(crate) fn try_count_response(
        &self,
        old_bytes: usize,
        new_bytes: usize,
        max_bytes: usize,
    ) -> bool {
        let mut state = self.0.lock();
        let total = state.response_bytes.saturating_sub(old_bytes) + new_bytes;
        let fits = new_bytes <= old_bytes || total <= max_bytes;
        if fits {
            state.response_bytes = total;
        }
        fits
    }
}

impl State {
    fn set_slot(&mut self, slot: Option<Slot>) {
        if self.slot.is_none() && slot.is_some() {
            self.slot = slot;
            self.account.release(self.bytes);
            // Other calls of a batch may be waiting with this reservation.
            RELEASED.notify_waiters();
        }
    }

    fn resize(&mut self, bytes: usize) {
        match self.slot {
            Some(_) if bytes == 0 || self.account.try_add(bytes) => self.slot = None,
            Some(_) => {}
            None if bytes > self.bytes => self.account.force_add(bytes - self.bytes),
            None => self.account.release(self.bytes - bytes),
        }
        self.bytes = bytes;
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.resize(0);
    }
}
