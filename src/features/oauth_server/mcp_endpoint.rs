//! The paths at which the gateway serves MCP. Each one is an OAuth protected resource.

use crate::config::is_identifier;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum McpEndpoint<'a> {
    /// `/`, where `GET` serves the console.
    Root,
    /// `/mcp` and its aliases.
    Default,
    /// The rest of the path after `/mcp/`. It is not validated.
    Project(&'a str),
}

impl<'a> McpEndpoint<'a> {
    /// `path` has no trailing slash.
    pub(crate) fn parse(path: &'a str) -> Option<Self> {
        match path {
            "" => Some(Self::Root),
            "/mcp" | "/api" | "/api/mcp" => Some(Self::Default),
            _ => path.strip_prefix("/mcp/").map(Self::Project),
        }
    }
}

/// Accepts any well-formed project name, so that an anonymous client cannot enumerate the projects.
pub(super) fn is_protected_resource(path: &str) -> bool {
    match McpEndpoint::parse(path) {
        Some(McpEndpoint::Root | McpEndpoint::Default) => true,
        Some(McpEndpoint::Project(name)) => is_identifier(name),
        None => false,
    }
}
