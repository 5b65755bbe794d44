//! Converts OpenAPI schemas to closed JSON Schema 2020-12. References become `$defs`, so a
//! recursive schema stays finite.

use serde_json::{Map, Value, json};

use super::document::{Document, is_flag_set};
use super::names::{make_unique_name, to_identifier};

pub(super) const COMPOSITIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Beyond this, a tool's remaining references accept any value. In some documents every schema
/// references every other.
const MAX_DEFS_BYTES: usize = 32 << 10;
const COPIED_KEYWORDS: &str = "type enum const default description format pattern required minimum maximum multipleOf \
    exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems minProperties maxProperties \
    dependentRequired deprecated contentEncoding contentMediaType";

/// Converts the schemas of one tool.
pub(super) struct SchemaConverter<'d> {
    document: &'d Document,
    /// The entries of `$defs`, in the order in which they were first referenced.
    definitions: Vec<Definition<'d>>,
}

#[derive(Clone)]
struct Definition<'d> {
    reference: &'d str,
    is_partial: bool,
    name: String,
}

impl<'d> SchemaConverter<'d> {
    pub(super) fn new(document: &'d Document) -> Self {
        Self { document, definitions: Vec::new() }
    }

    /// Returns the schema of an argument that must satisfy all of `schemas`.
    pub(super) fn convert_argument(&mut self, schemas: &[&'d Value]) -> Value {
        let &[schema] = schemas else {
            let subschemas: Value =
                schemas.iter().map(|schema| self.convert_schema(schema, true)).collect();
            return json!({ "allOf": subschemas });
        };
        // Constraints next to a `$ref` also apply, so the reference cannot be replaced by its target.
        if schema.as_object().is_some_and(|keywords| keywords.keys().any(|key| is_constraint(key)))
        {
            return self.convert_closed(schema);
        }
        match self.document.resolve_references(schema) {
            Some(target) => self.convert_closed(target),
            None => json!({}),
        }
    }

    /// Converts breadth first, so that `MAX_DEFS_BYTES` affects the most deeply nested references.
    pub(super) fn into_defs(mut self) -> Map<String, Value> {
        let mut defs = Map::new();
        let mut total_bytes = 0;
        let mut index = 0;
        // A conversion may append more definitions.
        while let Some(definition) = self.definitions.get(index).cloned() {
            let converted = match self.document.get_target(definition.reference) {
                Some(target) if total_bytes < MAX_DEFS_BYTES => {
                    self.convert_schema(target, definition.is_partial)
                }
                _ => json!({}),
            };
            total_bytes += converted.to_string().len();
            defs.insert(definition.name, converted);
            index += 1;
        }
        defs
    }

    /// A read-only property appears only in responses.
    pub(super) fn is_read_only(&self, property: &Value) -> bool {
        let target = self.document.resolve_references(property);
        is_flag_set(property, "readOnly")
            || target.is_some_and(|target| is_flag_set(target, "readOnly"))
    }

    fn convert_closed(&mut self, schema: &'d Value) -> Value {
        self.convert_schema(schema, false)
    }

    /// `is_partial` means that other schemas add properties to the same object, so it stays open.
    fn convert_schema(&mut self, schema: &'d Value, is_partial: bool) -> Value {
        let Value::Object(keywords) = schema else {
            return schema.as_bool().map_or_else(|| json!({}), Value::Bool);
        };
        let has_keyword = |keyword| keywords.contains_key(keyword);
        let mut output = Map::new();
        for (keyword, value) in keywords {
            let converted = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => self
                    .convert_reference(reference, is_partial || has_keyword("properties"))
                    .into(),
                ("properties" | "patternProperties", Value::Object(properties)) => {
                    self.convert_properties(properties)
                }
                ("items" | "additionalProperties" | "propertyNames", _) => {
                    self.convert_closed(value)
                }
                ("prefixItems", Value::Array(items)) => {
                    items.iter().map(|item| self.convert_closed(item)).collect()
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(members)) => {
                    let are_partial = is_partial
                        || has_keyword("properties")
                        || (has_keyword("allOf") && (members.len() > 1 || keyword != "allOf"));
                    members.iter().map(|member| self.convert_schema(member, are_partial)).collect()
                }
                ("required", Value::Array(names)) => self.remove_read_only_names(names, schema),
                ("required", _) => continue,
                ("not" | "if" | "then" | "else" | "contains", _) if is_standard_schema(value) => {
                    value.clone()
                }
                _ if is_copied_keyword(keyword) => value.clone(),
                _ => continue,
            };
            // Documents often have a `oneOf` whose branches only a discriminator distinguishes.
            let keyword =
                if keyword == "oneOf" && !has_keyword("anyOf") { "anyOf" } else { keyword };
            output.insert(keyword.to_owned(), converted);
        }
        let properties = keywords.get("properties").and_then(Value::as_object);
        let has_properties = properties.is_some_and(|properties| !properties.is_empty());
        if has_properties && !is_partial && !is_composed(keywords) && !has_keyword("discriminator")
        {
            output.entry("additionalProperties").or_insert(Value::Bool(false));
        }
        convert_exclusive_bounds(&mut output);
        // Some model APIs reject an array schema without `items`.
        if output.get("type").is_some_and(|schema_type| schema_type == "array") {
            output.entry("items").or_insert_with(|| json!({}));
        }
        if is_flag_set(schema, "nullable") { make_nullable(output) } else { output.into() }
    }

    fn convert_properties(&mut self, properties: &'d Map<String, Value>) -> Value {
        let mut output = Map::new();
        for (name, property) in properties {
            // Documents often send read-only properties in their own examples, so they are accepted.
            let converted = if self.is_read_only(property) {
                json!({ "readOnly": true })
            } else {
                self.convert_closed(property)
            };
            output.insert(name.clone(), converted);
        }
        output.into()
    }

    /// Returns a reference into `$defs`, and adds its entry if it is new.
    fn convert_reference(&mut self, reference: &'d str, is_partial: bool) -> String {
        let existing = self.definitions.iter().find(|definition| {
            definition.reference == reference && definition.is_partial == is_partial
        });
        let name = if let Some(definition) = existing {
            definition.name.clone()
        } else {
            let stem = to_identifier(reference.rsplit('/').next().unwrap_or(reference));
            let name = make_unique_name(&stem, |name| {
                self.definitions.iter().any(|definition| definition.name == name)
            });
            self.definitions.push(Definition { reference, is_partial, name: name.clone() });
            name
        };
        format!("#/$defs/{name}")
    }

    fn remove_read_only_names(&self, names: &[Value], schema: &Value) -> Value {
        let is_read_only = |name: &Value| {
            let property = name.as_str().and_then(|name| schema.get("properties")?.get(name));
            property.is_some_and(|property| self.is_read_only(property))
        };
        names.iter().filter(|name| !is_read_only(name)).cloned().collect()
    }
}

fn is_copied_keyword(keyword: &str) -> bool {
    COPIED_KEYWORDS.split_whitespace().any(|copied| copied == keyword)
}

fn is_constraint(keyword: &str) -> bool {
    is_copied_keyword(keyword) && !matches!(keyword, "description" | "default" | "deprecated")
}

fn is_composed(keywords: &Map<String, Value>) -> bool {
    COMPOSITIONS.into_iter().chain(["$ref"]).any(|keyword| keywords.contains_key(keyword))
}

/// Whether `schema` is valid without conversion. Conversion relaxes a schema, which under `not`
/// would reject more values.
fn is_standard_schema(schema: &Value) -> bool {
    let text = schema.to_string();
    [r#""$ref""#, r#""nullable""#].iter().all(|keyword| !text.contains(keyword))
        && jsonschema::draft202012::meta::is_valid(schema)
}

/// In OpenAPI 3.0, `exclusiveMinimum` and `exclusiveMaximum` are boolean flags on another bound.
fn convert_exclusive_bounds(schema: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(flag).is_some_and(Value::is_boolean)
            && schema.remove(flag) == Some(Value::Bool(true))
            && let Some(limit) = schema.remove(bound)
        {
            schema.insert(flag.to_owned(), limit);
        }
    }
}

/// Converts OpenAPI 3.0's `nullable: true`.
fn make_nullable(mut schema: Map<String, Value>) -> Value {
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    let is_composed = is_composed(&schema);
    match schema.get_mut("type") {
        Some(schema_type @ Value::String(_)) if !is_composed => {
            *schema_type = json!([schema_type.take(), "null"]);
            schema.into()
        }
        _ => json!({ "anyOf": [schema, { "type": "null" }] }),
    }
}
