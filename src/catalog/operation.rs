//! The HTTP operation of a tool that was generated from OpenAPI.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::{self, Object};

pub(crate) const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// Pinned with the tool, under `_meta.governed`, and never listed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) method: String,
    pub(crate) path: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Body>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    /// The tool argument's name, if it differs from `name` because two parameters share `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    pub(crate) r#in: ParameterLocation,
    pub(crate) style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ParameterLocation {
    Path,
    Query,
    Header,
}

/// The serialization of an array or an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Style {
    #[default]
    Exploded,
    Commas,
    Spaces,
    Pipes,
    Brackets,
    Json,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Body {
    pub(crate) content_type: String,
    /// The argument that contains the whole body. If `None`, all non-parameter arguments form the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    /// The fields that the OpenAPI schema declares for `argument`, for `bind`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<String>,
    pub(crate) required: bool,
    /// For a form, the fields with a declared style.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) styles: BTreeMap<String, Style>,
}

impl Route {
    /// Returns the path template, and the query string that some OpenAPI documents append to it.
    pub(crate) fn split_path(&self) -> (&str, &str) {
        let path = self.path.split('#').next().unwrap_or_default();
        path.split_once('?').unwrap_or((path, ""))
    }

    /// Whether a parameter or one of `Body::fields` is called `name`, ignoring case.
    pub(super) fn has_input(&self, name: &str) -> bool {
        let parameters = self.parameters.iter().map(|parameter| &parameter.name);
        parameters
            .chain(self.body.iter().flat_map(|body| &body.fields))
            .any(|input| json::eq_ignore_case(input, name))
    }

    /// Returns the object in `arguments` that contains the body's fields.
    pub(crate) fn get_body_fields<'a>(&self, arguments: &'a Object<'_>) -> Object<'a> {
        match self.body.as_ref().and_then(|body| body.argument.as_ref()) {
            Some(argument) => arguments.get_object(argument),
            None => arguments.clone(),
        }
    }

    /// Yields the form fields whose members are sent as top-level fields.
    pub(crate) fn list_exploded_fields(&self) -> impl Iterator<Item = &str> {
        let styles = self.body.iter().flat_map(|body| &body.styles);
        styles.filter(|(_, style)| **style == Style::Exploded).map(|(name, _)| name.as_str())
    }
}

impl Parameter {
    pub(crate) fn is_exploded(&self) -> bool {
        self.style == Style::Exploded
    }

    pub(crate) fn argument(&self) -> &str {
        self.argument.as_ref().unwrap_or(&self.name)
    }
}

impl Body {
    pub(crate) fn is_form(&self) -> bool {
        self.content_type.starts_with(FORM_CONTENT_TYPE)
    }
}

/// Splits a form key into a path: `name[x]`, and in some parsers `[name][x]`, is member `x` of `name`.
pub(crate) fn split_form_key(key: &str) -> impl Iterator<Item = &str> {
    key.split(['[', ']']).filter(|part| !part.is_empty())
}
