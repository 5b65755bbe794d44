//! Restrictions outside a server's entry: at the top of the imported file, in its entry for
//! this project, and in the settings files that its client merges with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::external_config::URL_KEYS;
use super::restrictions::{
    Restrictions, UnknownRestriction, list_name_variants, parse_strings, parse_tool_globs,
    strip_glob_prefix, strip_server_prefix,
};
use crate::config::{Document, Env};

/// The keys of objects that contain nested settings.
const SECTIONS: [&str; 5] = ["mcp", "tools", "permissions", "admin", "admin.mcp"];
/// A list whose key has one of these words, and names MCP, servers or tools, is treated as a restriction.
const RESTRICTING_WORDS: [&str; 10] = [
    "allow",
    "block",
    "deni",
    "deny",
    "disabl",
    "enabl",
    "exclu",
    "inclu",
    "blacklist",
    "whitelist",
];
/// These keys only skip a confirmation prompt.
const AUTO_APPROVAL_KEYS: [&str; 4] =
    ["allowedTools", "enabledMcpjsonServers", "permissions.allow", "tools.allowed"];

/// Settings by their dotted keys. A key may come from several files.
#[derive(Debug, Default)]
pub(super) struct ClientSettings(Vec<(String, Value)>);

impl ClientSettings {
    /// `file` is the absolute path of the imported file, and `root` its content.
    pub(super) fn read(file: &Path, root: &Value, env: &Env) -> Result<Self> {
        let directory = file.parent().unwrap_or(file);
        let project = if file.ends_with(".mcp.json") {
            directory.canonicalize()?
        } else {
            std::env::current_dir()?
        };
        let mut settings = Self::default();
        settings.add_document(root, &project);
        for path in list_related_files(file, &project, env) {
            if let Some(document) = Document::read_if_present(&path)? {
                let root = document.parse()?;
                settings.add_document(&root, &project);
            }
        }
        Ok(settings)
    }

    fn add_document(&mut self, root: &Value, project: &Path) {
        self.add_members("", root);
        if let Some(entry) =
            root.get("projects").and_then(|projects| projects.get(project.to_str()?))
        {
            self.add_members("", entry);
        }
    }

    fn add_members(&mut self, prefix: &str, object: &Value) {
        for (key, value) in object.as_object().into_iter().flatten() {
            let key = format!("{prefix}{key}");
            if value.is_object() && SECTIONS.contains(&key.as_str()) {
                self.add_members(&format!("{key}."), value);
            } else if !value.is_null() {
                self.0.push((key, value.clone()));
            }
        }
    }

    /// Adds to `restrictions` the settings that apply to `server`, whose name in the client is `name`.
    pub(super) fn apply_restrictions(
        &self,
        name: &str,
        server: &Map<String, Value>,
        restrictions: &mut Restrictions,
    ) -> Result<(), UnknownRestriction> {
        for (key, value) in &self.0 {
            let is_disabled = match key.as_str() {
                "disabledMcpServers"
                | "disabledMcpjsonServers"
                | "deniedMcpServers"
                | "excludeMCPServers"
                | "mcp.excluded" => {
                    match_servers(key, value, name, server)?.iter().any(|item| item.is_match)
                }
                "allowedMcpServers" | "allowMCPServers" | "mcp.allowed" => {
                    // An item for its address or command takes precedence over any for its name.
                    let items = match_servers(key, value, name, server)?;
                    let has_address_item = items.iter().any(|item| item.is_by_address);
                    !items
                        .iter()
                        .any(|item| item.is_match && item.is_by_address == has_address_item)
                }
                "mcp.enabled" | "admin.mcp.enabled" | "chat.mcp.enabled" => value != true,
                "chat.mcp.access" => value != "all",
                "permissions.deny" | "disallowedTools" => {
                    let globs = select_permission_globs(key, value, name)?;
                    let denies_all = globs.contains("*");
                    restrictions
                        .excluded_tools
                        .extend(globs.into_iter().filter(|glob| glob != "*"));
                    denies_all
                }
                "permissions.ask" => {
                    restrictions.confirmed_tools.extend(select_permission_globs(key, value, name)?);
                    false
                }
                "excludeTools" | "disabledTools" | "tools.exclude" => {
                    restrictions.excluded_tools.extend(select_excluded_globs(key, value, name)?);
                    false
                }
                "tools" => {
                    restrictions.set_included_tools(key, select_agent_tools(key, value, name)?)?;
                    false
                }
                _ if may_restrict(key, value) => return Err(UnknownRestriction::new(key)),
                // Gemini CLI's `mcp-server-enablement.json`.
                _ => {
                    key.eq_ignore_ascii_case(name)
                        && value.get("enabled").is_some_and(|enabled| enabled == false)
                }
            };
            if is_disabled {
                restrictions.disable_server(key);
            }
        }
        Ok(())
    }
}

fn list_related_files(file: &Path, project: &Path, env: &Env) -> Vec<PathBuf> {
    let home = env.get("HOME").or_else(|| env.get("USERPROFILE")).map(PathBuf::from);
    let (project_files, home_files): (&[&str], &[&str]) =
        if file.ends_with(".mcp.json") || file.ends_with(".claude.json") {
            (
                &[".claude/settings.json", ".claude/settings.local.json"],
                &[".claude/settings.json", ".claude.json"],
            )
        } else if file.ends_with(".gemini/settings.json") {
            (
                &[".gemini/settings.json"],
                &[".gemini/settings.json", ".gemini/mcp-server-enablement.json"],
            )
        } else {
            (&[], &[])
        };
    let home_paths = home.iter().flat_map(|home| home_files.iter().map(|name| home.join(name)));
    project_files.iter().map(|name| project.join(name)).chain(home_paths).collect()
}

fn may_restrict(key: &str, value: &Value) -> bool {
    let lowercase = key.to_lowercase();
    // An editor's settings have many dotted keys of other features.
    let is_relevant = lowercase.contains("mcp")
        || (!key.contains('.') && (lowercase.contains("server") || lowercase.contains("tool")));
    let restricts = match value {
        Value::Array(_) | Value::Object(_) | Value::String(_) => {
            RESTRICTING_WORDS.iter().any(|word| lowercase.contains(word))
        }
        Value::Bool(true) => lowercase.contains("disabl"),
        _ => false,
    };
    is_relevant && restricts && !AUTO_APPROVAL_KEYS.contains(&key)
}

struct ServerMatch {
    is_match: bool,
    /// Whether the item specifies this server's kind of address (URL or command) instead of a name.
    is_by_address: bool,
}

/// Compares each item of a list of names, or of Claude Code's `{serverName|serverUrl|serverCommand}`.
fn match_servers(
    key: &str,
    list: &Value,
    name: &str,
    server: &Map<String, Value>,
) -> Result<Vec<ServerMatch>, UnknownRestriction> {
    let url = URL_KEYS.iter().find_map(|key| server.get(*key)?.as_str());
    let match_item = |item: &Value| {
        if let Some(pattern) = item.get("serverName").unwrap_or(item).as_str() {
            let is_match = WildMatch::new_case_insensitive(pattern.trim()).matches(name);
            return Some(ServerMatch { is_match, is_by_address: false });
        }
        if let Some(pattern) = item.get("serverUrl").and_then(Value::as_str) {
            // A pattern without a path matches every path.
            let globs = [pattern.to_owned(), format!("{pattern}/*")];
            let is_match = url.is_some_and(|url| {
                globs.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(url))
            });
            return Some(ServerMatch { is_match, is_by_address: url.is_some() });
        }
        let arguments = server.get("args").and_then(Value::as_array).into_iter().flatten();
        let command_line = server.get("command").into_iter().chain(arguments);
        let is_match = command_line.eq(item.get("serverCommand")?.as_array()?);
        Some(ServerMatch { is_match, is_by_address: url.is_none() })
    };
    let items = list.as_array().and_then(|items| items.iter().map(match_item).collect());
    items.ok_or_else(|| UnknownRestriction::new(key))
}

/// Returns the globs over the tools of `server` in Claude Code's rules, such as `mcp__server__tool`.
fn select_permission_globs(
    key: &str,
    rules: &Value,
    server: &str,
) -> Result<BTreeSet<String>, UnknownRestriction> {
    let mut globs = BTreeSet::new();
    for rule in parse_strings(key, rules)? {
        let rule = rule.split_once('(').map_or(rule, |(tool, _)| tool).trim();
        if !rule.starts_with("mcp__") && rule.to_lowercase().contains("mcp") {
            return Err(UnknownRestriction::new(&format!("{key}: {rule}")));
        }
        for name in list_name_variants(server) {
            if WildMatch::new(rule).matches(&format!("mcp__{name}")) {
                globs.insert("*".to_owned());
            }
            globs.extend(strip_glob_prefix(rule, &format!("mcp__{name}__")));
        }
    }
    Ok(globs)
}

/// Returns the globs over the tools of `server` in Gemini CLI's list, where a name without a server's
/// prefix applies to every server.
fn select_excluded_globs(
    key: &str,
    list: &Value,
    server: &str,
) -> Result<BTreeSet<String>, UnknownRestriction> {
    let mut globs = BTreeSet::new();
    for glob in parse_tool_globs(key, list)? {
        globs.extend(strip_server_prefix(&glob, server));
        if !glob.starts_with("mcp_") && !glob.contains("__") {
            globs.insert(glob);
        }
    }
    Ok(globs)
}

/// Returns the globs over the tools of `server` in a Kiro or Amazon Q agent's allowlist of `*`,
/// `@server` and `@server/tool`.
fn select_agent_tools(
    key: &str,
    list: &Value,
    server: &str,
) -> Result<BTreeSet<String>, UnknownRestriction> {
    let select_glob =
        |item: &str| match item.strip_prefix('@').and_then(|rest| rest.strip_prefix(server)) {
            Some("") => Some("*".to_owned()),
            Some(rest) => rest.strip_prefix('/').map(str::to_owned),
            None => (item == "*").then(|| item.to_owned()),
        };
    Ok(parse_strings(key, list)?.into_iter().filter_map(select_glob).collect())
}
