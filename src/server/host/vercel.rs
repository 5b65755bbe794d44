//! Vercel Functions, with streamed responses.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use serde_json::Value;
use vercel_runtime::{AppState, Error, Request, ResponseBody};

use super::compute_deadline;
use crate::log;
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::server::http::{Platform, Service};
use crate::server::mcp::Limits;
use crate::telemetry::Telemetry;

const DEFAULT_MAX_DURATION: Duration = Duration::from_mins(5);

struct Invocation {
    state: AppState,
    limits: Limits,
    telemetry: Option<&'static Telemetry>,
}

impl Platform for Invocation {
    fn get_limits(&self) -> Limits {
        self.limits
    }

    fn spawn_detached(&self, work: BoxFuture<'static, ()>) {
        let telemetry = self.telemetry;
        self.state.wait_until(async move {
            work.await;
            if let Some(telemetry) = telemetry {
                telemetry.flush().await;
            }
            log::flush_before_freeze().await;
        });
    }
}

/// `vercel_config` is the text of `vercel.json`.
pub(super) async fn run(service: &'static Service, vercel_config: &str) -> Result<(), Error> {
    let max_duration = read_max_duration(vercel_config).unwrap_or(DEFAULT_MAX_DURATION);
    let handle_invocation = move |(state, request): (AppState, Request)| async move {
        let limits = Limits {
            deadline: Some(compute_deadline(max_duration)),
            max_response_bytes: MAX_MESSAGE_BYTES,
            ..Limits::LOCAL
        };
        let invocation = Invocation { state, limits, telemetry: service.get_telemetry() };
        let response = service.handle(request, &invocation).await;
        if invocation.telemetry.is_some() || !log::is_flushed() {
            // `spawn_detached` flushes telemetry and logs after its work.
            invocation.spawn_detached(Box::pin(async {}));
        }
        Ok(response.map(|body| ResponseBody(body.boxed())))
    };
    vercel_runtime::run(tower::service_fn(handle_invocation)).await
}

fn read_max_duration(vercel_config: &str) -> Option<Duration> {
    let config: Value = serde_json::from_str(vercel_config).ok()?;
    let seconds = config.pointer("/functions/api~1mcp.rs/maxDuration")?.as_u64()?;
    Some(Duration::from_secs(seconds))
}
