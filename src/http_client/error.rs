//! Transport errors.

use std::error::Error;
use std::iter;
use std::time::Duration;

/// A request that produced no complete response. Each message continues "the server …".
#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    /// The request was not sent.
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("closed the connection before its response was complete: {0}")]
    ConnectionClosed(String),
    #[error("did not respond within {} ms", .0.as_millis())]
    Timeout(Duration),
    #[error("sent a response of more than {0} bytes, which is this host's limit")]
    TooLarge(usize),
}

impl HttpError {
    pub(crate) fn from_read_error(error: &(dyn Error + 'static)) -> Self {
        Self::ConnectionClosed(describe_root_cause(error))
    }

    pub(super) fn from_request_error(error: &hyper_util::client::legacy::Error) -> Self {
        let cause = describe_root_cause(error);
        if error.is_connect() { Self::Unreachable(cause) } else { Self::ConnectionClosed(cause) }
    }
}

fn describe_root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
