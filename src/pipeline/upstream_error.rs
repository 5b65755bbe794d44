//! The code and the advice for each way in which an upstream can fail.

use crate::catalog::{Tool, Violation};
use crate::error::{CallError, ErrorCode, ErrorDetail};
use crate::upstream::UpstreamError;

/// `server` names the upstream that failed during a call to `tool`.
pub(crate) fn convert_upstream_error(
    error: &UpstreamError,
    server: &str,
    tool: &Tool,
) -> CallError {
    let message = format!("the server `{server}` {error}");
    let retry_later = "Try again later; if it lasts, tell the gateway's operator.";
    let mut detail = match error {
        UpstreamError::InvalidArgument(name, reason) => {
            return CallError::invalid(vec![Violation::new(&format!("/{name}"), reason)]);
        }
        UpstreamError::Unauthorized(_) | UpstreamError::InsufficientScope(_) => {
            ErrorDetail::for_operator(ErrorCode::unavailable("upstream_unauthorized"), message)
        }
        UpstreamError::Redirected | UpstreamError::Misconfigured(_) => {
            ErrorDetail::for_operator(ErrorCode::unavailable("upstream_misconfigured"), message)
        }
        UpstreamError::TooLarge(_) => ErrorDetail::new(
            ErrorCode::unavailable("result_too_large"),
            message,
            "Ask for less, such as one page or fewer fields.",
        ),
        UpstreamError::BatchTooLarge(_) => ErrorDetail::new(
            ErrorCode::unavailable("result_too_large"),
            message,
            "Send the call outside a batch.",
        ),
        UpstreamError::OutOfMemory => ErrorDetail::new(
            ErrorCode::unavailable("memory_exhausted"),
            message,
            "Make fewer calls with large results at once.",
        ),
        UpstreamError::Unreachable(_) => {
            ErrorDetail::new(ErrorCode::unavailable("upstream_unreachable"), message, retry_later)
        }
        UpstreamError::ConnectionClosed(_) => {
            ErrorDetail::new(ErrorCode::unavailable("upstream_disconnected"), message, retry_later)
        }
        UpstreamError::Timeout(_) | UpstreamError::DeadlineExceeded(_) => {
            ErrorDetail::new(ErrorCode::unavailable("upstream_timeout"), message, retry_later)
        }
        UpstreamError::Cancelled => {
            ErrorDetail::new(ErrorCode::unavailable("call_cancelled"), message, retry_later)
        }
        UpstreamError::Malformed(_) => ErrorDetail::new(
            ErrorCode::unavailable("upstream_invalid_response"),
            message,
            retry_later,
        ),
        UpstreamError::Status(..)
        | UpstreamError::ErrorResponse(..)
        | UpstreamError::NotDispatched(..)
        | UpstreamError::UnsupportedVersion(..)
        | UpstreamError::SessionLost(_)
        | UpstreamError::Refused(_) => {
            ErrorDetail::new(ErrorCode::unavailable("upstream_rejected"), message, retry_later)
        }
    };
    if error.may_have_run() && !tool.is_read_only() {
        detail = detail.with_may_have_run();
    }
    CallError::UpstreamError { server: server.into(), detail }
}
