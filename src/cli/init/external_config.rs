//! Reads the config of an MCP client or proxy.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::client_settings::ClientSettings;
use super::policies::convert_policies;
use crate::config::{Document, Env};

/// The keys under which clients store a server's URL.
pub(super) const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
/// Claude Desktop, Claude Code and Cursor; VS Code's mcp.json and its settings; proxies.
const SERVER_LIST_POINTERS: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/upstreams"];

pub(super) struct ExternalConfig {
    /// In the client's order of precedence.
    pub(super) servers: Vec<ExternalServer>,
    pub(super) settings: ClientSettings,
    /// The ids of VS Code's `inputs` that have `"password": true`.
    pub(super) password_inputs: Vec<String>,
    /// A proxy's `policies`, converted to rules.
    pub(super) rules: Vec<Value>,
    /// Whether a proxy's `default` is `"block"`.
    pub(super) blocks_by_default: bool,
    /// The value of `${workspaceFolder}`.
    pub(super) workspace_directory: String,
}

pub(super) struct ExternalServer {
    pub(super) client_name: String,
    pub(super) entry: Map<String, Value>,
}

impl ExternalConfig {
    pub(super) fn read(path: &Path, env: &Env) -> Result<Self> {
        let root: Value = Document::read_if_present(path)?
            .with_context(|| format!("{} does not exist", path.display()))?
            .parse()?;
        let servers = list_servers(&root, &std::env::current_dir()?);
        if servers.is_empty() {
            bail!("{} {}", path.display(), describe_missing_servers(&root));
        }
        let workspace_directory =
            find_workspace_directory(&path.canonicalize()?).display().to_string();
        let names: Vec<_> = servers.iter().map(ExternalServer::sanitize_name).collect();
        let rules = convert_policies(&root, &names)
            .map_err(|error| anyhow!("{}: {error}; nothing was imported", path.display()))?;
        Ok(Self {
            servers,
            settings: ClientSettings::read(&std::path::absolute(path)?, &root, env)?,
            password_inputs: list_password_inputs(&root),
            rules,
            blocks_by_default: root.get("default").is_some_and(|default| default == "block"),
            workspace_directory,
        })
    }
}

impl ExternalServer {
    /// Returns the name in the gateway's config, without the characters that patterns use.
    pub(super) fn sanitize_name(&self) -> String {
        self.client_name.replace([':', ',', '*', '?'], "-")
    }
}

fn list_servers(root: &Value, current_directory: &Path) -> Vec<ExternalServer> {
    // Claude Code stores a list for each project directory.
    let project_key = current_directory.display().to_string();
    let project_list =
        root.get("projects").and_then(|projects| projects.get(&project_key)?.get("mcpServers"));
    let global_lists = SERVER_LIST_POINTERS.iter().filter_map(|pointer| root.pointer(pointer));

    let mut servers = Vec::new();
    let mut add_server = |name: &str, entry: &Value| {
        if let Value::Object(entry) = entry {
            servers.push(ExternalServer { client_name: name.to_owned(), entry: entry.clone() });
        }
    };
    for list in project_list.into_iter().chain(global_lists) {
        for (name, entry) in list.as_object().into_iter().flatten() {
            add_server(name, entry);
        }
        for entry in list.as_array().into_iter().flatten() {
            if let Some(name) = entry.get("name").and_then(Value::as_str) {
                add_server(name, entry);
            }
        }
    }
    servers
}

/// Returns the directory of `file`, or its parent if that directory is an editor's.
fn find_workspace_directory(file: &Path) -> &Path {
    let Some(directory) = file.parent() else { return file };
    if directory.ends_with(".vscode") || directory.ends_with(".cursor") {
        return directory.parent().unwrap_or(file);
    }
    directory
}

fn list_password_inputs(root: &Value) -> Vec<String> {
    let lists =
        ["/inputs", "/mcp/inputs"].iter().filter_map(|pointer| root.pointer(pointer)?.as_array());
    let passwords =
        lists.flatten().filter(|input| input.get("password") == Some(&Value::Bool(true)));
    passwords.filter_map(|input| Some(input.get("id")?.as_str()?.to_owned())).collect()
}

fn describe_missing_servers(root: &Value) -> String {
    let has_servers = |project: &Value| {
        project.get("mcpServers").and_then(Value::as_object).is_some_and(|list| !list.is_empty())
    };
    let projects = root.get("projects").and_then(Value::as_object).into_iter().flatten();
    let directories: Vec<_> = projects
        .filter(|(_, project)| has_servers(project))
        .map(|(directory, _)| directory.as_str())
        .collect();
    if directories.is_empty() {
        return "has no servers under `mcpServers`, `servers` or `upstreams`".to_owned();
    }
    format!(
        "has servers only for other project directories; run this in one of them: {}",
        directories.join(", ")
    )
}
