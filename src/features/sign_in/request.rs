//! Adapts handlers to public routes: resumes the session, records refusals and renders error pages.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::request::Parts;
use serde::de::DeserializeOwned;

use super::{
    Session, SessionError, read_session_cookie, render_alert, render_card, resume_session,
};
use crate::api::origin::check_same_origin;
use crate::api::{ApiError, PublicRequest, Response, parse_form, record_denial};
use crate::error::{ErrorKind, RequestError};
use crate::runtime::RequestContext;

type HandlerResult = Result<Response, ApiError>;

/// A request to a route under `/oauth/` or `/.well-known/oauth-`.
#[derive(Debug)]
pub(crate) struct OAuthRequest<'a> {
    pub(crate) context: &'a RequestContext,
    pub(crate) head: &'a Parts,
    pub(crate) body: &'a [u8],
    /// `None` unless the request has a valid session cookie.
    pub(crate) session: Option<Session>,
}

/// Serves JSON that `handler` builds without I/O. Its errors are not recorded.
pub(crate) fn serve_document(
    request: &PublicRequest,
    handler: fn(&OAuthRequest<'_>) -> HandlerResult,
) -> BoxFuture<'_, HandlerResult> {
    Box::pin(async move { handler(&OAuthRequest::new(request).await?) })
}

/// Serves JSON, and records the refusal of a signed-in user.
pub(crate) fn serve_endpoint<'a, F: Future<Output = HandlerResult> + Send + 'a>(
    request: &'a PublicRequest,
    handler: fn(OAuthRequest<'a>) -> F,
) -> BoxFuture<'a, HandlerResult> {
    Box::pin(async move { run_and_record(OAuthRequest::new(request).await?, handler).await })
}

/// As [`serve_endpoint`], but renders an error of `handler` as a page.
pub(crate) fn serve_page<'a, F: Future<Output = HandlerResult> + Send + 'a>(
    request: &'a PublicRequest,
    handler: fn(OAuthRequest<'a>) -> F,
) -> BoxFuture<'a, HandlerResult> {
    Box::pin(async move {
        let result = run_and_record(OAuthRequest::new(request).await?, handler).await;
        Ok(result.unwrap_or_else(|error| {
            render_card(error.status(), "That did not work", &render_alert(&error.to_string()))
        }))
    })
}

impl<'a> OAuthRequest<'a> {
    pub(crate) fn parse_query<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        parse_form(self.head.uri.query().unwrap_or("").as_bytes()).map_err(ApiError::BadRequest)
    }

    /// Refuses a form that was not submitted from one of the gateway's own pages.
    pub(crate) fn parse_same_origin_form<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        self.check_same_origin()?;
        parse_form(self.body).map_err(ApiError::BadRequest)
    }

    pub(crate) fn require_session(&self) -> Result<&Session, SessionError> {
        self.session.as_ref().ok_or(SessionError::StalePage)
    }

    /// The path and query of this request, to return to after signing in or out.
    pub(crate) fn get_return_path(&self) -> &str {
        self.head.uri.path_and_query().map_or("", |target| target.as_str())
    }

    pub(super) fn check_same_origin(&self) -> Result<(), ApiError> {
        check_same_origin(self.head, self.context.get_public_url())
    }

    async fn new(request: &'a PublicRequest) -> Result<Self, RequestError> {
        let session = find_session(request).await?;
        Ok(Self { context: &request.context, head: &request.head, body: &request.body, session })
    }
}

/// An unreachable store is an error, so that a failed sign-out is never reported as a success.
async fn find_session(request: &PublicRequest) -> Result<Option<Session>, RequestError> {
    let Some(token) = read_session_cookie(&request.context, &request.head) else { return Ok(None) };
    match resume_session(&request.context, token).await {
        Ok(session) => Ok(Some(session)),
        Err(error) if matches!(error.code.kind, ErrorKind::Unauthenticated(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn run_and_record<'a, F: Future<Output = HandlerResult>>(
    request: OAuthRequest<'a>,
    handler: fn(OAuthRequest<'a>) -> F,
) -> HandlerResult {
    let OAuthRequest { context, head, .. } = request;
    let caller = request.session.as_ref().map(|session| Arc::clone(&session.caller));
    let error = match handler(request).await {
        Ok(response) => return Ok(response),
        Err(error) => error,
    };
    if let Some(caller) = caller {
        record_denial(context, &caller, head, &error).await;
    }
    Err(error)
}
