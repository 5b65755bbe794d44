//! Reads a response within a timeout and a size limit.

use std::future::ready;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::HttpError;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ResponseLimits {
    /// Covers connecting, sending the request and reading the body.
    pub(crate) timeout: Duration,
    pub(crate) max_body_bytes: usize,
    pub(crate) body_policy: BodyPolicy,
}

/// When [`send_bounded`] reads the body. A body that it does not read is returned as empty.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BodyPolicy {
    Read,
    /// Reads only the body of a 2xx response.
    ReadOnSuccess,
    Discard,
}

/// Limits the size of a body while [`read_body`] reads it.
pub(crate) trait BodyBudget {
    type Error: From<HttpError>;

    /// Completes when a body of `length` bytes in total may be held in memory.
    fn reserve(&mut self, length: usize) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Awaits `send` and reads the body of its response, within `limits`.
pub(crate) async fn send_bounded<E: From<HttpError>>(
    send: impl Future<Output = Result<Response<Incoming>, E>>,
    limits: ResponseLimits,
) -> Result<Response<Bytes>, E> {
    let exchange = async {
        let (head, body) = send.await?.into_parts();
        let should_read = match limits.body_policy {
            BodyPolicy::Read => true,
            BodyPolicy::ReadOnSuccess => head.status.is_success(),
            BodyPolicy::Discard => false,
        };
        let body = if should_read {
            read_body(body, &mut SizeLimit { max_bytes: limits.max_body_bytes }).await?
        } else {
            Bytes::new()
        };
        Ok(Response::from_parts(head, body))
    };
    let result = tokio::time::timeout(limits.timeout, exchange).await;
    result.map_err(|_| HttpError::Timeout(limits.timeout))?
}

/// Reads all of `body`. A body that arrives as one chunk is not copied.
pub(crate) async fn read_body<B: BodyBudget>(
    mut body: Incoming,
    budget: &mut B,
) -> Result<Bytes, B::Error> {
    let declared_length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    budget.reserve(declared_length).await?;
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| HttpError::from_read_error(&error))?;
        let Ok(chunk) = frame.into_data() else { continue };
        budget.reserve(bytes.len() + chunk.len()).await?;
        if bytes.is_empty() {
            if body.is_end_stream() {
                return Ok(chunk);
            }
            bytes.reserve_exact(declared_length);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

struct SizeLimit {
    max_bytes: usize,
}

impl BodyBudget for SizeLimit {
    type Error = HttpError;

    fn reserve(&mut self, length: usize) -> impl Future<Output = Result<(), HttpError>> + Send {
        let is_too_large = length > self.max_bytes;
        ready(if is_too_large { Err(HttpError::TooLarge(self.max_bytes)) } else { Ok(()) })
    }
}
