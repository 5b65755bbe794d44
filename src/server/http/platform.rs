//! What a host provides to a request, and work that must outlive a client's disconnect.

use std::mem::DropGuard;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::request::Parts;

use crate::api::{ApiError, Overload, record_denial};
use crate::auth::{Caller, Principal};
use crate::runtime::RequestContext;
use crate::server::mcp::Limits;

/// What differs between hosts, for one request.
pub(crate) trait Platform: Sync {
    fn get_limits(&self) -> Limits {
        Limits::LOCAL
    }

    /// Applies the concurrency limit to an authenticated request whose body has been read.
    fn admit_request(&self, _principal: &Principal, _call_count: usize) -> Result<(), Overload> {
        Ok(())
    }

    /// Limits the requests that skip `admit_request` and continue after their client disconnects.
    fn check_detached_capacity(&self) -> Result<(), Overload> {
        Ok(())
    }

    /// Runs `work` after the handler has returned or been dropped.
    fn spawn_detached(&self, work: BoxFuture<'static, ()>) {
        tokio::spawn(work);
    }
}

/// A long-lived process with no deadline and no concurrency limit.
#[derive(Debug)]
pub(crate) struct LocalPlatform;

impl Platform for LocalPlatform {}

/// Awaits `work`. A client's disconnect drops the returned future, and `work` then continues on
/// `platform`, so that it reaches its commit and its record.
pub(super) fn run_to_completion<T: Send + 'static>(
    platform: &impl Platform,
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let mut work =
        DropGuard::new(work.boxed(), |work| platform.spawn_detached(work.map(drop).boxed()));
    async move {
        let output = (&mut *work).await;
        drop(DropGuard::dismiss(work));
        output
    }
}

/// Records the denial `error`, even if the client disconnects, and returns it.
pub(super) fn record_denial_to_completion(
    context: &RequestContext,
    caller: Arc<Caller>,
    head: &Parts,
    error: ApiError,
    platform: &impl Platform,
) -> impl Future<Output = ApiError> {
    let context = context.clone();
    let head = head.clone();
    run_to_completion(platform, async move {
        record_denial(&context, &caller, &head, &error).await;
        error
    })
}
