//! An OpenTelemetry collector's OTLP/HTTP endpoint.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, Method, Request, Uri};
use http_body_util::Full;
use serde_json::Value;
use tracing::warn;

use crate::http_client::{BodyPolicy, HttpClient, ResponseLimits, send_bounded};
use crate::protocol::headers::JSON;

#[derive(Debug)]
pub(super) struct Collector {
    pub(super) client: &'static HttpClient,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) timeout: Duration,
}

impl Collector {
    /// Posts `payload`, and logs a warning if the collector does not accept it.
    pub(super) async fn export_payload(&self, payload: &Value) {
        let mut request = Request::new(Full::new(payload.to_string().into()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        if let Some(authority) = self.uri.authority()
            && let Ok(host) = authority.as_str().parse()
        {
            request.headers_mut().append(HOST, host);
        }
        let limits = ResponseLimits {
            timeout: self.timeout,
            max_body_bytes: self.client.max_response_bytes,
            // The connection is reused only if the body is read to its end.
            body_policy: BodyPolicy::Read,
        };
        match send_bounded(self.client.send(request), limits).await {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => {
                warn!("the OpenTelemetry collector returned HTTP {}", response.status());
            }
            Err(error) => warn!("the OpenTelemetry collector {error}"),
        }
    }
}
