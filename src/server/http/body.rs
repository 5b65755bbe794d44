//! Reads a request's body, within limits of size and time.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use tokio::time::timeout;

use super::{Platform, memory_budget};
use crate::api::{ApiError, Overload};
use crate::auth::Principal;
use crate::memory::{self, Buffer, MAX_UNTRACKED_BYTES};
use crate::protocol::MAX_MESSAGE_BYTES;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DISCARDED_BYTES: usize = 16 * MAX_MESSAGE_BYTES;

pub(crate) trait RequestBody:
    Body<Data = Bytes, Error: Error + Send + Sync> + Send + Unpin + 'static
{
}

impl<B: Body<Data = Bytes, Error: Error + Send + Sync> + Send + Unpin + 'static> RequestBody for B {}

/// A body that is read on demand, so that a large one is never buffered before authentication.
pub(super) struct LazyBody<B> {
    body: B,
    is_consumed: bool,
}

impl<B: RequestBody> LazyBody<B> {
    pub(super) fn new(body: B) -> Self {
        Self { body, is_consumed: false }
    }

    /// Accepts only a body that is small enough not to be counted against any principal.
    pub(super) async fn read_unauthenticated(&mut self) -> Result<Bytes, ApiError> {
        self.read_bytes(MAX_UNTRACKED_BYTES, None).await
    }

    /// Reads the body, then applies the memory and concurrency limits of `principal`. A large body is
    /// counted against `principal` until it is dropped.
    pub(super) async fn read_and_admit(
        &mut self,
        principal: &Principal,
        platform: &impl Platform,
        count_calls: fn(&[u8]) -> usize,
    ) -> Result<Bytes, ApiError> {
        let bytes = self.read_bytes(MAX_MESSAGE_BYTES, Some(principal)).await?;
        // A small request can have a large response, which is never refused.
        if memory::is_over_quota(principal) {
            return Err(Overload::Memory.into());
        }
        platform.admit_request(principal, count_calls(&bytes))?;
        Ok(bytes)
    }

    /// Drains an unread body, so that its client receives the response instead of a connection reset.
    pub(super) fn discard(self) {
        if !self.is_consumed && !self.body.is_end_stream() {
            let mut body = Limited::new(self.body, MAX_DISCARDED_BYTES);
            tokio::spawn(timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }

    async fn read_bytes(
        &mut self,
        max_bytes: usize,
        principal: Option<&Principal>,
    ) -> Result<Bytes, ApiError> {
        let result =
            timeout(READ_TIMEOUT, collect_body(&mut self.body, max_bytes, principal)).await;
        let bytes = result.map_err(|_| ApiError::BodyTimeout(READ_TIMEOUT))??;
        self.is_consumed = true;
        Ok(bytes)
    }
}

/// Copies each chunk on arrival, since a list of many tiny chunks would use more memory than the body.
async fn collect_body(
    body: &mut impl RequestBody,
    max_bytes: usize,
    principal: Option<&Principal>,
) -> Result<Bytes, ApiError> {
    let declared_length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared_length > max_bytes {
        return Err(ApiError::BodyTooLarge(max_bytes));
    }
    let mut buffer = Buffer::default();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| {
            ApiError::BadRequest("the request body is incomplete; send it again".to_owned())
        })?;
        let Ok(chunk) = frame.into_data() else { continue };
        let length = buffer.bytes.len() + chunk.len();
        if length > max_bytes {
            return Err(ApiError::BodyTooLarge(max_bytes));
        }
        if buffer.bytes.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        if let Some(principal) = principal {
            memory_budget::reserve_request_body(&mut buffer, principal, length, declared_length)?;
        }
        buffer.bytes.extend_from_slice(&chunk);
    }
    Ok(buffer.into())
}
