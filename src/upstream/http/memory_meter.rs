//! Reserves memory for a server's response before it is read.

use std::mem::DropGuard;

use crate::http_client::BodyBudget;
use crate::memory::{MAX_UNTRACKED_BYTES, RequestMemory, Reservation};
use crate::upstream::{UpstreamError, deadline};

/// The maximum number of copies of a response that exist at once: as read, scrubbed and parsed.
const MCP_COPY_COUNT: usize = 3;
/// A result holds an API's response twice, and is then serialized.
const OPENAPI_COPY_COUNT: usize = 5;

/// Counts one response. Dropping it releases the memory, unless `retain_reservation` was called.
#[derive(Debug)]
pub(in crate::upstream) struct MemoryMeter<'a> {
    source: MemorySource<'a>,
    copy_count: usize,
    max_bytes: usize,
    /// The length of response that memory is reserved for.
    reserved_length: usize,
}

#[derive(Clone, Copy, Debug)]
enum MemorySource<'a> {
    /// The gateway's internal requests, whose number no caller controls.
    Uncounted,
    Request(&'a RequestMemory<'a>),
    Connection(&'a Reservation),
}

impl<'a> MemoryMeter<'a> {
    pub(crate) fn for_mcp(memory: Option<&'a RequestMemory<'a>>, max_bytes: usize) -> Self {
        Self::new(
            memory.map_or(MemorySource::Uncounted, MemorySource::Request),
            MCP_COPY_COUNT,
            max_bytes,
        )
    }

    pub(crate) fn for_openapi(memory: Option<&'a RequestMemory<'a>>, max_bytes: usize) -> Self {
        Self::new(
            memory.map_or(MemorySource::Uncounted, MemorySource::Request),
            OPENAPI_COPY_COUNT,
            max_bytes,
        )
    }

    /// For the messages of a connection, whose request is known only once they are parsed.
    pub(crate) fn for_connection(reservation: &'a Reservation, max_bytes: usize) -> Self {
        Self::new(MemorySource::Connection(reservation), MCP_COPY_COUNT, max_bytes)
    }

    /// Enforces only `max_bytes`.
    pub(crate) fn with_limit_only(max_bytes: usize) -> Self {
        Self::new(MemorySource::Uncounted, 0, max_bytes)
    }

    fn new(source: MemorySource<'a>, copy_count: usize, max_bytes: usize) -> Self {
        Self { source, copy_count, max_bytes, reserved_length: 0 }
    }

    /// Reserves `length` for a response that was read with `source`. It never waits, since that
    /// would block the connection's other callers.
    pub(crate) fn transfer_reservation(
        &mut self,
        source: &Reservation,
        length: usize,
    ) -> Result<(), UpstreamError> {
        let Some(reservation) = self.get_reservation() else { return Ok(()) };
        if !reservation.try_count_response(0, length, self.max_bytes) {
            return Err(UpstreamError::BatchTooLarge(self.max_bytes));
        }
        if !reservation.try_grow_from(source, length * self.copy_count) {
            reservation.try_count_response(length, 0, 0);
            return Err(UpstreamError::OutOfMemory);
        }
        self.reserved_length = length;
        Ok(())
    }

    /// Leaves the memory reserved until the request's response has been sent.
    pub(crate) fn retain_reservation(&mut self) {
        self.reserved_length = 0;
    }

    pub(crate) fn release(&mut self) {
        let length = std::mem::take(&mut self.reserved_length);
        if length > 0
            && let Some(reservation) = self.get_reservation()
        {
            reservation.try_count_response(length, 0, 0);
            reservation.shrink(length * self.copy_count);
        }
    }

    fn get_reservation(&self) -> Option<&'a Reservation> {
        match self.source {
            MemorySource::Uncounted => None,
            MemorySource::Request(memory) => Some(memory.get_reservation()),
            MemorySource::Connection(reservation) => Some(reservation),
        }
    }
}

impl BodyBudget for MemoryMeter<'_> {
    type Error = UpstreamError;

    async fn reserve(&mut self, length: usize) -> Result<(), UpstreamError> {
        if length > self.max_bytes {
            return Err(UpstreamError::TooLarge(self.max_bytes));
        }
        if length <= MAX_UNTRACKED_BYTES.max(self.reserved_length) {
            return Ok(());
        }
        let Some(reservation) = self.get_reservation() else { return Ok(()) };
        let old_length = self.reserved_length;
        if !reservation.try_count_response(old_length, length, self.max_bytes) {
            return Err(UpstreamError::BatchTooLarge(self.max_bytes));
        }
        let growth = (length - old_length) * self.copy_count;
        if !reservation.try_grow(growth) {
            let on_cancel = DropGuard::new((), |()| {
                reservation.try_count_response(length, old_length, 0);
                deadline::record_memory_wait();
            });
            Box::pin(reservation.grow(growth)).await;
            DropGuard::dismiss(on_cancel);
        }
        self.reserved_length = length;
        Ok(())
    }
}

impl Drop for MemoryMeter<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
