//! The gateway as an OAuth 2.1 authorization server, and the grants that it has issued.

mod authorization;
mod client;
mod consent_page;
mod error;
mod grants;
mod mcp_endpoint;
mod metadata;
mod parameters;
mod routes;
mod token;

pub(crate) use mcp_endpoint::McpEndpoint;
pub(crate) use metadata::add_resource_metadata_url;
pub(crate) use routes::{PUBLIC_ROUTES, list_routes};
