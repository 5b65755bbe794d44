//! Adapters from each platform to the HTTP and MCP handlers.

mod function;
mod lambda;
pub(crate) mod local;
mod signal;
pub(crate) mod stdio;
mod vercel;

use std::time::Duration;

use tokio::time::Instant;

pub use function::run_function;

const MAX_DEADLINE_MARGIN: Duration = Duration::from_secs(2);

/// Returns the deadline for upstream requests. It leaves part of the platform's `time_limit` for
/// recording a timeout and responding.
fn compute_deadline(time_limit: Duration) -> Instant {
    let margin = MAX_DEADLINE_MARGIN.min(time_limit / 4);
    Instant::now() + time_limit.saturating_sub(margin)
}
