//! Arguments that the gateway fills in from the principal, and that no caller may supply.

mod completion;
mod openapi;
mod resources;

use serde_json::value::RawValue;
use wildmatch::WildMatch;

pub(super) use completion::bind_completion_arguments;
pub(super) use openapi::bind_openapi_arguments;
pub(crate) use resources::ResourceFilter;

use super::input::default_to_empty;
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::config::Binding;
use crate::error::{CallError, DenialReason};
use crate::json::{self, Object, Token, Tokens};

/// Sets the top-level bound arguments. Returns `None` if `arguments` is unchanged.
pub(super) fn bind_tool_arguments(
    caller: &Caller,
    tool: &Tool,
    arguments: &RawValue,
) -> Result<Option<Box<RawValue>>, CallError> {
    let bindings = tool.bindings();
    if bindings.is_empty() {
        return Ok(None);
    }
    let text = arguments.get();
    let mut arguments = Object::parse(text).map_err(|_| CallError::invalid(Vec::new()))?;
    if let Some(name) = bindings
        .keys()
        .find(|name| arguments.iter().any(|(key, _)| json::eq_ignore_case(key, name)))
    {
        return Err(CallError::denied(
            DenialReason::BoundArgument,
            format!("the gateway sets `{name}` from your identity"),
            "Leave it out and call again.",
        ));
    }
    if tool.get_route().is_none() {
        check_nested_members(caller, tool, text)?;
    }
    let bound_arguments = tool.get_bound_arguments()?;
    for (name, binding) in bound_arguments {
        arguments.set(name, json::to_raw(require_bound_value(caller, name, *binding)?));
    }
    Ok((!bound_arguments.is_empty()).then(|| json::to_raw(&arguments)))
}

/// Applies [`bind_tool_arguments`] to `params.arguments`.
pub(super) fn bind_prompt_arguments(
    caller: &Caller,
    prompt: &Tool,
    params: &RawValue,
) -> Result<Option<Box<RawValue>>, CallError> {
    let mut params = Object::parse_or_empty(params.get());
    let arguments = default_to_empty(params.get("arguments"));
    let Some(bound_arguments) = bind_tool_arguments(caller, prompt, arguments)? else {
        return Ok(None);
    };
    params.set("arguments", bound_arguments);
    Ok(Some(json::to_raw(&params)))
}

/// Checks `resources/read` if `params` has a `uri`, and `resources/list` otherwise.
pub(super) fn check_resources(
    caller: &Caller,
    entry: &Tool,
    params: &RawValue,
) -> Result<(), CallError> {
    let Some(filter) = ResourceFilter::new(caller, entry) else { return Ok(()) };
    match Object::parse_or_empty(params.get()).get_str("uri") {
        Some(uri) => filter.check_read(&uri),
        None => filter.check_list(),
    }
}

/// A nested member with a bound name must equal the caller's value.
fn check_nested_members(caller: &Caller, tool: &Tool, arguments: &str) -> Result<(), CallError> {
    let mut tokens = Tokens::new(arguments);
    let mut previous_text = "";
    while let Some((token, text)) = tokens.next() {
        let key = std::mem::replace(&mut previous_text, text);
        if token != Token::Colon {
            continue;
        }
        let key = json::unquote(key);
        let Some(binding) = tool.find_binding(&key) else { continue };
        let is_caller_value = tokens.next().is_some_and(|(token, value)| {
            token == Token::String && caller.get_bound_value(binding) == Some(&json::unquote(value))
        });
        if !is_caller_value {
            return Err(CallError::denied(
                DenialReason::BoundArgument,
                format!("a nested `{key}` can only be the value from your identity"),
                "Give your own value there, and call again.",
            ));
        }
    }
    Ok(())
}

fn require_bound_value<'a>(
    caller: &'a Caller,
    name: &str,
    binding: Binding,
) -> Result<&'a str, CallError> {
    caller.get_bound_value(binding).ok_or_else(|| {
        build_denial(format!("`{name}` must be a person's id, and your credential names nobody"))
    })
}

fn matches_any(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(text))
}

fn build_denial(message: impl Into<String>) -> CallError {
    CallError::denied(DenialReason::BoundArgument, message, "Do not retry.")
}
