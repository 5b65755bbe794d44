//! A server's JSON-RPC response.

use serde_json::value::RawValue;

use super::UpstreamError;
use crate::json::Object;
use crate::protocol::RpcError;

#[derive(Debug)]
pub(crate) enum Reply {
    Result(Object<'static>),
    Error(Box<RawValue>),
}

impl Reply {
    /// Converts a JSON-RPC error to `UpstreamError::Refused`, for the gateway's internal requests.
    pub(super) fn into_result(self) -> Result<Object<'static>, UpstreamError> {
        match self {
            Self::Result(result) => Ok(result),
            Self::Error(error) => Err(UpstreamError::Refused(
                RpcError::parse(&error).map_or_default(|error| error.message),
            )),
        }
    }
}
