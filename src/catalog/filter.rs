//! A server's `includeTools` and `excludeTools`. A tool that they exclude stays pinned, but is not in
//! the catalog, so no grant can reach it.

use wildmatch::WildMatch;

use super::names;
use crate::config::ServerConfig;

pub(super) fn is_excluded(server: &str, config: &ServerConfig, tool: &str) -> bool {
    let is_included = config.include_tools.as_ref().is_none_or(|patterns| {
        patterns.iter().any(|pattern| WildMatch::new(pattern).matches(tool))
    });
    !is_included
        || config.exclude_tools.iter().any(|pattern| matches_exclusion(server, pattern, tool))
}

/// MCP clients replace punctuation in a tool name with `_`, and some prefix it with the server's name.
/// `pattern` matches any of those variants of `tool`, ignoring case.
pub(super) fn matches_exclusion(server: &str, pattern: &str, tool: &str) -> bool {
    let unprefixed = pattern.strip_prefix(server).and_then(|rest| {
        ["__", "_", ":"].iter().find_map(|separator| rest.strip_prefix(separator))
    });
    let sanitized = names::sanitize(tool);
    let mut globs = unprefixed.into_iter().chain([pattern]).map(WildMatch::new_case_insensitive);
    globs.any(|glob| glob.matches(tool) || glob.matches(&sanitized))
}
