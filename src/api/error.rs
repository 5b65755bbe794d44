//! Every HTTP error, and the mapping of each to its status and body.

use std::borrow::Cow;
use std::time::Duration;

use http::StatusCode;
use http::header::{ALLOW, RETRY_AFTER};
use http::request::Parts;
use serde::Serialize;

use super::{Response, response};
use crate::auth::{AuthenticationError, Caller};
use crate::error::{CallError, DenialReason, DomainError, ErrorCode, ErrorKind, RequestError};
use crate::runtime::{RequestContext, RetryableError, record_denied_request};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error(transparent)]
    Request(#[from] RequestError),
    /// A route's tool or a settlement was refused. A tool call has a record of its own.
    #[error("{}", error.status())]
    Call { error: Box<CallError>, is_recorded: bool },
    #[error("{0}")]
    BadRequest(String),
    #[error("this Origin may not call the gateway; add it to `allowedOrigins` in the config")]
    ForeignOrigin,
    #[error(
        "the gateway listens on loopback and this Host is not; if a proxy forwards it, add its origin to `allowedOrigins`"
    )]
    ForeignHost,
    #[error("a session works only from the gateway's own pages")]
    CrossSite,
    #[error("there is no such route; MCP is at POST /mcp")]
    UnknownRoute,
    #[error("this route takes only {0}")]
    MethodNotAllowed(Cow<'static, str>),
    #[error("the body did not arrive within {} seconds", .0.as_secs())]
    BodyTimeout(Duration),
    #[error("the body is larger than the limit of {0} bytes; send less at once")]
    BodyTooLarge(usize),
    #[error(transparent)]
    Overloaded(#[from] Overload),
    /// The gateway could not start. The message names the setting.
    #[error("{0}")]
    Misconfigured(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Overload {
    #[error("the gateway has its limit of {0} calls at once, and ran nothing; try again shortly")]
    TotalCalls(usize),
    #[error("this principal has its limit of {0} calls at once, and nothing ran; let some end")]
    PrincipalCalls(usize),
    #[error(
        "this principal's share of the memory for large bodies is in use, and nothing ran; try again shortly"
    )]
    Memory,
    #[error(
        "the gateway has its limit of {0} requests still running for disconnected clients, and ran nothing; try again shortly"
    )]
    DetachedRequests(usize),
}

#[derive(Serialize)]
struct ErrorBody<'a> {
    ok: bool,
    error: &'static str,
    #[serde(flatten)]
    detail: BodyDetail<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum BodyDetail<'a> {
    #[serde(rename_all = "camelCase")]
    Message {
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'static str>,
        code: ErrorCode,
        message: String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        may_have_run: bool,
    },
    Call {
        #[serde(flatten)]
        error: &'a CallError,
        /// Only for an error that has no detail, which would contain it.
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<ErrorCode>,
    },
}

/// Records the refusal of an authenticated request, unless it is recorded already or is the gateway's own failure.
pub(crate) async fn record_denial(
    context: &RequestContext,
    caller: &Caller,
    head: &Parts,
    error: &ApiError,
) {
    let reason = match error {
        ApiError::Call { is_recorded: true, .. } => None,
        ApiError::Call { error, .. } => error.get_denial_reason(),
        other => other.code().get_denial_reason(),
    };
    if let Some(reason) = reason.filter(|&reason| reason != DenialReason::Unavailable) {
        // Without the query, which may contain an authorization code or a session handle.
        let request = format!("{} {}", head.method, head.uri.path());
        Box::pin(record_denied_request(context, caller, &request, reason)).await;
    }
}

impl ApiError {
    pub(crate) fn into_response(self) -> Response {
        let mut response = response::build_json(self.status(), &self.to_body());
        if let ErrorKind::Unauthenticated(cause) = self.code().kind {
            response::add_challenge(&mut response, cause);
        }
        let headers = response.headers_mut();
        match self {
            Self::MethodNotAllowed(methods) => {
                headers.extend(methods.parse().map(|methods| (ALLOW, methods)));
            }
            Self::Overloaded(_) => _ = headers.insert(RETRY_AFTER, 1.into()),
            _ => {}
        }
        response
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.classify().0
    }

    pub(super) fn to_body(&self) -> impl Serialize {
        let code = self.code();
        let detail = match self {
            Self::Call { error, .. } => {
                BodyDetail::Call { error, code: error.detail().is_none().then_some(code) }
            }
            _ => BodyDetail::Message {
                reason: self.get_reason(),
                code,
                message: self.to_string(),
                may_have_run: matches!(code.kind, ErrorKind::OutcomeUnknown),
            },
        };
        ErrorBody { ok: false, error: self.classify().1, detail }
    }

    fn code(&self) -> ErrorCode {
        match self {
            Self::Request(error) => error.code,
            Self::Call { error, .. } => error.code(),
            Self::BadRequest(_) => ErrorCode::forbidden(DenialReason::BadRequest),
            Self::ForeignOrigin => {
                ErrorCode::forbidden_as("foreign_origin", DenialReason::CrossSite)
            }
            Self::ForeignHost => ErrorCode::forbidden_as("foreign_host", DenialReason::CrossSite),
            Self::CrossSite => ErrorCode::forbidden(DenialReason::CrossSite),
            Self::UnknownRoute => ErrorCode::not_found("unknown_route"),
            Self::MethodNotAllowed(_) => {
                ErrorCode::forbidden_as("method_not_allowed", DenialReason::BadRequest)
            }
            Self::BodyTimeout(_) => {
                ErrorCode::forbidden_as("body_timeout", DenialReason::BadRequest)
            }
            Self::BodyTooLarge(_) => ErrorCode::forbidden(DenialReason::TooLarge),
            Self::Overloaded(overload) => {
                let reason = DenialReason::Overloaded;
                match overload {
                    Overload::TotalCalls(_) => ErrorCode::forbidden_as("too_many_calls", reason),
                    Overload::PrincipalCalls(_) => {
                        ErrorCode::forbidden_as("too_many_principal_calls", reason)
                    }
                    Overload::Memory => ErrorCode::forbidden_as("memory_exhausted", reason),
                    Overload::DetachedRequests(_) => {
                        ErrorCode::forbidden_as("too_many_detached_requests", reason)
                    }
                }
            }
            Self::Misconfigured(_) => ErrorCode::unavailable("misconfigured"),
        }
    }

    fn get_reason(&self) -> Option<&'static str> {
        let Self::Request(error) = self else { return None };
        match error.code.kind {
            ErrorKind::Unauthenticated(AuthenticationError::Missing) => Some("missing"),
            ErrorKind::Unauthenticated(AuthenticationError::Expired) => Some("expired"),
            ErrorKind::Unauthenticated(AuthenticationError::WrongAudience) => Some("wrong_aud"),
            ErrorKind::Unauthenticated(_) => Some("invalid"),
            ErrorKind::Forbidden(reason) => Some(reason.into_str()),
            _ => None,
        }
    }

    /// Returns the status, and the body's `error`.
    fn classify(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Request(error) => classify_kind(error.code.kind),
            Self::Call { error, .. } => classify_call_error(error),
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::ForeignOrigin | Self::ForeignHost | Self::CrossSite => {
                (StatusCode::FORBIDDEN, "forbidden")
            }
            Self::UnknownRoute => (StatusCode::NOT_FOUND, "not_found"),
            Self::MethodNotAllowed(_) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::BodyTimeout(_) => (StatusCode::REQUEST_TIMEOUT, "timeout"),
            Self::BodyTooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Overloaded(_) => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Self::Misconfigured(_) => (StatusCode::SERVICE_UNAVAILABLE, "misconfigured"),
        }
    }
}

impl<E: DomainError> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self::Request(error.into())
    }
}

impl RetryableError for ApiError {
    fn is_write_conflict(&self) -> bool {
        matches!(self, Self::Request(error) if error.is_write_conflict())
    }

    fn into_contended(self) -> Self {
        match self {
            Self::Request(error) => Self::Request(error.into_contended()),
            other => other,
        }
    }
}

fn classify_kind(kind: ErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ErrorKind::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, "unauthorized"),
        ErrorKind::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        ErrorKind::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
        ErrorKind::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
        ErrorKind::Unavailable | ErrorKind::OutcomeUnknown => {
            (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
        }
    }
}

/// HTTP distinguishes a missing resource and a conflict, which a model need not.
fn classify_call_error(error: &CallError) -> (StatusCode, &'static str) {
    if let kind @ (ErrorKind::NotFound | ErrorKind::Conflict(_)) = error.code().kind {
        return classify_kind(kind);
    }
    let status = match error {
        CallError::UnknownTool { .. } | CallError::Denied { .. } => StatusCode::FORBIDDEN,
        CallError::Unauthenticated { .. } => StatusCode::UNAUTHORIZED,
        CallError::InvalidArguments { .. } | CallError::StaleState => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        CallError::PendingHuman(_) => StatusCode::ACCEPTED,
        CallError::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
        CallError::UpstreamError { .. } => StatusCode::BAD_GATEWAY,
        CallError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.status())
}
