//! HTTP framing, MCP requests and response checks.

pub(crate) mod connection;
pub(crate) mod expected;
pub(crate) mod request;
