//! A REST API as tools. `lock` turns each operation of its OpenAPI document into a definition
//! with a [`Route`], and a call needs only that.

mod arguments;
mod call;
mod document;
mod encode;
mod names;
mod operation;
mod request;
mod schema;

pub(super) use call::call_operation;
pub(super) use document::load_document;
pub(super) use operation::build_tools;

use crate::catalog::operation::{
    Body, FORM_CONTENT_TYPE, Parameter, ParameterLocation, Route, Style,
};

const MAX_DESCRIPTION_BYTES: usize = 1_000;

/// The reason that an operation cannot be a tool.
#[derive(Debug, thiserror::Error)]
enum UnsupportedOperation {
    #[error("it is served at another address than the rest")]
    DifferentServer,
    #[error("a parameter's `$ref` leads outside the file; bundle it first")]
    ExternalParameter,
    #[error("a parameter has no name")]
    UnnamedParameter,
    #[error("a parameter has the style `matrix` or `label`")]
    ParameterStyle,
    #[error("its path has a parameter that is not described")]
    UndeclaredPathParameter,
    #[error("its body's `$ref` leads outside the file; bundle it first")]
    ExternalBody,
    #[error("its body is neither JSON nor a form")]
    BodyMediaType,
}
