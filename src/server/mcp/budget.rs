//! The size limit of one response, which the messages of a batch share. A call's result reserves its
//! bytes before the call is recorded, so that the record matches what the client receives.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use crate::memory::{MAX_UNTRACKED_BYTES, Reservation};

/// Reserved for each message, so that its error response always fits.
const ERROR_BYTES: usize = 4 << 10;

/// The platform's limits on one request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) deadline: Option<Instant>,
    pub(crate) max_response_bytes: usize,
    /// Returns how many of `max_response_bytes` the given text uses.
    pub(crate) measure_size: fn(&[u8]) -> usize,
}

#[derive(Debug)]
pub(super) struct ResponseBudget<'a> {
    limits: Limits,
    used_bytes: AtomicUsize,
    /// Counts the responses that a batch buffers until its last message completes.
    batch_reservation: Option<&'a Reservation>,
}

/// One message's share of a [`ResponseBudget`].
#[derive(Debug)]
pub(super) struct MessageBudget<'a> {
    response: &'a ResponseBudget<'a>,
    granted_bytes: AtomicUsize,
}

impl Limits {
    /// `max_response_bytes` exceeds the limit on an upstream's response.
    pub(crate) const LOCAL: Self =
        Self { deadline: None, max_response_bytes: 72 << 20, measure_size: <[u8]>::len };
}

impl<'a> ResponseBudget<'a> {
    pub(super) fn for_message(limits: Limits) -> Self {
        Self { limits, used_bytes: AtomicUsize::new(ERROR_BYTES), batch_reservation: None }
    }

    pub(super) fn for_batch(
        limits: Limits,
        message_count: usize,
        reservation: &'a Reservation,
    ) -> Self {
        let used_bytes = AtomicUsize::new(message_count * ERROR_BYTES);
        Self { limits, used_bytes, batch_reservation: Some(reservation) }
    }

    pub(super) fn is_batch(&self) -> bool {
        self.batch_reservation.is_some()
    }

    pub(super) fn start_message(&'a self) -> MessageBudget<'a> {
        MessageBudget { response: self, granted_bytes: AtomicUsize::new(ERROR_BYTES) }
    }
}

impl MessageBudget<'_> {
    /// Returns the size of `text` as this platform counts it.
    pub(super) fn measure_size(&self, text: &[u8]) -> usize {
        (self.response.limits.measure_size)(text)
    }

    /// Raises the message's share to `bytes`. Returns `false` if the response would exceed its limit.
    pub(super) fn try_grow_to(&self, bytes: usize) -> bool {
        let ResponseBudget { limits, used_bytes, batch_reservation } = self.response;
        // One task polls all messages of a batch, so no write occurs between a load and its store.
        let added_bytes = bytes.saturating_sub(self.granted_bytes.load(Relaxed));
        let total_bytes = used_bytes.load(Relaxed) + added_bytes;
        if added_bytes > 0 && total_bytes > limits.max_response_bytes {
            return false;
        }
        // The result is already allocated and its call has run, so a full pool does not refuse it.
        if let Some(reservation) = batch_reservation
            && bytes > MAX_UNTRACKED_BYTES
        {
            reservation.force_grow_to(total_bytes);
        }
        used_bytes.store(total_bytes, Relaxed);
        self.granted_bytes.fetch_add(added_bytes, Relaxed);
        true
    }
}
