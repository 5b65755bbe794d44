//! Builds a tool's input schema. Its arguments are the operation's parameters, and either the
//! fields of the request body or the whole body.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::document::{Document, get_text, is_flag_set, list_members};
use super::names::{make_unique_name, to_identifier};
use super::schema::{COMPOSITIONS, SchemaConverter};
use super::{
    Body, FORM_CONTENT_TYPE, MAX_DESCRIPTION_BYTES, Parameter, ParameterLocation, Style,
    UnsupportedOperation,
};
use crate::text::truncate;

const MAX_ALL_OF_DEPTH: usize = 8;
const MAX_VISITED_SCHEMAS: usize = 500;
/// Only the gateway or the operator sets these, never a model.
const RESERVED_HEADERS: [&str; 12] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "idempotency-key",
    "transfer-encoding",
    "x-forwarded-host",
    "x-http-method-override",
];
static ANY_SCHEMA: Value = Value::Bool(true);

pub(super) struct ArgumentsBuilder<'d> {
    document: &'d Document,
    converter: SchemaConverter<'d>,
    properties: Map<String, Value>,
    required: BTreeSet<String>,
}

/// The fields of an object schema, merged across `allOf`.
#[derive(Default)]
struct ObjectFields<'d> {
    schemas: BTreeMap<&'d str, Vec<&'d Value>>,
    required: BTreeSet<&'d str>,
}

impl<'d> ArgumentsBuilder<'d> {
    pub(super) fn new(document: &'d Document) -> Self {
        Self {
            document,
            converter: SchemaConverter::new(document),
            properties: Map::new(),
            required: BTreeSet::new(),
        }
    }

    /// Returns `None` for a parameter that a model may not set, such as a cookie.
    pub(super) fn add_parameter(
        &mut self,
        definition: &'d Value,
    ) -> Result<Option<Parameter>, UnsupportedOperation> {
        let name = get_text(definition, "name").ok_or(UnsupportedOperation::UnnamedParameter)?;
        if matches!(get_text(definition, "style"), Some("matrix" | "label")) {
            return Err(UnsupportedOperation::ParameterStyle);
        }
        let location = match get_text(definition, "in") {
            Some("path") => ParameterLocation::Path,
            Some("query") => ParameterLocation::Query,
            Some("header") if !RESERVED_HEADERS.contains(&name.to_lowercase().as_str()) => {
                ParameterLocation::Header
            }
            _ => return Ok(None),
        };
        let content = list_members(definition.get("content")).next().map(|(_, content)| content);
        let schema = content.unwrap_or(definition).get("schema").unwrap_or(&ANY_SCHEMA);
        // Some model APIs accept only these characters in a property's name.
        let is_portable =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        let portable_name = if is_portable { name.to_owned() } else { to_identifier(name) };
        let is_required =
            location == ParameterLocation::Path || is_flag_set(definition, "required");
        let argument = self.add_argument(&portable_name, &[schema], definition, is_required);
        let style = match content {
            Some(_) => Style::Json,
            None => parse_style(definition, location == ParameterLocation::Query),
        };
        Ok(Some(Parameter {
            name: name.to_owned(),
            argument: (argument != name).then_some(argument),
            r#in: location,
            style,
        }))
    }

    /// Returns `None` if `definition` declares no content.
    pub(super) fn add_body(
        &mut self,
        definition: &'d Value,
    ) -> Result<Option<Body>, UnsupportedOperation> {
        let definition = self
            .document
            .resolve_references(definition)
            .ok_or(UnsupportedOperation::ExternalBody)?;
        let Some((media_type, content)) = select_content(definition)? else { return Ok(None) };
        let required = is_flag_set(definition, "required");
        let schema = content.get("schema").unwrap_or(&ANY_SCHEMA);
        let mut field_names = BTreeSet::new();
        let argument = if let Some(fields) = self.get_flattenable_fields(schema) {
            self.add_body_fields(&fields, schema);
            None
        } else {
            self.collect_field_names(schema, &mut field_names, &mut BTreeSet::new());
            Some(self.add_argument("body", &[schema], definition, required))
        };
        let encodings = list_members(content.get("encoding"));
        let styles = encodings.map(|(name, encoding)| (name.clone(), parse_field_style(encoding)));
        let content_type = if media_type.contains('*') { "application/json" } else { media_type };
        Ok(Some(Body {
            content_type: content_type.to_owned(),
            fields: field_names.into_iter().cloned().collect(),
            argument,
            required,
            styles: styles.collect(),
        }))
    }

    pub(super) fn into_schema(self) -> Map<String, Value> {
        let mut schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), self.properties.into()),
            ("additionalProperties".into(), false.into()),
        ]);
        if !self.required.is_empty() {
            schema.insert("required".into(), json!(self.required));
        }
        let defs = self.converter.into_defs();
        if !defs.is_empty() {
            schema.insert("$defs".into(), defs.into());
        }
        schema
    }

    /// Returns the fields of a body if each of them can be a top-level argument.
    fn get_flattenable_fields(&self, schema: &'d Value) -> Option<ObjectFields<'d>> {
        let mut fields = ObjectFields::default();
        if !self.try_collect_fields(schema, &mut fields, 0) {
            return None;
        }
        let is_closed = schema.get("additionalProperties") == Some(&Value::Bool(false));
        let is_free_form = fields.schemas.is_empty() && !is_closed;
        let has_collision = fields.schemas.keys().any(|name| self.properties.contains_key(*name));
        (!is_free_form && !has_collision).then_some(fields)
    }

    /// Returns whether `schema` describes a fixed set of fields.
    fn try_collect_fields(
        &self,
        schema: &'d Value,
        fields: &mut ObjectFields<'d>,
        depth: usize,
    ) -> bool {
        let Some(schema) = self.document.resolve_references(schema) else { return false };
        let is_open = schema.get("additionalProperties").is_some_and(|value| *value != false);
        let has_variants =
            ["anyOf", "oneOf", "discriminator"].iter().any(|keyword| schema.get(keyword).is_some());
        if depth >= MAX_ALL_OF_DEPTH || is_open || has_variants {
            return false;
        }
        let list_items =
            |keyword| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
        for (name, field) in list_members(schema.get("properties")) {
            fields.schemas.entry(name).or_default().push(field);
        }
        fields.required.extend(list_items("required").filter_map(Value::as_str));
        list_items("allOf").all(|subschema| self.try_collect_fields(subschema, fields, depth + 1))
    }

    fn add_body_fields(&mut self, fields: &ObjectFields<'d>, body_schema: &'d Value) {
        for (name, schemas) in &fields.schemas {
            if !schemas.iter().any(|schema| self.converter.is_read_only(schema)) {
                let definition = schemas.last().unwrap_or(&body_schema);
                self.add_argument(name, schemas, definition, fields.required.contains(name));
            }
        }
    }

    /// Collects the property names of `schema`, of its subschemas and of its array items.
    fn collect_field_names(
        &self,
        schema: &'d Value,
        names: &mut BTreeSet<&'d String>,
        visited: &mut BTreeSet<*const Value>,
    ) {
        let Some(schema) = self.document.resolve_references(schema) else { return };
        if visited.len() >= MAX_VISITED_SCHEMAS || !visited.insert(schema) {
            return;
        }
        names.extend(list_members(schema.get("properties")).map(|(name, _)| name));
        let subschemas = COMPOSITIONS.iter().filter_map(|keyword| schema.get(keyword)?.as_array());
        for subschema in subschemas.flatten().chain(schema.get("items")) {
            self.collect_field_names(subschema, names, visited);
        }
    }

    /// Returns the argument's name, which is `name` unless that is taken. The argument's
    /// description comes from `definition`.
    fn add_argument(
        &mut self,
        name: &str,
        schemas: &[&'d Value],
        definition: &Value,
        is_required: bool,
    ) -> String {
        let mut converted = self.converter.convert_argument(schemas);
        if converted == true {
            converted = json!({});
        }
        if let Some(keywords) = converted.as_object_mut()
            && let Some(description) = get_text(definition, "description")
        {
            let description = truncate(description, MAX_DESCRIPTION_BYTES);
            keywords.insert("description".to_owned(), description.into());
        }
        let name = make_unique_name(name, |name| self.properties.contains_key(name));
        if is_required {
            self.required.insert(name.clone());
        }
        self.properties.insert(name.clone(), converted);
        name
    }
}

/// Returns the preferred media type of a request body, with its definition.
fn select_content(body: &Value) -> Result<Option<(&String, &Value)>, UnsupportedOperation> {
    let find_content = |is_match: fn(&str) -> bool| {
        list_members(body.get("content"))
            .find(|(media_type, _)| media_type.split(';').next().is_some_and(is_match))
    };
    let content = find_content(|media_type| media_type == "application/json")
        .or_else(|| find_content(|media_type| media_type.ends_with("json") || media_type == "*/*"))
        .or_else(|| find_content(|media_type| media_type == FORM_CONTENT_TYPE));
    if content.is_none() && list_members(body.get("content")).next().is_some() {
        return Err(UnsupportedOperation::BodyMediaType);
    }
    Ok(content)
}

fn parse_style(definition: &Value, explodes_by_default: bool) -> Style {
    let explode = definition.get("explode").and_then(Value::as_bool);
    match (get_text(definition, "style"), explode) {
        (Some("deepObject"), _) => Style::Brackets,
        (Some("spaceDelimited"), None | Some(false)) => Style::Spaces,
        (Some("pipeDelimited"), None | Some(false)) => Style::Pipes,
        _ if explode.unwrap_or(explodes_by_default) => Style::Exploded,
        _ => Style::Commas,
    }
}

/// A form field's `contentType` applies only if it has neither `style` nor `explode`.
fn parse_field_style(encoding: &Value) -> Style {
    let has_style = ["style", "explode"].iter().any(|key| encoding.get(key).is_some());
    match get_text(encoding, "contentType") {
        Some(media_type) if media_type.ends_with("json") && !has_style => Style::Json,
        _ => parse_style(encoding, true),
    }
}
