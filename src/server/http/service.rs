//! The steps that every HTTP request passes through.

use std::sync::Arc;

use http::Request;
use http::header::ORIGIN;
use http::request::Parts;

use super::body::LazyBody;
use super::metadata::{self, finish_response};
use super::request_log::RequestLog;
use super::routing::{Endpoint, resolve_endpoint};
use super::{Platform, RequestBody, console, cors, event_stream, mcp_endpoint, rest};
use crate::api::{ApiError, Response};
use crate::config::EmbeddedFiles;
use crate::runtime::{HostMode, Instance, RequestContext};
use crate::telemetry::Telemetry;

#[derive(Debug)]
pub(crate) struct Service {
    /// A function that fails to start still responds, with the error that names the invalid setting.
    instance: Result<Arc<Instance>, String>,
    host_mode: HostMode,
    files: &'static EmbeddedFiles,
}

impl Service {
    /// The service is never freed: call this once for each process.
    pub(crate) fn new(
        instance: Result<Arc<Instance>, String>,
        host_mode: HostMode,
        files: &'static EmbeddedFiles,
    ) -> &'static Self {
        Box::leak(Box::new(Self { instance, host_mode, files }))
    }

    /// Stores the URL that the platform reports. `find_url` is not called once a URL is stored.
    pub(crate) fn init_platform_url(&self, find_url: impl FnOnce() -> Option<String>) {
        if let Ok(instance) = &self.instance {
            _ = instance.runtime.platform_url.get_or_try_init(|| find_url().ok_or(()));
        }
    }

    /// For a host that must flush telemetry before the platform freezes the process.
    pub(crate) fn get_telemetry(&self) -> Option<&'static Telemetry> {
        self.instance.as_ref().ok()?.runtime.telemetry
    }

    pub(crate) async fn handle(
        &self,
        request: Request<impl RequestBody>,
        platform: &impl Platform,
    ) -> Response {
        let (mut head, body) = request.into_parts();
        let mut body = LazyBody::new(body);
        let request_log = match &self.instance {
            Ok(instance) if instance.runtime.logs_requests => {
                Some(Box::new(RequestLog::start(&head, instance.runtime.clock)))
            }
            _ => None,
        };
        let context = self.instance.as_deref().map(Instance::create_context);
        let settings = context.as_ref().ok().map(|context| context.settings());
        let mut response = match cors::check_origin(&head, self.host_mode, settings) {
            Ok(()) => {
                let origin = head.headers.get(ORIGIN).cloned();
                let mut response = self.dispatch(context, &mut head, &mut body, platform).await;
                if let Some(origin) = origin {
                    cors::allow_origin(origin, response.headers_mut());
                }
                response
            }
            Err(error) => error.into_response(),
        };
        body.discard();
        if let Some(request_log) = request_log {
            request_log.finish(&mut response);
        }
        response
    }

    /// `context` is the startup error if there is no instance. Futures other than the MCP endpoint's
    /// are boxed, so that they do not enlarge the future of an MCP call.
    async fn dispatch(
        &self,
        context: Result<RequestContext, &String>,
        head: &mut Parts,
        body: &mut LazyBody<impl RequestBody>,
        platform: &impl Platform,
    ) -> Response {
        let endpoint = match resolve_endpoint(head) {
            Ok(endpoint) => endpoint,
            Err(error) => return error.into_response(),
        };
        match (endpoint, context) {
            (Endpoint::Preflight, _) => cors::build_preflight_response(&head.headers),
            (Endpoint::Console, _) => console::serve_file(self.files, head),
            (_, Err(message)) => ApiError::Misconfigured(message.clone()).into_response(),
            (Endpoint::Mcp, Ok(context)) => {
                mcp_endpoint::handle_request(context, head, body, platform).await
            }
            (Endpoint::Health, Ok(context)) => metadata::serve_health(&context),
            (Endpoint::Identity, Ok(context)) => metadata::serve_identity(&context),
            (Endpoint::OpenApi, Ok(_)) => metadata::serve_openapi(&head.method),
            (Endpoint::EventStream, Ok(context)) => {
                let result = Box::pin(event_stream::open_stream(&context, head, platform)).await;
                finish_response(result, &context, head)
            }
            (Endpoint::Public(route), Ok(context)) => {
                let future = rest::handle_public_route(route, &context, head, body, platform);
                finish_response(Box::pin(future).await, &context, head)
            }
            (Endpoint::Rest, Ok(context)) => {
                let future = rest::handle_v1_route(&context, head, body, platform);
                finish_response(Box::pin(future).await, &context, head)
            }
        }
    }
}
