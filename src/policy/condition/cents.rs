//! Amounts in expressions. They are converted through decimal text, because 19.99 × 100 is not 1999
//! in floating point.

use std::fmt::Display;
use std::sync::Arc;

use cel::{Context, ExecutionError, Value};

use super::error::EvaluationError;
use crate::money::{Cents, Currency};

pub(super) const FUNCTION_NAME: &str = "cents";

/// Registers `cents(amount)`. The rewrite appends the caller's currency as a second argument.
pub(super) fn add_function(context: &mut Context<'_, '_>) {
    _ = context.add_function(FUNCTION_NAME, |amount: Value, currency: Arc<String>| {
        convert_to_minor_units(&amount, &currency)
    });
}

/// Converts the result of `spend.amountCents`, which is already in minor units.
pub(super) fn convert_to_cents(value: &Value) -> Result<Cents, EvaluationError> {
    let text = format_decimal(value).ok_or(EvaluationError::NotInteger)?;
    let minor_units: i64 = text.parse().map_err(|_| EvaluationError::NotInteger)?;
    Cents::try_from(minor_units).map_err(EvaluationError::InvalidAmount)
}

fn convert_to_minor_units(amount: &Value, currency: &str) -> Result<i64, ExecutionError> {
    let text = match amount {
        Value::String(text) => text.to_string(),
        number => format_decimal(number)
            .ok_or_else(|| build_function_error("it takes a number or a decimal string"))?,
    };
    let currency = Currency::try_from(currency.to_owned()).map_err(build_function_error)?;
    Cents::parse(&text, currency).map(Cents::get).map_err(build_function_error)
}

fn build_function_error(message: impl Display) -> ExecutionError {
    ExecutionError::function_error(FUNCTION_NAME, message)
}

/// This is exact for an argument, which becomes a `Float` only if it round-trips through `f64`.
fn format_decimal(number: &Value) -> Option<String> {
    match number {
        Value::Int(number) => Some(number.to_string()),
        Value::UInt(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        _ => None,
    }
}
