//! Runs the features' routes: the authenticated `/v1` routes, and the public ones.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use http::header::AUTHORIZATION;
use http::request::Parts;

use super::body::LazyBody;
use super::platform::{record_denial_to_completion, run_to_completion};
use super::routing::{REST_PREFIX, get_path};
use super::{Platform, RequestBody, memory_budget};
use crate::api::origin::check_same_origin;
use crate::api::{ApiError, PublicRequest, PublicRoute, Response, get_bearer_token, record_denial};
use crate::app::ROUTER;
use crate::auth::Caller;
use crate::features::sign_in;
use crate::runtime::{RequestContext, authenticate};

pub(super) async fn handle_v1_route(
    context: &RequestContext,
    head: &Parts,
    body: &mut LazyBody<impl RequestBody>,
    platform: &impl Platform,
) -> Result<Response, ApiError> {
    let caller = authenticate_bearer_or_session(context, head, platform).await?;
    let admitted_body = body.read_and_admit(&caller.principal, platform, |_| 1).await;
    let context = context.clone();
    let head = head.clone();
    let work = async move {
        let result = match admitted_body {
            Ok(body) => {
                let path =
                    get_path(&head).strip_prefix(REST_PREFIX).ok_or(ApiError::UnknownRoute)?;
                ROUTER
                    .dispatch(context.clone(), Arc::clone(&caller), path, head.clone(), body)
                    .await
            }
            Err(error) => Err(error),
        };
        if let Err(error) = &result {
            record_denial(&context, &caller, &head, error).await;
        }
        Ok(memory_budget::track_response(result?, &caller.principal).await)
    };
    run_to_completion(platform, work).await
}

pub(super) async fn handle_public_route(
    route: &'static PublicRoute,
    context: &RequestContext,
    head: &Parts,
    body: &mut LazyBody<impl RequestBody>,
    platform: &impl Platform,
) -> Result<Response, ApiError> {
    let body =
        if head.method == Method::POST { body.read_unauthenticated().await? } else { Bytes::new() };
    platform.check_detached_capacity()?;
    let request = PublicRequest { context: context.clone(), head: head.clone(), body };
    run_to_completion(platform, async move { (route.handler)(&request).await }).await
}

/// The session cookie is accepted only here, never at `/mcp`. An `Authorization` header overrides it.
async fn authenticate_bearer_or_session(
    context: &RequestContext,
    head: &Parts,
    platform: &impl Platform,
) -> Result<Arc<Caller>, ApiError> {
    if !head.headers.contains_key(AUTHORIZATION)
        && let Some(token) = sign_in::read_session_cookie(context, head)
    {
        let caller = sign_in::resume_session(context, token).await?.caller;
        if head.method != Method::GET
            && let Err(error) = check_same_origin(head, context.get_public_url())
        {
            return Err(record_denial_to_completion(context, caller, head, error, platform).await);
        }
        return Ok(caller);
    }
    Ok(authenticate(context, get_bearer_token(head)).await?)
}
