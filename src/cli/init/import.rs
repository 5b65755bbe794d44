//! `init --from`: adds the servers of an external config to the gateway's, and preserves its comments.

use std::collections::HashSet;

use anyhow::{Result, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value, json};

use super::client_settings::ClientSettings;
use super::env_file::Variable;
use super::external_config::{ExternalConfig, ExternalServer, URL_KEYS};
use super::read_text_or_empty;
use super::restrictions::{Restrictions, UnknownRestriction};
use super::secrets::SecretExtractor;
use crate::auth::AGENT_KEY_VARIABLE;
use crate::cli::workspace::Workspace;
use crate::config::{CALC, Config, PrincipalConfig, RuleConfig, ServerConfig};
use crate::json;

const COPIED_KEYS: [&str; 8] =
    ["command", "args", "env", "cwd", "url", "serverUrl", "httpUrl", "headers"];
/// Omitted without a note.
const REDUNDANT_KEYS: [&str; 4] = ["name", "type", "transport", "transportType"];
/// Clients' keys that are known to restrict nothing. Each is omitted with a note.
const OMITTED_KEYS: [&str; 17] = [
    "$comment",
    "_comment",
    "alwaysAllow",
    "auth",
    "autoApprove",
    "description",
    "dev",
    "envFile",
    "gallery",
    "headersHelper",
    "icon",
    "oauth",
    "source",
    "timeout",
    "trust",
    "version",
    "watchPaths",
];

pub(super) struct Import {
    pub(super) config_text: String,
    /// The extracted secrets, for `.env`.
    pub(super) variables: Vec<Variable>,
    pub(super) notes: Vec<String>,
    pub(super) server_names: Vec<String>,
}

/// Returns the new text of the config. Writes nothing.
pub(super) fn merge_config(
    external: ExternalConfig,
    config: &Config,
    workspace: &Workspace,
) -> Result<Import> {
    let text = read_text_or_empty(workspace.source.get_config_path())?;
    let tree = CstRootNode::parse(&text, &ParseOptions::default())?;
    let root = tree.object_value_or_set();
    let mut importer = Importer {
        config,
        client_settings: &external.settings,
        servers: root.object_value_or_set("mcpServers"),
        root,
        extractor: SecretExtractor::new(
            workspace.env,
            &external.workspace_directory,
            &external.password_inputs,
        ),
        rules: external.rules,
        notes: Vec::new(),
        server_names: Vec::new(),
    };
    let mut seen_names = HashSet::new();
    for server in external.servers {
        let name = server.sanitize_name();
        // If the entry that the client uses is skipped, one that it shadows must not replace it.
        if !seen_names.insert(name.clone()) {
            importer.notes.push(format!("Skipped a second server named {name}."));
        } else if let Err(reason) = importer.add_server(&name, server) {
            importer.notes.push(format!("Skipped {name}: {reason}."));
        }
    }

    let Importer { root, extractor, rules, mut notes, server_names, .. } = importer;
    notes.extend(append_rules(&root, config, rules));
    if external.blocks_by_default {
        let value = CstInputValue::String("block".to_owned());
        match root.get("default") {
            Some(property) => property.set_value(value),
            None => _ = root.append("default", value),
        }
    }
    for name in &extractor.input_variables {
        notes.push(format!("Set {name} in .env; the editor used to ask for it."));
    }
    Ok(Import { config_text: tree.to_string(), variables: extractor.secrets, notes, server_names })
}

struct Importer<'a> {
    config: &'a Config,
    client_settings: &'a ClientSettings,
    /// The syntax tree of `config`, and its `mcpServers`.
    root: CstObject,
    servers: CstObject,
    extractor: SecretExtractor<'a>,
    /// The rules to append after the last server.
    rules: Vec<Value>,
    notes: Vec<String>,
    server_names: Vec<String>,
}

impl<'a> Importer<'a> {
    /// On error nothing is changed, so a skipped server adds no variable to `.env`.
    fn add_server(&mut self, name: &str, server: ExternalServer) -> Result<()> {
        let ExternalServer { client_name, mut entry } = server;
        let restrictions = take_restrictions(&client_name, &mut entry, self.client_settings);
        // An error of `check_importable` takes precedence, but it needs the normalized `entry`.
        self.check_importable(name, &entry)?;
        let restrictions = restrictions?;

        let omission_notes: Vec<_> = entry
            .keys()
            .filter(|key| OMITTED_KEYS.contains(&key.as_str()))
            .map(|key| format!("Left out `{key}` of {name}{}.", get_omission_hint(key)))
            .collect();
        entry.retain(|key, _| COPIED_KEYS.contains(&key.as_str()));
        let mut extractor = self.extractor.clone();
        extractor.extract_from_server(name, &mut entry);
        restrictions.write_to(&mut entry);
        json::deserialize::<ServerConfig>(&Value::from(entry.clone()))
            .map_err(anyhow::Error::msg)?;
        self.extractor = extractor;
        self.notes.extend(omission_notes);

        if self.config.settings.list_orgs().len() > 1 {
            let org = self.find_agent().map(|(_, agent)| agent.org_id.clone());
            if org.is_none() {
                self.notes.push(format!("Say in `orgs` of {name} which organisations may use it."));
            }
            entry.insert("orgs".to_owned(), org.into_iter().collect());
        }
        self.servers.append(name, to_cst_value(entry.into()));
        self.server_names.push(name.to_owned());
        if !restrictions.confirmed_tools.is_empty() {
            let globs = restrictions.confirmed_tools.iter();
            let patterns: Vec<_> = globs.map(|glob| format!("{name}:{glob}")).collect();
            self.rules.push(json!({ "tools": patterns, "mode": "required" }));
        }
        let note = if let Some(key) = &restrictions.disabled_by {
            format!("Added {name} as disabled, because of `{key}`.")
        } else if let Some(agent) = self.allow_server(name) {
            format!("Added {name}, and allowed it to {}.", agent.id)
        } else {
            format!("Added {name}.")
        };
        self.notes.push(note);
        Ok(())
    }

    fn check_importable(&self, name: &str, entry: &Map<String, Value>) -> Result<()> {
        if self.servers.get(name).is_some() {
            bail!("the config already has a server of that name");
        }
        if name.is_empty() {
            bail!("it has no name");
        }
        if name == CALC {
            bail!("that is the name of the gateway's own calculator; rename it and import again");
        }
        let command = entry.get("command").and_then(Value::as_str);
        if command.is_some_and(|command| command.ends_with("governed-mcp")) {
            bail!("it is this gateway");
        }
        let has_url = URL_KEYS.iter().any(|key| entry.contains_key(*key));
        if command.is_some() == has_url {
            bail!("it needs either a `command` or a `url`");
        }
        Ok(())
    }

    /// Adds the server `name` to the `allow` of the default agent, and returns that agent.
    fn allow_server(&self, name: &str) -> Option<&'a PrincipalConfig> {
        let (index, agent) = self.find_agent()?;
        let entry = self.root.array_value("principals")?.elements().get(index)?.as_object()?;
        entry.array_value_or_set("allow").append(CstInputValue::String(format!("{name}:*")));
        Some(agent)
    }

    /// Returns the principal whose key is `GATEWAY_AGENT_KEY`, and its index in `principals`.
    fn find_agent(&self) -> Option<(usize, &'a PrincipalConfig)> {
        self.config.settings.principals.iter().enumerate().find(|(_, principal)| {
            principal.key_env.as_slice().iter().any(|name| name == AGENT_KEY_VARIABLE)
        })
    }
}

/// Appends the `rules` that `config` lacks, and returns a note for each.
fn append_rules(root: &CstObject, config: &Config, rules: Vec<Value>) -> Vec<String> {
    let mut notes = Vec::new();
    let existing_rules = json::to_raw(&config.settings.rules);
    for rule in rules {
        let is_duplicate = serde_json::from_value::<RuleConfig>(rule.clone())
            .is_ok_and(|parsed| existing_rules.get().contains(json::to_raw(&parsed).get()));
        if !is_duplicate {
            notes.push(format!("Added the rule {rule}; check it with `governed-mcp explain`."));
            root.array_value_or_set("rules").append(to_cst_value(rule));
        }
    }
    notes
}

/// Removes the restricting keys and, even on error, the null and blank values from `entry`.
fn take_restrictions(
    client_name: &str,
    entry: &mut Map<String, Value>,
    settings: &ClientSettings,
) -> Result<Restrictions, UnknownRestriction> {
    let restrictions = Restrictions::take_from(client_name, entry);
    entry.retain(|_, value| {
        !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
    });
    let mut restrictions = restrictions?;
    let is_known = |key: &str| {
        COPIED_KEYS.contains(&key) || REDUNDANT_KEYS.contains(&key) || OMITTED_KEYS.contains(&key)
    };
    if let Some(key) = entry.keys().find(|key| !is_known(key)) {
        return Err(UnknownRestriction::new(key));
    }
    // The file may set a variable such as `READ_ONLY`.
    if entry.contains_key("envFile") {
        restrictions.disable_server("envFile");
    }
    settings.apply_restrictions(client_name, entry, &mut restrictions)?;
    Ok(restrictions)
}

fn get_omission_hint(key: &str) -> &'static str {
    match key {
        "envFile" => {
            r#": copy the variables it needs from that file to .env, and list each in its `env` as "NAME": "${NAME}"; then remove its `disabled`, and add it to an `allow`"#
        }
        "headersHelper" => {
            r#": the gateway runs no helper, so put the credential in .env, and add it to its `headers`, as in "Authorization": "Bearer ${NAME}""#
        }
        "auth" | "oauth" => ": give it the gateway's own `oauth`, with the same scopes",
        "timeout" => ", whose unit differs between clients; the gateway's key is `timeoutMs`",
        _ => ", which the gateway has no use for",
    }
}

fn to_cst_value(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst_value).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.into_iter().map(|(key, value)| (key, to_cst_value(value))).collect(),
        ),
    }
}
