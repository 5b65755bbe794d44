//! `bind` for completions. Completion values expose a server's data, so a request is forwarded only if
//! the gateway can set the caller's value in its `context`, or the config exempts it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::resources::{ResourceFilter, decode_without_traversal, is_exempt_template};
use super::{build_denial, matches_any, require_bound_value};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::error::CallError;
use crate::json;
use crate::policy::parse_arguments;
use crate::protocol::Revision;

/// Unknown members are dropped, so that a differently cased key cannot override a checked one.
#[derive(Deserialize, Serialize)]
struct Params {
    r#ref: Reference,
    argument: Argument,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Context>,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize, Serialize)]
struct Argument {
    name: String,
    #[serde(default)]
    value: String,
}

#[derive(Default, Deserialize, Serialize)]
struct Context {
    #[serde(default)]
    arguments: BTreeMap<String, String>,
}

/// Returns `None` if `params` is unchanged.
pub(in crate::policy) fn bind_completion_arguments(
    caller: &Caller,
    entry: &Tool,
    params: &RawValue,
) -> Result<Option<Box<RawValue>>, CallError> {
    let Some(filter) = ResourceFilter::new(caller, entry) else { return Ok(None) };
    let mut params: Params = parse_arguments(params)?;
    check_bound_names(caller, entry, &params)?;

    let variables: Vec<&str> = match &params.r#ref {
        Reference::Prompt { .. } => {
            entry.get_bound_arguments()?.iter().map(|(name, _)| name.as_str()).collect()
        }
        Reference::Resource { uri } => filter.list_variables(uri).collect(),
    };
    let is_exempt = match &params.r#ref {
        Reference::Prompt { name } => entry
            .get_server_config()
            .is_some_and(|config| matches_any(&config.unbound_prompts, name)),
        Reference::Resource { uri } => is_exempt_template(entry, uri),
    };
    let mut is_bound = false;
    for variable in variables {
        if let Some(binding) = entry.find_binding(variable) {
            let value = require_bound_value(caller, variable, binding)?;
            params.context.get_or_insert_default().arguments.insert(variable.into(), value.into());
            is_bound = true;
        }
    }
    let revision =
        caller.access.catalog.get_pinned_server(entry.server()).and_then(|pinned| pinned.protocol);
    if !is_exempt && !is_bound {
        return Err(build_denial(
            "the server has `bind`, and `ref` neither takes a bound variable nor is in \
             `unboundResources` or `unboundPrompts`",
        ));
    }
    if !is_exempt && revision < Some(Revision::V2025_06_18) {
        return Err(build_denial(
            "the server has `bind`, and its MCP revision has no `context` to carry the bound value",
        ));
    }
    if matches!(params.r#ref, Reference::Resource { .. }) {
        check_paths(&params)?;
    }
    Ok(Some(json::to_raw(&params)))
}

/// A caller may repeat its own value in `context`, since a client fills in a whole template.
fn check_bound_names(caller: &Caller, entry: &Tool, params: &Params) -> Result<(), CallError> {
    let mut context_arguments = params.context.iter().flat_map(|context| &context.arguments);
    let mismatch = context_arguments.find(|(name, value)| {
        entry
            .find_binding(name)
            .is_some_and(|binding| caller.get_bound_value(binding) != Some(value))
    });
    let name = mismatch.map_or(&params.argument.name, |(name, _)| name);
    match entry.find_binding(name) {
        Some(_) => Err(build_denial(format!("the gateway sets `{name}` from your identity"))),
        None => Ok(()),
    }
}

/// A template variable may be a path, which must not escape the bound prefix.
fn check_paths(params: &Params) -> Result<(), CallError> {
    let is_contained = |value: &String| {
        decode_without_traversal(value)
            .is_some_and(|decodings| !decodings.iter().any(|text| text.starts_with('/')))
    };
    let context_values = params.context.iter().flat_map(|context| context.arguments.values());
    context_values.chain([&params.argument.value]).all(is_contained).ok_or_else(|| {
        build_denial(
            "the server has `bind`, so a variable cannot be an absolute path or contain `..`",
        )
    })
}
