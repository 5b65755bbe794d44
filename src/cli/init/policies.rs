//! Converts a proxy's `policies` to rules. A policy that cannot be converted completely stops the
//! import, because omitting a part of it could allow a call that it restricted.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value, json};

use crate::config::RuleConfig;
use crate::json;

const SERVER_SEPARATORS: [&str; 4] = ["__", ":", ".", "/"];

pub(super) fn convert_policies(root: &Value, server_names: &[String]) -> Result<Vec<Value>> {
    if root.get("default").is_some_and(|default| default != "block" && default != "passthrough") {
        bail!("`default` must be \"passthrough\" or \"block\"");
    }
    let policies: Vec<_> = match root.get("policies") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(list)) => list.iter().map(|policy| (None, policy)).collect(),
        Some(Value::Object(by_tool)) => {
            let mut entries: Vec<_> = by_tool.iter().collect();
            // Object keys are unordered, so the most specific pattern takes precedence.
            entries.sort_by_key(|(tool, _)| (tool.contains('*'), Reverse(tool.len())));
            entries.into_iter().map(|(tool, policy)| (Some(tool.as_str()), policy)).collect()
        }
        Some(_) => bail!("`policies` must be a list or an object"),
    };
    let mut rules = Vec::new();
    for (index, (tool_key, policy)) in policies.into_iter().enumerate() {
        let rule = convert_policy(tool_key, policy, server_names)
            .map_err(|error| anyhow!("policy {} cannot be converted: {error}", index + 1))?;
        rules.push(rule);
    }
    Ok(rules)
}

/// `tool_key` is the key of `policy` if `policies` is an object.
fn convert_policy(
    tool_key: Option<&str>,
    policy: &Value,
    server_names: &[String],
) -> Result<Value> {
    let mut rule = policy.as_object().cloned().context("it is not an object")?;
    let tools = match remove_first_key(&mut rule, &["tools", "tool", "match"]) {
        Some(Value::Array(tools)) => tools,
        Some(tool) => vec![tool],
        None => vec![json!(tool_key.unwrap_or("*"))],
    };
    let server = match remove_first_key(&mut rule, &["upstream", "server"]) {
        None | Some(Value::Null) => "*".to_owned(),
        Some(Value::String(server)) => server,
        Some(_) => bail!("its server is not one name"),
    };
    let mut patterns = Vec::new();
    for tool in &tools {
        let tool = tool.as_str().context("its tools are not names")?;
        patterns.push(build_pattern(tool, &server, server_names));
    }
    rule.insert("tools".to_owned(), patterns.into());
    if let Some(name) = remove_first_key(&mut rule, &["policy", "policyKey", "key"]) {
        rule.insert("policy".to_owned(), name);
    }
    rule.entry("mode").or_insert("required".into());
    let rule = Value::from(rule);
    json::deserialize::<RuleConfig>(&rule).map_err(anyhow::Error::msg)?;
    Ok(rule)
}

fn remove_first_key(object: &mut Map<String, Value>, keys: &[&str]) -> Option<Value> {
    keys.iter().find_map(|key| object.remove(*key))
}

/// Returns `server:tool`. A server's name at the start of `tool` overrides `default_server`.
fn build_pattern(tool: &str, default_server: &str, server_names: &[String]) -> String {
    for server in server_names {
        if let Some(rest) = tool.strip_prefix(server.as_str())
            && let Some(name) =
                SERVER_SEPARATORS.iter().find_map(|separator| rest.strip_prefix(separator))
        {
            return format!("{server}:{name}");
        }
    }
    format!("{default_server}:{tool}")
}
