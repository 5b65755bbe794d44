//! Pins an upstream definition, and transforms it into the listed definition.
//!
//! `create_pin` and `read_pinned` verify that a definition is a JSON object, which the other
//! functions assume.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::schema_minify::minify_schema;
use crate::config::{Lockfile, LockfileError, Pin, Section};
use crate::crypto::Sha256Digest;
use crate::json::{self, Object};
use crate::protocol::meta;

/// Returns `None` if `definition`, which is compact JSON, is not an object with a name.
pub(crate) fn create_pin(section: Section, definition: &str) -> Option<Pin<'static>> {
    let item = Object::parse(definition).ok()?;
    let name = item
        .get_str(if section == Section::Templates { "uriTemplate" } else { "name" })
        .filter(|name| !name.is_empty())?;
    let count_bytes = |is_lean| {
        if section != Section::Tools {
            return 0;
        }
        let options = ListingOptions { is_lean, ..ListingOptions::default() };
        count_model_bytes(&build_listed(section, definition, options))
    };
    let full_bytes = count_bytes(false);
    let lean_bytes = count_bytes(true);
    Some(Pin {
        name: name.into_owned().into(),
        read_only: is_read_only(section, &item),
        bytes: full_bytes,
        lean_bytes: (lean_bytes != full_bytes).then_some(lean_bytes),
        sha256: Sha256Digest::hash_bytes(definition),
    })
}

/// Fails if the lockfile's definition is missing or does not match `expected`.
pub(super) fn read_pinned(
    lockfile: &Lockfile,
    server: &str,
    section: Section,
    expected: &Pin<'_>,
) -> Result<String, LockfileError> {
    let text = lockfile.read_verified_definition(
        server,
        &section.format_key(&expected.name),
        expected.sha256,
    )?;
    // `read_only` is outside the digest, so it is compared with the definition separately.
    let matches_pin = |text: &String| {
        Object::parse(text).is_ok_and(|item| is_read_only(section, &item) == expected.read_only)
    };
    text.filter(matches_pin).ok_or_else(|| LockfileError::DefinitionMismatch {
        server: server.to_owned(),
        tool: expected.name.to_string(),
    })
}

fn is_read_only(section: Section, item: &Object<'_>) -> bool {
    section != Section::Tools
        || matches!(item.get_object("annotations").get_as("readOnlyHint"), Ok(Some(true)))
}

/// The changes that the config makes to a definition.
#[derive(Clone, Copy, Default)]
pub(super) struct ListingOptions<'a> {
    pub(super) name: &'a str,
    pub(super) description: Option<&'a str>,
    pub(super) read_only: Option<bool>,
    pub(super) is_lean: bool,
    /// The arguments that `bind` sets.
    pub(super) hidden_arguments: &'a [&'a str],
}

/// Preserves every field that `options` does not change, including unknown fields.
pub(super) fn build_listed(
    section: Section,
    definition: &str,
    options: ListingOptions<'_>,
) -> Box<RawValue> {
    let mut item = Object::parse_or_empty(definition);
    if section == Section::Tools {
        item.set("inputSchema", build_listed_schema(item.get_object("inputSchema"), options));
    }
    if section == Section::Prompts && !options.hidden_arguments.is_empty() {
        let mut arguments = item.get_array("arguments");
        arguments.retain(|argument| {
            read_argument_name(argument)
                .is_none_or(|name| !options.hidden_arguments.contains(&name.as_str()))
        });
        item.set("arguments", json::to_raw(&arguments));
    }
    if let Some(description) = options.description {
        item.set("description", json::to_raw(description));
    }
    if let Some(read_only) = options.read_only {
        let mut annotations = item.get_object("annotations");
        annotations.set("readOnlyHint", json::to_raw(&read_only));
        item.set("annotations", json::to_raw(&annotations));
    }
    let mut metadata = item.get_object("_meta");
    if metadata.take(meta::GOVERNED).is_some() {
        if metadata.is_empty() {
            item.take("_meta");
        } else {
            let remaining = json::to_raw(&metadata);
            item.set("_meta", remaining);
        }
    }
    if section != Section::Templates {
        item.set("name", json::to_raw(options.name));
    }
    json::to_raw(&item)
}

fn build_listed_schema(
    mut schema: Object<'_>,
    ListingOptions { is_lean, hidden_arguments, .. }: ListingOptions<'_>,
) -> Box<RawValue> {
    // Strict clients reject a whole list over one schema without a type.
    if schema.get("type").is_none() {
        schema.set("type", json::to_raw("object"));
    }
    let schema = if is_lean {
        minify_schema(&json::to_raw(&schema), hidden_arguments)
    } else {
        json::to_raw(&schema)
    };
    if hidden_arguments.is_empty() {
        return schema;
    }
    let mut schema = Object::parse_or_empty(schema.get());
    schema.replace_values(|keyword, value| match keyword {
        "properties" => {
            let mut properties = Object::parse(value.get()).ok()?;
            properties.retain(|name| !hidden_arguments.contains(&name));
            Some(json::to_raw(&properties))
        }
        "required" => {
            let mut names: Vec<String> = serde_json::from_str(value.get()).ok()?;
            names.retain(|name| !hidden_arguments.contains(&name.as_str()));
            Some(json::to_raw(&names))
        }
        _ => None,
    });
    json::to_raw(&schema)
}

/// Returns `definition` with `text` appended to its description.
pub(super) fn append_description(definition: &RawValue, text: &str) -> Option<Box<RawValue>> {
    let mut tool = Object::parse(definition.get()).ok()?;
    let description = format!("{}{text}", tool.get_str("description").unwrap_or_default());
    tool.set("description", json::to_raw(description.trim_start()));
    Some(json::to_raw(&tool))
}

/// Returns the argument names of a prompt, or of a tool in any branch of its schema.
pub(super) fn list_arguments(section: Section, definition: &str) -> BTreeSet<String> {
    let item = Object::parse_or_empty(definition);
    if section == Section::Prompts {
        return item.get_array("arguments").into_iter().filter_map(read_argument_name).collect();
    }
    let schema = build_listed_schema(
        item.get_object("inputSchema"),
        ListingOptions { is_lean: true, ..ListingOptions::default() },
    );
    let schema = Object::parse_or_empty(schema.get());
    let required = schema.get_array("required").into_iter().map(|name| json::unquote(name.get()));
    let properties = schema.get_object("properties");
    properties.iter().map(|(name, _)| name.to_owned()).chain(required.map(String::from)).collect()
}

fn read_argument_name(argument: &RawValue) -> Option<String> {
    Object::parse(argument.get()).ok()?.get_as("name").ok()?
}

/// Removes an `outputSchema` whose type is not `object`, which revisions before 2026-07-28 forbid.
/// Returns `None` if `definition` needs no change.
pub(super) fn adapt_for_legacy_client(definition: &RawValue) -> Option<Box<RawValue>> {
    let mut tool = Object::parse(definition.get()).ok()?;
    if tool.get_object("outputSchema").get_str("type").as_deref() == Some("object") {
        return None;
    }
    tool.take("outputSchema")?;
    Some(json::to_raw(&tool))
}

/// Returns the size of the part of `definition` that a model reads.
pub(super) fn count_model_bytes(definition: &RawValue) -> usize {
    let mut tool = Object::parse_or_empty(definition.get());
    tool.retain(|key| matches!(key, "name" | "description" | "inputSchema"));
    tool.estimate_size() + 1
}
