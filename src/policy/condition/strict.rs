//! Type-checked equality. In CEL `"150" == 150` is false, so a caller could bypass a rule by quoting a
//! number. These functions replace `==`, `!=` and `in`, and fail if the operand types differ.

use std::mem::discriminant;

use cel::{Context, ExecutionError, Value};

// `@` is not valid in a CEL identifier, so these names cannot collide with another function.
pub(super) const EQUALS: &str = "@equals";
pub(super) const NOT_EQUALS: &str = "@differs";
pub(super) const IN: &str = "@among";

pub(super) fn add_functions(context: &mut Context<'_, '_>) {
    _ = context.add_function(EQUALS, |left: Value, right: Value| is_equal(&left, &right));
    _ = context.add_function(NOT_EQUALS, |left: Value, right: Value| {
        is_equal(&left, &right).map(|result| !result)
    });
    _ = context.add_function(IN, |item: Value, collection: Value| match collection {
        Value::List(elements) => is_member(&item, elements.iter().cloned()),
        Value::Map(map) => is_member(&item, map.map.keys().map(Value::from)),
        _ => Err(ExecutionError::function_error("in", "it needs a list or a map")),
    });
}

/// Does not short-circuit, so that an unequal element cannot hide a later type mismatch.
fn is_equal(left: &Value, right: &Value) -> Result<bool, ExecutionError> {
    match (left, right) {
        (Value::List(left), Value::List(right)) if left.len() == right.len() => {
            let mut are_all_equal = true;
            for (left_element, right_element) in left.iter().zip(right.iter()) {
                are_all_equal &= is_equal(left_element, right_element)?;
            }
            Ok(are_all_equal)
        }
        (Value::Map(left), Value::Map(right)) if left.map.len() == right.map.len() => {
            let mut are_all_equal = true;
            for (key, left_value) in left.map.iter() {
                are_all_equal &= match right.map.get(key) {
                    Some(right_value) => is_equal(left_value, right_value)?,
                    None => false,
                };
            }
            Ok(are_all_equal)
        }
        _ if is_comparable(left, right) => Ok(left == right),
        _ => Err(ExecutionError::ValuesNotComparable(left.clone(), right.clone())),
    }
}

fn is_comparable(left: &Value, right: &Value) -> bool {
    let is_number =
        |value: &Value| matches!(value, Value::Int(_) | Value::UInt(_) | Value::Float(_));
    !matches!(left, Value::Opaque(_))
        && (discriminant(left) == discriminant(right) || (is_number(left) && is_number(right)))
}

/// If no element matches, a non-null element of another type is an error: it may be `item`, quoted.
fn is_member(item: &Value, elements: impl Iterator<Item = Value>) -> Result<bool, ExecutionError> {
    let mut result = Ok(false);
    for element in elements {
        match is_equal(item, &element) {
            Ok(true) => return Ok(true),
            Err(error) if !matches!(element, Value::Null) => result = Err(error),
            _ => {}
        }
    }
    result
}
