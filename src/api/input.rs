//! What a route takes: a query or a JSON body.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{ApiError, RestRequest};
use crate::catalog::BuiltinSpec;
use crate::error::FieldError;
use crate::json;

pub(super) type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// The second parameter of a route's handler.
pub(crate) trait RouteInput: Sized {
    const SPEC: InputSpec;

    fn extract(request: &RestRequest) -> Result<Self, ApiError>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum InputSpec {
    None,
    Query(SchemaFn),
    Body(SchemaFn),
    ToolBody(ToolBody),
}

/// How the body of a route maps to the arguments of its equivalent tool.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ToolBody {
    /// The body is the tool's arguments.
    Arguments(&'static BuiltinSpec),
    /// The body is the tool's arguments, without the named one, which the route sets.
    ArgumentsExcept(&'static BuiltinSpec, &'static str),
    /// The body is the value of the named argument.
    Argument(&'static BuiltinSpec, &'static str),
    /// The body is an object with only the named argument.
    Member(&'static BuiltinSpec, &'static str),
}

#[derive(Debug)]
pub(crate) struct Query<T>(pub(crate) T);

#[derive(Debug)]
pub(crate) struct Body<T>(pub(crate) T);

/// The query of a list that has no filter.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    pub(crate) limit: Option<usize>,
    pub(crate) cursor: Option<String>,
}

impl<T: DeserializeOwned> Query<T> {
    /// `format` is left out, since the route's output reads it.
    pub(crate) fn parse(request: &RestRequest) -> Result<T, FieldError> {
        let pairs = request.head.uri.query().unwrap_or("").split('&');
        let pairs: Vec<_> = pairs.filter(|pair| !pair.starts_with("format=")).collect();
        parse_form(pairs.join("&").as_bytes()).map_err(FieldError::Deserialize)
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub(crate) fn parse(request: &RestRequest) -> Result<T, ApiError> {
        Ok(json::from_str(request.parse_body()?.get()).map_err(FieldError::Deserialize)?)
    }
}

impl<T: DeserializeOwned + JsonSchema> RouteInput for Query<T> {
    const SPEC: InputSpec = InputSpec::Query(T::json_schema);

    fn extract(request: &RestRequest) -> Result<Self, ApiError> {
        Ok(Self(Self::parse(request)?))
    }
}

impl<T: DeserializeOwned + JsonSchema> RouteInput for Body<T> {
    const SPEC: InputSpec = InputSpec::Body(T::json_schema);

    fn extract(request: &RestRequest) -> Result<Self, ApiError> {
        Self::parse(request).map(Self)
    }
}

/// Deserializes a query or a form. The error names the invalid field.
pub(crate) fn parse_form<T: DeserializeOwned>(encoded: &[u8]) -> Result<T, String> {
    json::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(encoded)))
}

/// An empty `body` is `{}`.
pub(super) fn parse_json_object(body: &[u8]) -> Result<&RawValue, ApiError> {
    let body = json::trim_start(body);
    let value: &RawValue = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| ApiError::BadRequest(format!("the body is not valid JSON: {error}")))?;
    json::check_strict(value.get()).map_err(|error| ApiError::BadRequest(error.to_string()))?;
    if !value.get().starts_with('{') {
        return Err(FieldError::Deserialize("the body must be a JSON object".to_owned()).into());
    }
    Ok(value)
}
