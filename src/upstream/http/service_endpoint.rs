//! An HTTP API that the gateway calls for itself, such as a payment rail or a webhook.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, Uri};

use super::{Endpoint, EndpointConfig};
use crate::http_client::{BodyPolicy, ResponseLimits, send_bounded};
use crate::text::truncate;
use crate::upstream::error::MAX_DETAIL_BYTES;
use crate::upstream::{UpstreamConfigError, UpstreamContext, UpstreamError};

/// Has a server's URL checks, redirect policy and size limit. Its errors contain no secrets.
#[derive(Debug)]
pub(crate) struct ServiceEndpoint {
    endpoint: Endpoint,
}

#[derive(Debug)]
pub(crate) struct ServiceRequest<'a> {
    pub(crate) method: Method,
    /// Comes from `ServiceEndpoint::uri` or `build_uri`, since it receives the configured headers.
    pub(crate) uri: &'a Uri,
    pub(crate) body: Bytes,
    pub(crate) timeout: Duration,
    pub(crate) body_policy: BodyPolicy,
}

impl ServiceEndpoint {
    pub(crate) fn new(
        config: EndpointConfig<'_>,
        context: &UpstreamContext,
    ) -> Result<Self, UpstreamConfigError> {
        Ok(Self { endpoint: Endpoint::for_service(config, context)? })
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.endpoint.uri
    }

    /// Returns the URI that has this endpoint's origin and `path_and_query`.
    pub(crate) fn build_uri(&self, path_and_query: &str) -> Result<Uri, UpstreamError> {
        let mut parts = self.uri().clone().into_parts();
        parts.path_and_query = path_and_query.parse().ok();
        Uri::from_parts(parts).map_err(|error| UpstreamError::Unreachable(error.to_string()))
    }

    /// The body of the response is not scrubbed.
    pub(crate) async fn send(
        &self,
        request: ServiceRequest<'_>,
        add_headers: impl Fn(&mut HeaderMap),
    ) -> Result<Response<Bytes>, UpstreamError> {
        let limits = ResponseLimits {
            timeout: request.timeout,
            max_body_bytes: self.endpoint.client.max_response_bytes,
            body_policy: request.body_policy,
        };
        let send = self.endpoint.send(request.method, request.uri, add_headers, request.body);
        send_bounded(send, limits).await.map_err(|error| self.endpoint.scrubber.scrub_error(error))
    }

    /// Appends `path` to the configured URL, unless that already ends with it.
    pub(crate) async fn post(
        &self,
        path: &str,
        add_headers: impl Fn(&mut HeaderMap),
        body: &str,
        timeout: Duration,
    ) -> Result<Response<Bytes>, UpstreamError> {
        let root = self.uri().path().trim_end_matches('/').trim_end_matches(path);
        let request = ServiceRequest {
            method: Method::POST,
            uri: &self.build_uri(&format!("{root}{path}"))?,
            body: body.to_owned().into(),
            timeout,
            body_policy: BodyPolicy::Read,
        };
        self.send(request, add_headers).await
    }

    /// Scrubs and truncates `text` from a response, so that an error message can quote it.
    pub(crate) fn sanitize_text(&self, text: &str) -> String {
        truncate(&self.endpoint.scrubber.scrub_text(text), MAX_DETAIL_BYTES).to_owned()
    }

    pub(crate) fn scrub_json<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.endpoint.scrubber.scrub_json(text)
    }
}
