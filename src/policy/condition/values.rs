//! Converts a call to CEL values. It rounds no number, and rejects a key that an upstream server could
//! interpret differently.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use cel::Value;
use cel::objects::Opaque;
use serde_json::value::RawValue;

use super::error::EvaluationError;
use super::rewrite::ExpressionReferences;
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::json::{self, Object, Token, Tokens};
use crate::text::truncate_name;
use crate::time::Time;

/// Limits the objects and arrays converted for one call. Each takes about 800 bytes, even if empty.
pub(super) const MAX_CONTAINERS: usize = 100_000;

/// A call's arguments. Each is converted once, when a condition first references it.
pub(super) struct Arguments<'a> {
    raw: Object<'a>,
    converted: HashMap<String, ConvertedArgument>,
    container_count: usize,
}

struct ConvertedArgument {
    value: Value,
    /// The object keys at every depth of `value`.
    nested_keys: Vec<Arc<String>>,
}

/// A placeholder for a number that CEL cannot represent exactly. Every operation on it fails.
#[derive(Debug, PartialEq, Eq)]
struct NumberTooPrecise;

impl<'a> Arguments<'a> {
    pub(super) fn parse(arguments: &'a RawValue) -> Result<Self, EvaluationError> {
        let raw = Object::parse(arguments.get())?;
        Ok(Self { raw, converted: HashMap::new(), container_count: 0 })
    }

    /// Converts the arguments in `references`, and returns whether any was not yet converted.
    pub(super) fn convert_referenced(
        &mut self,
        references: &ExpressionReferences,
    ) -> Result<bool, EvaluationError> {
        let previous_count = self.converted.len();
        for (key, value) in self.raw.iter() {
            check_spelling(key, references)?;
            if !references.uses_all_arguments && !references.names.contains(key) {
                continue;
            }
            let argument = match self.converted.entry(key.to_owned()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(convert_argument(value, &mut self.container_count)?)
                }
            };
            for nested_key in &argument.nested_keys {
                check_spelling(nested_key, references)?;
            }
        }
        Ok(self.converted.len() > previous_count)
    }

    /// Returns a map of the arguments converted so far.
    pub(super) fn to_value(&self) -> Value {
        let members =
            self.converted.iter().map(|(key, argument)| (key.clone(), argument.value.clone()));
        members.collect::<HashMap<_, _>>().into()
    }
}

impl Opaque for NumberTooPrecise {
    fn runtime_type_name(&self) -> &'static str {
        "number too precise for CEL"
    }
}

pub(super) fn convert_principal(caller: &Caller) -> Result<Value, EvaluationError> {
    let principal = Object::parse(caller.principal_json.get())?;
    let mut fields: HashMap<_, Value> =
        principal.iter().map(|(key, value)| (key, (*json::unquote(value.get())).into())).collect();
    fields.insert("scopes", caller.config.scopes.clone().into());
    Ok(fields.into())
}

pub(super) fn convert_tool(tool: &Tool) -> Value {
    let fields = [
        ("name", (*tool.name).into()),
        ("server", tool.server().into()),
        ("readOnly", Value::Bool(tool.is_read_only())),
    ];
    HashMap::from(fields).into()
}

pub(super) fn convert_time(time: Time) -> Result<Value, EvaluationError> {
    let date_time = chrono::DateTime::from_timestamp_millis(time.as_millis());
    Ok(Value::Timestamp(date_time.ok_or(EvaluationError::TimeOutOfRange)?.into()))
}

/// Some servers ignore case, and would accept `Amount` where the rule checked only `amount`.
fn check_spelling(key: &str, references: &ExpressionReferences) -> Result<(), EvaluationError> {
    for names in [&references.fields, &references.names] {
        if !names.contains(key)
            && let Some(expected) = names.iter().find(|name| json::eq_ignore_case(key, name))
        {
            let actual = truncate_name(key).to_owned();
            return Err(EvaluationError::MisspelledKey { actual, expected: expected.clone() });
        }
    }
    Ok(())
}

fn convert_argument(
    raw: &RawValue,
    container_count: &mut usize,
) -> Result<ConvertedArgument, EvaluationError> {
    *container_count += Tokens::new(raw.get()).filter(|(token, _)| *token == Token::Open).count();
    if *container_count > MAX_CONTAINERS {
        return Err(EvaluationError::TooManyContainers);
    }
    let mut tokens =
        Tokens::new(raw.get()).filter(|(token, _)| !matches!(token, Token::Colon | Token::Comma));
    let mut nested_keys = Vec::new();
    let value = read_value(&mut tokens, &mut nested_keys).unwrap_or(Value::Null);
    Ok(ConvertedArgument { value, nested_keys })
}

/// Appends each object key to `keys`. Returns `None` at the end of the enclosing array or object.
fn read_value(
    tokens: &mut dyn Iterator<Item = (Token, &str)>,
    keys: &mut Vec<Arc<String>>,
) -> Option<Value> {
    Some(match tokens.next()? {
        (Token::Close, _) => return None,
        (Token::Open, "[") => {
            std::iter::from_fn(|| read_value(tokens, keys)).collect::<Vec<_>>().into()
        }
        (Token::Open, _) => {
            let mut members = HashMap::new();
            while let Some(Value::String(key)) = read_value(tokens, keys) {
                members.insert(key.to_string(), read_value(tokens, keys).unwrap_or(Value::Null));
                keys.push(key);
            }
            members.into()
        }
        (Token::String, quoted) => (*json::unquote(quoted)).into(),
        (_, "null") => Value::Null,
        (_, "true") => Value::Bool(true),
        (_, "false") => Value::Bool(false),
        (_, text) => convert_number(text),
    })
}

fn convert_number(text: &str) -> Value {
    if let Ok(signed) = text.parse() {
        return Value::Int(signed);
    }
    if let Ok(unsigned) = text.parse() {
        return Value::UInt(unsigned);
    }
    // A double represents `text` if it prints with the same significant digits.
    if let Ok(double) = text.parse::<f64>()
        && double.is_finite()
        && extract_significant_digits(&format!("{double:e}")) == extract_significant_digits(text)
    {
        return Value::Float(double);
    }
    Value::Opaque(Arc::new(NumberTooPrecise))
}

fn extract_significant_digits(number: &str) -> String {
    let mantissa = number.split_once(['e', 'E']).map_or(number, |(mantissa, _)| mantissa);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
