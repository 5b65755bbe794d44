//! How a client's config restricts a server. Omitting an unrecognized key could widen access, so such
//! a key stops the server's import.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use wildmatch::WildMatch;

/// The tool allowlists of Gemini CLI, Amp, Copilot CLI, Codex and others.
const INCLUDE_KEYS: [&str; 7] = [
    "includeTools",
    "include_tools",
    "allowedTools",
    "allowed_tools",
    "enabledTools",
    "enabled_tools",
    "tools",
];
/// The tool denylists of Gemini CLI, Roo Code, Kiro, Windsurf, Codex and others.
const EXCLUDE_KEYS: [&str; 4] =
    ["excludeTools", "exclude_tools", "disabledTools", "disabled_tools"];

#[derive(Debug, thiserror::Error)]
#[error(
    "`{key}` is not understood, and may restrict it; add the server by hand, or import a copy \
     without that key"
)]
pub(super) struct UnknownRestriction {
    key: String,
}

impl UnknownRestriction {
    pub(super) fn new(key: &str) -> Self {
        Self { key: key.to_owned() }
    }
}

#[derive(Debug, Default)]
pub(super) struct Restrictions {
    /// The key that disables the server.
    pub(super) disabled_by: Option<String>,
    included_tools: Option<BTreeSet<String>>,
    pub(super) excluded_tools: BTreeSet<String>,
    /// Globs of the tools that a user must confirm.
    pub(super) confirmed_tools: BTreeSet<String>,
}

impl Restrictions {
    /// Removes the restricting keys from `server`, whose name in the client is `name`.
    pub(super) fn take_from(
        name: &str,
        server: &mut Map<String, Value>,
    ) -> Result<Self, UnknownRestriction> {
        let mut restrictions = Self::default();
        let mut take_value = |key: &str| server.remove(key).filter(|value| !value.is_null());
        for (key, disabling_value) in [("disabled", true), ("enabled", false), ("isActive", false)]
        {
            if let Some(value) = take_value(key)
                && value.as_bool().ok_or_else(|| UnknownRestriction::new(key))? == disabling_value
            {
                restrictions.disable_server(key);
            }
        }
        for key in INCLUDE_KEYS {
            if let Some(value) = take_value(key).filter(|value| value != "*") {
                restrictions.set_included_tools(key, parse_tool_globs(key, &value)?)?;
            }
        }
        for key in EXCLUDE_KEYS {
            if let Some(value) = take_value(key) {
                for glob in parse_tool_globs(key, &value)? {
                    // `git*` matches tool names, even on a server named `github`.
                    if glob.starts_with("mcp_") || glob.contains("__") || glob.contains('/') {
                        restrictions.excluded_tools.extend(strip_server_prefix(&glob, name));
                    }
                    restrictions.excluded_tools.insert(glob);
                }
            }
        }
        Ok(restrictions)
    }

    pub(super) fn disable_server(&mut self, key: &str) {
        self.disabled_by.get_or_insert_with(|| key.to_owned());
    }

    /// Fails on a second, different allowlist: two lists of globs have no general intersection.
    pub(super) fn set_included_tools(
        &mut self,
        key: &str,
        globs: BTreeSet<String>,
    ) -> Result<(), UnknownRestriction> {
        if globs.contains("*") {
            return Ok(());
        }
        if self.included_tools.as_ref().is_some_and(|included| *included != globs) {
            return Err(UnknownRestriction::new(key));
        }
        self.included_tools = Some(globs);
        Ok(())
    }

    /// Writes the restrictions to `server`, with the keys of the gateway's config.
    pub(super) fn write_to(&self, server: &mut Map<String, Value>) {
        if self.disabled_by.is_some() {
            server.insert("disabled".to_owned(), true.into());
        }
        if let Some(globs) = &self.included_tools {
            server.insert("includeTools".to_owned(), globs.iter().cloned().collect());
        }
        if !self.excluded_tools.is_empty() {
            server.insert("excludeTools".to_owned(), self.excluded_tools.iter().cloned().collect());
        }
    }
}

pub(super) fn parse_strings<'a>(
    key: &str,
    value: &'a Value,
) -> Result<Vec<&'a str>, UnknownRestriction> {
    let items = value.as_array().and_then(|items| items.iter().map(Value::as_str).collect());
    items.ok_or_else(|| UnknownRestriction::new(key))
}

/// Fails on an item in another syntax, such as a regular expression, which as a glob matches nothing.
pub(super) fn parse_tool_globs(
    key: &str,
    value: &Value,
) -> Result<BTreeSet<String>, UnknownRestriction> {
    let parse_glob = |item: &str| {
        let glob = strip_arguments(item);
        let is_glob = !glob.is_empty()
            && !glob.contains(".*")
            && !glob.contains(['[', '{', '^', '$', '|', '\\', '+', '!', ',', '@']);
        if is_glob { Ok(glob.to_owned()) } else { Err(UnknownRestriction::new(key)) }
    };
    parse_strings(key, value)?.into_iter().map(parse_glob).collect()
}

/// Clients ignore the arguments in `tool(arguments)` for an MCP tool.
fn strip_arguments(item: &str) -> &str {
    let has_alternatives = item.contains('|') && !item.contains(' ');
    match item.split_once('(') {
        Some((name, _)) if !has_alternatives => name.trim(),
        _ => item.trim(),
    }
}

/// Returns the globs over the tools of `server` that `glob` matches by a qualified name, such as
/// `mcp__server__tool` or `server/tool`.
pub(super) fn strip_server_prefix(glob: &str, server: &str) -> Vec<String> {
    let mut globs = Vec::new();
    for name in list_name_variants(server) {
        if glob == format!("mcp_{name}") || glob == format!("mcp__{name}") {
            globs.push("*".to_owned());
        }
        for prefix in [
            format!("{name}__"),
            format!("{name}/"),
            format!("mcp_{name}_"),
            format!("mcp__{name}__"),
        ] {
            globs.extend(strip_glob_prefix(glob, &prefix));
        }
    }
    globs
}

/// Returns `server` unchanged, and as clients normalize it in a tool's name.
pub(super) fn list_name_variants(server: &str) -> [String; 2] {
    [server.to_owned(), server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")]
}

/// Returns globs that together match each `name` for which `glob` matches `prefix` followed by `name`.
pub(super) fn strip_glob_prefix(glob: &str, prefix: &str) -> Vec<String> {
    let strip_at = |index| {
        let (head, tail) = glob.split_at_checked(index)?;
        let rest = if head.ends_with('*') { format!("*{tail}") } else { tail.to_owned() };
        (!rest.is_empty() && WildMatch::new(head).matches(prefix)).then_some(rest)
    };
    (0..=glob.len()).filter_map(strip_at).collect()
}
