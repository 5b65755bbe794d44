//! Validates the exact argument text that will be sent against a tool's input schema.

use jsonschema::json::JsonText;
use jsonschema::{Draft, Validator};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::ParamHeader;
use crate::config::LockfileError;
use crate::json;
use crate::text::truncate;

const MAX_VIOLATIONS: usize = 5;
/// For larger arguments only the first violation is reported, because `iter_errors` builds them all.
const MAX_FULLY_CHECKED_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ArgumentError {
    #[error("the arguments do not match the tool's input schema")]
    Invalid(Vec<Violation>),
    #[error("the tool's input schema cannot be enforced: {0}")]
    UnusableSchema(String),
    #[error(transparent)]
    Lockfile(#[from] LockfileError),
}

#[derive(Debug, Serialize)]
pub(crate) struct Violation {
    /// A JSON pointer into the arguments.
    path: String,
    message: String,
}

impl Violation {
    pub(crate) fn new(path: &str, message: &str) -> Self {
        Self {
            path: truncate(path, MAX_MESSAGE_BYTES).to_owned(),
            message: truncate(message, MAX_MESSAGE_BYTES).to_owned(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Schema {
    validator: Result<Validator<JsonText>, String>,
    pub(super) param_headers: Vec<ParamHeader>,
}

impl Schema {
    pub(super) fn from_definition(definition: &RawValue) -> Self {
        Self::try_from_definition(definition)
            .unwrap_or_else(|reason| Self { validator: Err(reason), param_headers: Vec::new() })
    }

    fn try_from_definition(definition: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Definition {
            input_schema: Value,
        }

        let Definition { input_schema } =
            serde_json::from_str(definition.get()).map_err(|error| error.to_string())?;
        let param_headers =
            ParamHeader::parse_all(definition).map_err(|error| error.to_string())?;
        Ok(Self { validator: compile_schema(&input_schema), param_headers })
    }

    pub(super) fn get_compile_error(&self) -> Option<&str> {
        self.validator.as_ref().err().map(String::as_str)
    }

    pub(super) fn validate(&self, arguments: &RawValue) -> Result<(), ArgumentError> {
        let validator = self
            .validator
            .as_ref()
            .map_err(|reason| ArgumentError::UnusableSchema(reason.clone()))?;
        // The validator cannot represent an unpaired surrogate or a number like 1e999, which JSON allows.
        let approximation = std::cell::LazyCell::new(|| json::to_parsable_lossy(arguments.get()));
        let document = JsonText::parse(arguments.get().as_bytes())
            .or_else(|_| JsonText::parse(approximation.as_bytes()));
        let document = document.map_err(|error| {
            ArgumentError::Invalid(vec![Violation::new("", &error.to_string())])
        })?;
        if validator.is_valid(document.root()) {
            return Ok(());
        }
        let errors: Vec<_> = if arguments.get().len() > MAX_FULLY_CHECKED_BYTES {
            validator.validate(document.root()).err().into_iter().collect()
        } else {
            validator.iter_errors(document.root()).take(MAX_VIOLATIONS).collect()
        };
        let violations = errors.iter().map(|error| {
            Violation::new(error.instance_path().as_str(), &error.masked().to_string())
        });
        Err(ArgumentError::Invalid(violations.collect()))
    }
}

fn compile_schema(schema: &Value) -> Result<Validator<JsonText>, String> {
    if has_non_positive_multiple_of(schema) {
        return Err("a `multipleOf` is not above 0".to_owned());
    }
    let build_options =
        || jsonschema::options_for::<JsonText>().offline().should_validate_formats(false);
    // Servers from before 2025-11-25 often use draft 7 without declaring `$schema`.
    build_options()
        .build(schema)
        .or_else(|error| build_options().with_draft(Draft::Draft7).build(schema).map_err(|_| error))
        .map_err(|error| truncate(&error.masked().to_string(), MAX_MESSAGE_BYTES).to_owned())
}

/// The validator panics on `multipleOf <= 0`, and a `$ref` can target a subschema that the
/// meta-schema does not validate.
fn has_non_positive_multiple_of(schema: &Value) -> bool {
    match schema {
        Value::Object(members) => {
            members.get("multipleOf").and_then(Value::as_f64).is_some_and(|divisor| divisor <= 0.0)
                || members.values().any(has_non_positive_multiple_of)
        }
        Value::Array(items) => items.iter().any(has_non_positive_multiple_of),
        _ => false,
    }
}
