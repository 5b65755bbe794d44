//! `/v1/openapi.json`, built from the routes' types.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::input::{InputSpec, SchemaFn};
use super::{Route, ToolBody};
use crate::catalog::BuiltinSpec;
use crate::protocol::GATEWAY;

const ERRORS: [(&str, &str); 11] = [
    ("400", "The body is not valid JSON, or a payment is malformed"),
    ("401", "The key or token is missing, invalid or expired"),
    ("403", "A missing role, a suspension, a rule or a foreign origin"),
    ("404", "There is no such resource"),
    ("408", "The body is too slow"),
    ("409", "The resource is in another state, or the id or Idempotency-Key is in use"),
    ("413", "The body is too large"),
    ("422", "A field is unknown, missing or wrong"),
    ("429", "A limit is reached"),
    ("502", "A rail refused, or its outcome is unknown"),
    ("503", "The store, a rail or a setting is missing or down"),
];

pub(crate) fn build_openapi_document(routes: &[Route]) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .for_serialize()
        .into_generator();
    let mut paths = BTreeMap::<_, Map<_, _>>::new();
    for route in routes {
        let path = format!("/v1/{}", route.path.replace('*', "{id}"));
        let method = route.method.as_str().to_lowercase();
        paths
            .entry(path)
            .or_default()
            .insert(method, describe_operation(route, &mut generator).into());
    }
    let mut schemas = generator.take_definitions(true);
    schemas.insert("Error".to_owned(), describe_error_body());
    let error_content =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Error" } } });
    let error_responses = ERRORS
        .map(|(status, cause)| (status, json!({ "description": cause, "content": error_content })));
    json!({
        "openapi": "3.1.0",
        "info": { "title": GATEWAY.name, "version": GATEWAY.version },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } },
            "responses": BTreeMap::from(error_responses),
            "schemas": schemas,
        },
    })
}

fn describe_error_body() -> Value {
    json!({
        "type": "object",
        "required": ["ok", "error"],
        "properties": {
            "ok": { "const": false },
            "error": { "type": "string" },
            "code": { "type": "string" },
            "message": { "type": "string" },
        },
    })
}

fn describe_operation(route: &Route, generator: &mut SchemaGenerator) -> Map<String, Value> {
    let method = route.method.as_str().to_lowercase();
    let name = route.path.replace('*', "id").replace('/', "_");
    let mut operation = Map::from_iter([
        ("operationId".to_owned(), json!(format!("{method}_{name}"))),
        ("summary".to_owned(), json!(route.summary)),
        ("tags".to_owned(), json!([route.path.split('/').next()])),
        ("parameters".to_owned(), json!(describe_parameters(route))),
        ("responses".to_owned(), json!(describe_responses(route, generator))),
    ]);
    let body_schema = match route.input {
        InputSpec::None | InputSpec::Query(_) => None,
        InputSpec::Body(schema) => Some(generate_inline_schema(schema)),
        InputSpec::ToolBody(body) => describe_tool_body(body),
    };
    if let Some(schema) = body_schema {
        // A missing body counts as an empty object.
        let is_required = schema.get("required").is_some();
        let content = json!({ "application/json": { "schema": schema } });
        operation.insert(
            "requestBody".to_owned(),
            json!({ "required": is_required, "content": content }),
        );
    }
    operation
}

fn describe_parameters(route: &Route) -> Vec<Value> {
    let mut parameters = Vec::new();
    let mut add = |name: &str, location: &str, is_required: bool, schema: Value| {
        parameters.push(
            json!({ "name": name, "in": location, "required": is_required, "schema": schema }),
        );
    };
    if route.path.contains('*') {
        add("id", "path", true, json!({ "type": "string", "minLength": 1 }));
    }
    if let InputSpec::Query(schema) = route.input {
        let query = generate_inline_schema(schema);
        let required = query.get("required").and_then(Value::as_array);
        let properties = query.get("properties").and_then(Value::as_object);
        for (name, schema) in properties.into_iter().flatten() {
            let is_required = required.is_some_and(|names| names.iter().any(|other| other == name));
            add(name, "query", is_required, remove_null(schema.clone()));
        }
    }
    if let Some(format) = route.alternate_format {
        add("format", "query", false, json!({ "type": "string", "enum": ["json", format] }));
    }
    if route.method == Method::POST && route.is_idempotent {
        add("Idempotency-Key", "header", false, json!({ "type": "string" }));
    }
    parameters
}

fn describe_tool_body(body: ToolBody) -> Option<Value> {
    let get_schema =
        |tool: &BuiltinSpec| serde_json::from_str::<Value>(tool.build_input_schema()?.get()).ok();
    let get_property = |tool, name| get_schema(tool)?.get("properties")?.get(name).cloned();
    match body {
        ToolBody::Arguments(tool) => get_schema(tool),
        ToolBody::ArgumentsExcept(tool, excluded) => {
            let mut schema = get_schema(tool)?;
            schema.get_mut("properties")?.as_object_mut()?.remove(excluded);
            if let Some(Value::Array(required)) = schema.get_mut("required") {
                required.retain(|name| name != excluded);
            }
            Some(schema)
        }
        ToolBody::Argument(tool, name) => get_property(tool, name),
        ToolBody::Member(tool, name) => {
            let property = get_property(tool, name)?;
            Some(json!({ "type": "object", "required": [name], "properties": { name: property } }))
        }
    }
}

fn describe_responses(route: &Route, generator: &mut SchemaGenerator) -> BTreeMap<String, Value> {
    let mut content_by_status = BTreeMap::<_, Map<_, _>>::new();
    for response in (route.describe_output)(generator) {
        let media = response.schema.map_or_else(|| json!({}), |schema| json!({ "schema": schema }));
        let content = content_by_status.entry(response.status).or_default();
        content.insert(response.media_type.to_owned(), media);
    }
    let successes = content_by_status.into_iter().map(|(status, content)| {
        let description = match status {
            StatusCode::ACCEPTED => "A rule has the call wait for a person",
            StatusCode::PAYMENT_REQUIRED => "An x402 payment is due; the body is its challenge",
            _ => "Done",
        };
        (status.as_str().to_owned(), json!({ "description": description, "content": content }))
    });
    let errors = ERRORS.map(|(status, _)| {
        (status.to_owned(), json!({ "$ref": format!("#/components/responses/{status}") }))
    });
    successes.chain(errors).collect()
}

fn generate_inline_schema(schema: SchemaFn) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    schema(&mut settings.into_generator()).to_value()
}

/// A query cannot express the `null` of an `Option`.
fn remove_null(mut schema: Value) -> Value {
    for keyword in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| {
                !choice.is_null() && choice.get("type").unwrap_or(choice) != "null"
            });
        }
    }
    schema
}
