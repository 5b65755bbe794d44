//! Arguments that a schema annotates with `x-mcp-header` are also sent as `Mcp-Param-*` headers.

use std::borrow::Cow;

use http::{HeaderName, HeaderValue};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, Object};
use crate::protocol::headers::{self, PARAM_PREFIX};

const ANNOTATION: &str = "x-mcp-header";

#[derive(Debug, thiserror::Error)]
#[error("an `{ANNOTATION}` in its schema {0}")]
pub(crate) struct ParamHeaderError(&'static str);

#[derive(Debug)]
pub(crate) struct ParamHeader {
    pub(crate) header: HeaderName,
    path: Vec<String>,
}

impl ParamHeader {
    /// Returns the header mappings that the input schema in `definition` declares.
    pub(crate) fn parse_all(definition: &RawValue) -> Result<Vec<Self>, ParamHeaderError> {
        let mut mappings = Vec::new();
        if !definition.get().contains(ANNOTATION) {
            return Ok(mappings);
        }
        let tool = Object::parse_or_empty(definition.get());
        if let Ok(Some(schema)) = tool.get_as("inputSchema") {
            collect_mappings(&schema, Some(&[]), &mut mappings)?;
        }
        Ok(mappings)
    }

    pub(crate) fn build_header(&self, arguments: &RawValue) -> Option<(HeaderName, HeaderValue)> {
        Some((self.header.clone(), headers::encode(&self.format_value(arguments)?)))
    }

    /// Returns the argument as header text, or `None` if it is absent or `null`.
    pub(crate) fn format_value<'a>(&self, arguments: &'a RawValue) -> Option<Cow<'a, str>> {
        match json::get_at_path(arguments, &self.path)?.get() {
            "null" => None,
            text if text.starts_with('"') => Some(json::unquote(text)),
            // An integer may be written as `42.0` or `4.2e1`.
            text if text.contains(['.', 'e', 'E']) => {
                Some(text.parse::<f64>().map_or(text.into(), |number| number.to_string().into()))
            }
            text => Some(text.into()),
        }
    }
}

/// `path` is `None` if any keyword between the root and `schema` is not `properties`.
fn collect_mappings(
    schema: &Value,
    path: Option<&[String]>,
    mappings: &mut Vec<ParamHeader>,
) -> Result<(), ParamHeaderError> {
    let keywords = match schema {
        Value::Array(items) => {
            return items.iter().try_for_each(|item| collect_mappings(item, None, mappings));
        }
        Value::Object(keywords) => keywords,
        _ => return Ok(()),
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (ANNOTATION, _) => mappings.push(parse_annotation(schema, value, path, mappings)?),
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                    collect_mappings(property, path.as_deref(), mappings)?;
                }
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect_mappings(value, None, mappings)?,
        }
    }
    Ok(())
}

fn parse_annotation(
    schema: &Value,
    name: &Value,
    path: Option<&[String]>,
    existing: &[ParamHeader],
) -> Result<ParamHeader, ParamHeaderError> {
    let path = path
        .filter(|path| !path.is_empty())
        .ok_or(ParamHeaderError("is not on a plain property"))?;
    let name = name.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| format!("{PARAM_PREFIX}{name}").parse::<HeaderName>().ok());
    let header = header.ok_or(ParamHeaderError("is not a header name"))?;
    if existing.iter().any(|mapping| mapping.header == header) {
        return Err(ParamHeaderError("repeats a header name"));
    }
    let is_primitive =
        |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean" | "null"));
    match schema.get("type") {
        Some(Value::Array(kinds)) if kinds.iter().all(is_primitive) => {}
        Some(kind) if is_primitive(kind) => {}
        _ => return Err(ParamHeaderError("is not on a string, an integer or a boolean")),
    }
    Ok(ParamHeader { header, path: path.to_vec() })
}
