//! Builds an operation's URL, headers and body. No argument can change the host, or escape its
//! path segment.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde_json::value::RawValue;

use super::encode::{self, FormPairs};
use super::{Body, Parameter, ParameterLocation, Route, Style};
use crate::json::{self, Object};
use crate::upstream::UpstreamError;

pub(super) struct RequestBody {
    pub(super) content_type: HeaderValue,
    pub(super) bytes: Bytes,
}

pub(super) fn build_uri(
    route: &Route,
    base: &Uri,
    arguments: &Object<'_>,
) -> Result<Uri, UpstreamError> {
    let (path_template, fixed_query) = route.split_path();
    let path = expand_path(route, path_template, arguments)?;

    let mut pairs = FormPairs::default();
    for (parameter, value) in list_arguments(route, ParameterLocation::Query, arguments) {
        pairs.add_field(&parameter.name, value, parameter.style)?;
    }
    // A parameter in the configured URL takes precedence over an argument.
    let base_query = base.query().unwrap_or_default();
    pairs.retain(|name| !base_query.split('&').any(|pair| pair.split('=').next() == Some(name)));
    let argument_query = pairs.to_form_text();
    let mut query_parts = vec![base_query, fixed_query, &argument_query];
    query_parts.retain(|part| !part.is_empty());
    let separator = if query_parts.is_empty() { "" } else { "?" };
    let base_path = base.path().trim_end_matches('/');
    let target = format!("{base_path}{path}{separator}{}", query_parts.join("&"));

    let mut parts = base.clone().into_parts();
    parts.path_and_query = encode::escape_url(&target).parse().ok();
    Uri::from_parts(parts).map_err(|_| {
        UpstreamError::InvalidArgument(String::new(), "together they make a URL that is too long")
    })
}

pub(super) fn build_headers(
    route: &Route,
    arguments: &Object<'_>,
) -> Result<HeaderMap, UpstreamError> {
    let mut headers = HeaderMap::new();
    for (parameter, value) in list_arguments(route, ParameterLocation::Header, arguments) {
        let text = encode::join_value(value, parameter.style, str::to_owned);
        let (Ok(name), Ok(value)) = (parameter.name.parse::<HeaderName>(), text.try_into()) else {
            let reason = "a header cannot hold line breaks or control characters";
            return Err(UpstreamError::InvalidArgument(parameter.argument().to_owned(), reason));
        };
        headers.append(name, value);
    }
    Ok(headers)
}

pub(super) fn build_body(
    route: &Route,
    arguments: &Object<'_>,
) -> Result<Option<RequestBody>, UpstreamError> {
    let Some(body) = &route.body else { return Ok(None) };
    let Some(value) = select_body_value(route, body, arguments) else { return Ok(None) };
    let text =
        if body.is_form() { encode_form(body, &value)? } else { Box::<str>::from(value).into() };
    let content_type = body.content_type.parse().ok();
    Ok(content_type.map(|content_type| RequestBody { content_type, bytes: text.into() }))
}

/// Lists the parameters at `location` that have a non-null argument.
fn list_arguments<'a>(
    route: &'a Route,
    location: ParameterLocation,
    arguments: &'a Object<'_>,
) -> impl Iterator<Item = (&'a Parameter, &'a RawValue)> {
    let parameters = route.parameters.iter().filter(move |parameter| parameter.r#in == location);
    parameters.filter_map(|parameter| {
        let value = arguments.get(parameter.argument())?;
        (value.get() != "null").then_some((parameter, value))
    })
}

fn expand_path(
    route: &Route,
    template: &str,
    arguments: &Object<'_>,
) -> Result<String, UpstreamError> {
    let mut path = template.to_owned();
    for (parameter, value) in list_arguments(route, ParameterLocation::Path, arguments) {
        // Some servers percent-decode a path before they normalize it.
        let unescaped = encode::join_value(value, parameter.style, str::to_owned);
        let is_dot_segment = |part: &str| matches!(part.split(';').next(), Some("." | ".."));
        if unescaped.split(['/', '\\']).any(is_dot_segment) {
            let reason = "a part of a path cannot be `.` or `..`";
            return Err(UpstreamError::InvalidArgument(parameter.argument().to_owned(), reason));
        }
        let segment = encode::join_value(value, parameter.style, encode::escape_component);
        // An empty segment leaves a brace, and so is rejected like a missing one.
        let segment = if segment.is_empty() { "{" } else { &segment };
        path = path.replace(&format!("{{{}}}", parameter.name), segment);
    }
    if path.contains('{') {
        return Err(UpstreamError::InvalidArgument(
            String::new(),
            "a part of a path cannot be empty or null",
        ));
    }
    Ok(path)
}

/// The body is either one argument, or an object of all the arguments that are not parameters.
fn select_body_value(route: &Route, body: &Body, arguments: &Object<'_>) -> Option<Box<RawValue>> {
    if let Some(argument) = &body.argument {
        return arguments.get(argument).map(RawValue::to_owned);
    }
    let mut fields = arguments.clone();
    fields.retain(|name| route.parameters.iter().all(|parameter| parameter.argument() != name));
    (body.required || !fields.is_empty()).then(|| json::to_raw(&fields))
}

/// A `value` that is not an object has no fields.
fn encode_form(body: &Body, value: &RawValue) -> Result<String, UpstreamError> {
    let mut pairs = FormPairs::default();
    for (name, field) in Object::parse_or_empty(value.get()).iter() {
        // Most form APIs expect an object's keys in brackets after the field's name.
        let default_style =
            if field.get().starts_with('{') { Style::Brackets } else { Style::Exploded };
        pairs.add_field(name, field, body.styles.get(name).copied().unwrap_or(default_style))?;
    }
    Ok(pairs.to_form_text())
}
