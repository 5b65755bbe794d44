//! MCP types and constants, shared by the server and the upstream client.

pub(crate) mod headers;
mod message;
mod method;
mod revision;
mod tool_result;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(crate) use message::{
    ErrorResponse, Message, Request, RpcError, RpcErrorCode, SuccessResponse,
};
pub(crate) use method::Method;
pub(crate) use revision::Revision;
pub(crate) use tool_result::ToolResult;

/// Vercel's own limit, so that every host accepts the same requests.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4_500_000;

/// The `_meta` keys that the gateway reads or writes.
pub(crate) mod meta {
    pub(crate) const GOVERNED: &str = "governed";
    pub(crate) const RESERVED_PREFIX: &str = "io.modelcontextprotocol/";
    pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
    /// W3C trace context, under the names of its headers.
    pub(crate) const TRACE: [&str; 3] = ["traceparent", "tracestate", "baggage"];
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
}

/// The members that `_meta.governed` always has.
#[derive(Debug, Serialize)]
pub(crate) struct GovernedMeta<'a> {
    pub(crate) principal: &'a RawValue,
}

/// The gateway's `serverInfo` for clients and `clientInfo` for upstreams.
pub(crate) const GATEWAY: Implementation =
    Implementation { name: env!("CARGO_PKG_NAME"), version: env!("CARGO_PKG_VERSION") };

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Implementation {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}
