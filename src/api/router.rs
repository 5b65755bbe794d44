//! Dispatches an authenticated request to its `/v1` route.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::{ApiError, Response, RestRequest, Route, idempotency};
use crate::auth::Caller;
use crate::error::AccessError;
use crate::pipeline::Pipeline;
use crate::runtime::{RequestContext, check_active};

pub(crate) struct Router {
    pub(crate) routes: Vec<Route>,
    pub(crate) pipeline: &'static Pipeline,
}

impl Router {
    /// `path` is the part after `/v1/`.
    pub(crate) async fn dispatch(
        &self,
        context: RequestContext,
        caller: Arc<Caller>,
        path: &str,
        head: Parts,
        body: Bytes,
    ) -> Result<Response, ApiError> {
        let (route, id) = self.find_route(&head.method, path)?;
        check_active(&context, &caller).await?;
        let idempotency =
            if context.has_store() { idempotency::read_key(&caller, &head, &body) } else { None };
        let id = percent_decode_str(id).decode_utf8_lossy().into_owned();
        let request =
            RestRequest { context, pipeline: self.pipeline, caller, head, body, id, idempotency };
        let handle = async {
            if let Some(role) = route.role {
                AccessError::require_role(&request.caller, role)?;
            }
            (route.handler)(&request).await
        };
        match &request.idempotency {
            Some(idempotency) if route.is_idempotent => {
                idempotency::run_once(route, &request, idempotency, handle).await
            }
            _ => handle.await,
        }
    }

    fn find_route<'p>(
        &self,
        method: &http::Method,
        path: &'p str,
    ) -> Result<(&Route, &'p str), ApiError> {
        let mut allowed_methods = Vec::new();
        for route in &self.routes {
            let Some(id) = route.match_path(path) else { continue };
            if route.method == method {
                return Ok((route, id));
            }
            allowed_methods.push(route.method.as_str());
        }
        if allowed_methods.is_empty() {
            return Err(ApiError::UnknownRoute);
        }
        allowed_methods.push("OPTIONS");
        Err(ApiError::MethodNotAllowed(allowed_methods.join(", ").into()))
    }
}
