//! Configuration errors and request errors of an upstream.

use std::time::Duration;

use http::StatusCode;

use super::exposure::ExposedFile;
use crate::config::RenderError;
use crate::http_client::HttpError;
use crate::text::truncate;

pub(super) const MAX_DETAIL_BYTES: usize = 300;

/// The reason that a server is disabled. No message contains a configured value.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum UpstreamConfigError {
    #[error(transparent)]
    MissingValue(#[from] RenderError),
    #[error("it is not configured")]
    NotConfigured,
    #[error("it is a local command, which a function cannot run; give it a `url`, or use the CLI")]
    NotLocal,
    #[error("its `command` is empty or has an unclosed quote; correct it")]
    InvalidCommand,
    #[error("its URL is not a valid http:// or https:// URL; correct it")]
    InvalidUrl,
    #[error("its URL holds a user name or password; send them in an Authorization header")]
    UrlCredentials,
    #[error("its URL is plain http:// to another machine; use https://, or set {0}")]
    PlainHttp(&'static str),
    #[error(
        "its header `{0}` has a name or value that HTTP forbids, such as a line break; correct it"
    )]
    InvalidHeader(String),
    #[error(transparent)]
    ExposedFile(#[from] ExposedFile),
}

/// A failed request to an upstream. Each message continues "the server …".
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("closed the connection before its response was complete: {0}")]
    ConnectionClosed(String),
    #[error("did not respond within {} ms (its `timeoutMs`)", .0.as_millis())]
    Timeout(Duration),
    #[error("did not respond within the {} ms that this request had left", .0.as_millis())]
    DeadlineExceeded(Duration),
    #[error("was interrupted, because the client cancelled the request")]
    Cancelled,
    #[error("cannot be used as configured: {0}")]
    Misconfigured(String),
    /// Holds the argument's name, which is empty if no single argument is invalid, and the reason.
    #[error("cannot be sent the argument `{0}`: {1}")]
    InvalidArgument(String, &'static str),
    #[error(
        "rejected the gateway's credential with HTTP {0}; check the server's `headers` or `oauth`"
    )]
    Unauthorized(StatusCode),
    #[error(
        "requires the scopes `{0}`, which the gateway's credential lacks; check the server's `headers` or `oauth.scopes`"
    )]
    InsufficientScope(String),
    #[error("returned HTTP {0}{1}")]
    Status(StatusCode, String),
    /// A 4xx status that the tool may have caused: its body is the JSON-RPC response to the
    /// request, or a probe was not rejected in the same way.
    #[error("returned HTTP {0}{1}")]
    ErrorResponse(StatusCode, String),
    /// A 4xx status from the handshake, or from a protocol check that precedes the tool.
    #[error("returned HTTP {0}{1}")]
    NotDispatched(StatusCode, String),
    /// A 4xx status with the JSON-RPC error `UNSUPPORTED_VERSION`.
    #[error("returned HTTP {0}{1}")]
    UnsupportedVersion(StatusCode, String),
    #[error("lost its session again after re-initialization{0}")]
    SessionLost(String),
    #[error("redirected to another origin, or too often; configure the final URL")]
    Redirected,
    #[error("refused the request: {0}")]
    Refused(String),
    #[error("sent an invalid response: {0}")]
    Malformed(&'static str),
    #[error("sent a response of more than {0} bytes, which is this host's limit")]
    TooLarge(usize),
    #[error(
        "sent a response that takes this batch's results past {0} bytes, which is this host's limit"
    )]
    BatchTooLarge(usize),
    #[error("sent a large response, for which the gateway had no free memory in time")]
    OutOfMemory,
}

impl UpstreamError {
    pub(crate) fn from_status(status: StatusCode) -> Self {
        Self::Status(status, String::new())
    }

    pub(crate) fn may_have_run(&self) -> bool {
        match self {
            Self::ConnectionClosed(_)
            | Self::Timeout(_)
            | Self::DeadlineExceeded(_)
            | Self::Cancelled
            | Self::ErrorResponse(..)
            | Self::Malformed(_)
            | Self::BatchTooLarge(_)
            | Self::OutOfMemory
            | Self::TooLarge(_) => true,
            Self::Status(status, _) => !status.is_client_error(),
            Self::Unreachable(_)
            | Self::Unauthorized(_)
            | Self::InsufficientScope(_)
            | Self::NotDispatched(..)
            | Self::UnsupportedVersion(..)
            | Self::SessionLost(_)
            | Self::Misconfigured(_)
            | Self::InvalidArgument(..)
            | Self::Redirected
            | Self::Refused(_) => false,
        }
    }

    /// Whether the status is one that a server returns for an unsupported revision or transport.
    pub(super) fn is_rejection(&self) -> bool {
        self.get_status().is_some_and(is_rejection_status)
    }

    pub(super) fn get_status(&self) -> Option<StatusCode> {
        match self {
            Self::Status(status, _)
            | Self::ErrorResponse(status, _)
            | Self::NotDispatched(status, _)
            | Self::UnsupportedVersion(status, _) => Some(*status),
            _ => None,
        }
    }

    /// Converts a rejection that is specific to the call, which the tool may therefore have caused.
    pub(super) fn into_call_specific(self) -> Self {
        match self {
            Self::Status(status, detail) => Self::ErrorResponse(status, detail),
            error => error,
        }
    }

    /// Converts an error of the handshake, which ends before the call is sent.
    pub(super) fn into_unsent(self) -> Self {
        match self {
            Self::Status(status, detail) | Self::ErrorResponse(status, detail)
                if status.is_client_error() =>
            {
                Self::NotDispatched(status, detail)
            }
            Self::ConnectionClosed(detail) => Self::Unreachable(detail),
            error if error.may_have_run() => {
                Self::Unreachable(format!("during `initialize` it {error}"))
            }
            error => error,
        }
    }

    /// Applies `redact` before truncating the detail, so that no prefix of a secret remains.
    pub(super) fn redact_detail(mut self, redact: impl Fn(&str) -> String) -> Self {
        if let Self::Unreachable(detail)
        | Self::ConnectionClosed(detail)
        | Self::Status(_, detail)
        | Self::ErrorResponse(_, detail)
        | Self::NotDispatched(_, detail)
        | Self::UnsupportedVersion(_, detail)
        | Self::SessionLost(detail)
        | Self::Misconfigured(detail)
        | Self::InsufficientScope(detail)
        | Self::Refused(detail) = &mut self
        {
            truncate(&redact(detail), MAX_DETAIL_BYTES).clone_into(detail);
        }
        self
    }
}

impl From<HttpError> for UpstreamError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Unreachable(cause) => Self::Unreachable(cause),
            HttpError::ConnectionClosed(cause) => Self::ConnectionClosed(cause),
            HttpError::Timeout(timeout) => Self::Timeout(timeout),
            HttpError::TooLarge(max_bytes) => Self::TooLarge(max_bytes),
        }
    }
}

pub(super) fn is_rejection_status(status: StatusCode) -> bool {
    status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS
}
