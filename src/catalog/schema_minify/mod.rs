//! Minifies a listed schema: removes redundant keywords, and flattens a root that model APIs reject.
//! The result accepts every value that the original does. Calls are validated against the original.

mod flatten;
mod references;

use serde_json::value::RawValue;

use self::flatten::flatten_root;
use self::references::{
    find_references, parse_definition_reference, remove_unreferenced_definitions,
};
use crate::json::{self, Object};

/// Substrings of the keywords whose meaning depends on `$schema`.
const DIALECT_SENSITIVE: [&str; 10] = [
    "\"$ref\"",
    "\"items\":[",
    "\"dependen",
    "\"unevaluated",
    "\"prefixItems\"",
    "Contains\"",
    "\"$id\"",
    "\"$anchor\"",
    "\"$recursive",
    "\"$dynamic",
];

/// `hidden_arguments` are omitted from the generated description.
pub(super) fn minify_schema(schema: &RawValue, hidden_arguments: &[&str]) -> Box<RawValue> {
    let Ok(mut root) = Object::parse(schema.get()) else { return schema.to_owned() };
    let dialect = root.get_str("$schema").unwrap_or_default();
    if dialect.contains("2020-12")
        || (dialect.contains("draft-07")
            && !DIALECT_SENSITIVE.iter().any(|keyword| schema.get().contains(keyword)))
    {
        root.take("$schema");
    }
    let has_only_plain_references = !["\"$id\"", "\"$anchor\"", "\"$recursive", "\"$dynamic"]
        .iter()
        .any(|keyword| schema.get().contains(keyword))
        && find_references(schema)
            .all(|reference| parse_definition_reference(&reference).is_some());
    let mut root = flatten_root(root, has_only_plain_references, hidden_arguments);
    if has_only_plain_references {
        remove_unreferenced_definitions(&mut root);
    }
    let root = json::to_raw(&root);
    strip_annotations(&root, "").unwrap_or(root)
}

/// Removes each `$comment`, and each `title` that repeats the `name` of its property or definition.
/// Returns `None` if there is nothing to remove.
fn strip_annotations(schema: &RawValue, name: &str) -> Option<Box<RawValue>> {
    if !schema.get().contains("\"title\"") && !schema.get().contains("\"$comment\"") {
        return None;
    }
    if let Ok(schemas) = serde_json::from_str::<Vec<&RawValue>>(schema.get()) {
        let strip =
            |schema: &RawValue| strip_annotations(schema, "").unwrap_or_else(|| schema.to_owned());
        return Some(json::to_raw(&schemas.into_iter().map(strip).collect::<Vec<_>>()));
    }
    let mut keywords = Object::parse(schema.get()).ok()?;
    let normalize_name = |text: &str| {
        text.chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect::<String>()
    };
    let is_title_redundant = keywords
        .get_str("title")
        .is_some_and(|title| normalize_name(&title) == normalize_name(name));
    keywords.retain(|keyword| keyword != "$comment" && !(is_title_redundant && keyword == "title"));
    keywords.replace_values(|keyword, value| match keyword {
        "items" | "prefixItems" | "additionalProperties" | "allOf" | "anyOf" | "oneOf" => {
            strip_annotations(value, "")
        }
        "properties" | "$defs" | "definitions" => {
            let mut members = Object::parse(value.get()).ok()?;
            members.replace_values(|name, member| strip_annotations(member, name));
            Some(json::to_raw(&members))
        }
        _ => None,
    });
    Some(json::to_raw(&keywords))
}
