//! Bounds the memory that large messages hold at once, and shares it between principals.
//!
//! A reservation grows within a shared pool. One that does not fit waits for an overflow slot,
//! with which it grows without waiting. So partly read responses cannot deadlock each other.

mod pool;
mod reservation;

use std::sync::OnceLock;

use bytes::Bytes;

pub(crate) use pool::{Account, AccountId};
pub(crate) use reservation::Reservation;

use crate::auth::Principal;

/// A message of up to this size is not counted: it takes no lock, and never waits for large ones.
pub(crate) const MAX_UNTRACKED_BYTES: usize = 64 << 10;

/// The reservation of one request or batch, created when it first needs one.
#[derive(Debug)]
pub(crate) struct RequestMemory<'a> {
    principal: &'a Principal,
    reservation: OnceLock<Reservation>,
}

/// A message, and the reservation that is released when it has been sent or dropped.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    pub(crate) bytes: Vec<u8>,
    pub(crate) reservation: Option<Reservation>,
}

impl<'a> RequestMemory<'a> {
    pub(crate) fn new(principal: &'a Principal) -> Self {
        Self { principal, reservation: OnceLock::new() }
    }

    pub(crate) fn get_reservation(&self) -> &Reservation {
        self.reservation.get_or_init(|| Reservation::new(Account::for_principal(self.principal)))
    }

    pub(crate) fn get_existing_reservation(&self) -> Option<&Reservation> {
        self.reservation.get()
    }

    /// Resizes the reservation to `response`, even beyond the limit, since its call has run.
    pub(crate) fn into_reservation(self, response: &[u8]) -> Option<Reservation> {
        if response.len() <= MAX_UNTRACKED_BYTES {
            return None;
        }
        let reservation = self.get_reservation().clone();
        reservation.resize(response.len());
        Some(reservation)
    }

    pub(crate) fn into_buffer(self, response: Vec<u8>) -> Buffer {
        Buffer { reservation: self.into_reservation(&response), bytes: response }
    }
}

impl Buffer {
    /// Returns `None` if `principal`'s share of the pool has no capacity for `bytes`.
    pub(crate) fn try_new(principal: &Principal, bytes: Vec<u8>) -> Option<Self> {
        let reservation = Reservation::new(Account::for_principal(principal));
        reservation
            .try_grow(bytes.capacity())
            .then_some(Self { bytes, reservation: Some(reservation) })
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, reservation: None }
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        if buffer.reservation.is_some() { Self::from_owner(buffer) } else { buffer.bytes.into() }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Whether unsent responses hold so much of `principal`'s memory that it must start no more calls.
pub(crate) fn is_over_quota(principal: &Principal) -> bool {
    pool::is_half_full() && Account::for_principal(principal).is_over_quota()
}
