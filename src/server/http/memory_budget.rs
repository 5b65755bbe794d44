//! Counts large request and response bodies against their principal's share of memory.

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Body;

use crate::api::{Overload, Response};
use crate::auth::Principal;
use crate::memory::{Account, Buffer, MAX_UNTRACKED_BYTES, RequestMemory, Reservation};
use crate::protocol::MAX_MESSAGE_BYTES;

/// Grows `buffer` to hold `length` bytes of a request body that declared `declared_length`.
pub(super) fn reserve_request_body(
    buffer: &mut Buffer,
    principal: &Principal,
    length: usize,
    declared_length: usize,
) -> Result<(), Overload> {
    let is_reserved = buffer.reservation.is_some() && length <= buffer.bytes.capacity();
    if length <= MAX_UNTRACKED_BYTES || is_reserved {
        return Ok(());
    }
    let capacity = if declared_length >= length {
        declared_length
    } else {
        (2 * length).min(MAX_MESSAGE_BYTES).max(length)
    };
    let reservation = buffer
        .reservation
        .get_or_insert_with(|| Reservation::new(Account::for_principal(principal)));
    if !reservation.try_grow_to(capacity) {
        return Err(Overload::Memory);
    }
    buffer.bytes.reserve_exact(capacity - buffer.bytes.len());
    Ok(())
}

/// Counts a large `response` against `principal` until it has been sent.
pub(super) async fn track_response(mut response: Response, principal: &Principal) -> Response {
    if let Either::Left(body) = response.body_mut()
        && body.size_hint().lower() > MAX_UNTRACKED_BYTES as u64
    {
        let Ok(collected) = std::mem::take(body).collect().await;
        let buffer = RequestMemory::new(principal).into_buffer(collected.to_bytes().into());
        *body = Full::new(Bytes::from(buffer));
    }
    response
}
