//! Config errors and warnings with line numbers. They never quote a value, which could be a secret.

use std::fmt;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;

use super::Document;
use crate::json::format_parse_error;

/// JSON with comments and trailing commas, and no other extension.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// One segment of the path to a value in the config.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PathSegment<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub(crate) struct Diagnostic {
    file: String,
    line: usize,
    message: String,
}

impl Document {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostics> {
        jsonc_parser::parse_to_serde_value(&self.text, &SYNTAX).map_err(|error| {
            Diagnostic::from_offset(
                self,
                error.range().start,
                format_parse_error(&error.kind().to_string()),
            )
            .into()
        })
    }
}

impl Diagnostic {
    /// Points at the value at `path`, or at the nearest enclosing value that exists.
    pub(super) fn from_path(
        document: &Document,
        path: &[PathSegment<'_>],
        message: String,
    ) -> Self {
        let tree = jsonc_parser::parse_to_ast(&document.text, &CollectOptions::default(), &SYNTAX);
        let root = tree.ok().and_then(|tree| tree.value);
        let offset = root.map_or(0, |root| find_nearest_value(&root, path).start());
        Self::from_offset(document, offset, message)
    }

    fn from_offset(document: &Document, offset: usize, message: String) -> Self {
        let preceding_text = document.text.get(..offset).unwrap_or_default();
        Self {
            file: document.name.clone(),
            line: preceding_text.matches('\n').count() + 1,
            message,
        }
    }
}

fn find_nearest_value<'v, 'a>(value: &'v Value<'a>, path: &[PathSegment<'_>]) -> &'v Value<'a> {
    let Some((segment, rest)) = path.split_first() else {
        return value;
    };
    let child = match (value, segment) {
        (Value::Object(object), PathSegment::Key(key)) => {
            object.get(key).map(|member| &member.value)
        }
        (Value::Array(array), PathSegment::Index(index)) => array.elements.get(*index),
        _ => None,
    };
    child.map_or(value, |child| find_nearest_value(child, rest))
}

/// All errors in a config, so that one run reports them together.
#[derive(Debug, Default, thiserror::Error)]
pub(crate) struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub(crate) fn extend(&mut self, diagnostics: Vec<Diagnostic>) {
        self.0.extend(diagnostics);
    }

    pub(crate) fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}
