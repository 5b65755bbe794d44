//! Logs one JSON line for each request, and returns its id in `X-Request-Id`.

use std::time::Instant;

use http::request::Parts;
use http::{HeaderName, Method};
use serde_json::json;

use crate::api::Response;
use crate::config::is_identifier;
use crate::crypto;
use crate::text::truncate;
use crate::time::Clock;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_PATH_BYTES: usize = 200;

#[derive(Debug)]
pub(super) struct RequestLog {
    request_id: String,
    method: Method,
    /// Without the query, which may contain an authorization code or a session handle.
    path: String,
    started_at: Instant,
    clock: Clock,
}

impl RequestLog {
    pub(super) fn start(head: &Parts, clock: Clock) -> Self {
        let request_id = match head.headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()) {
            Some(id) if is_identifier(id) => id.to_owned(),
            // If the RNG fails, the request is still served and is logged with an empty id.
            _ => crypto::generate_id("req").unwrap_or_default(),
        };
        Self {
            request_id,
            method: head.method.clone(),
            path: truncate(head.uri.path(), MAX_PATH_BYTES).to_owned(),
            started_at: Instant::now(),
            clock,
        }
    }

    pub(super) fn finish(self, response: &mut Response) {
        let status = response.status();
        let line = json!({
            "ts": self.clock.now(),
            "level": if status.is_server_error() { "error" } else { "info" },
            "requestId": self.request_id,
            "method": self.method.as_str(),
            "path": self.path,
            "status": status.as_u16(),
            "micros": u64::try_from(self.started_at.elapsed().as_micros()).unwrap_or(u64::MAX),
        });
        tracing::info!("{line}");
        if let Ok(request_id) = self.request_id.try_into() {
            response.headers_mut().insert(REQUEST_ID, request_id);
        }
    }
}
