//! A rule's CEL expression. An expression that cannot be evaluated is an error, never `false`.

mod activation;
mod cents;
mod error;
mod rewrite;
mod strict;
#[cfg(test)]
mod tests;
mod values;

use std::time::Duration;

use cel::parser::PrattParser;
use cel::{IdedExpr, Value};

pub(super) use activation::{Activation, EvaluationInput};

use self::error::{EvaluationError, ParseError};
use self::rewrite::ExpressionReferences;
use crate::money::Cents;

const MAX_ITERATIONS: u64 = 1_000_000;
/// Per call. `MAX_ITERATIONS` does not bound time, because one iteration can compare large values.
const MAX_LOOP_DURATION: Duration = Duration::from_secs(2);
/// Bounds the recursion depth of building and dropping a syntax tree.
const MAX_SOURCE_BYTES: usize = 20_000;

#[derive(Debug)]
pub(super) struct Expression {
    root: IdedExpr,
    references: ExpressionReferences,
}

impl Expression {
    pub(super) fn parse(source: &str) -> Result<Self, ParseError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(ParseError::TooLong);
        }
        let mut root = PrattParser::new().parse(source)?;
        let references = rewrite::rewrite_expression(&mut root)?;
        Ok(Self { root, references })
    }

    pub(super) fn evaluate_bool(
        &self,
        activation: &mut Activation<'_>,
    ) -> Result<bool, EvaluationError> {
        match self.evaluate(activation)? {
            Value::Bool(result) => Ok(result),
            value => Err(EvaluationError::NotBoolean { type_name: value.type_of().to_string() }),
        }
    }

    pub(super) fn evaluate_cents(
        &self,
        activation: &mut Activation<'_>,
    ) -> Result<Cents, EvaluationError> {
        cents::convert_to_cents(&self.evaluate(activation)?)
    }

    fn evaluate(&self, activation: &mut Activation<'_>) -> Result<Value, EvaluationError> {
        if !self.references.has_loop {
            return Ok(activation.prepare_context(&self.references)?.resolve(&self.root)?);
        }
        let deadline = activation.get_or_start_deadline();
        let mut context = activation.prepare_context(&self.references)?.new_inner_scope();
        context.set_interrupt(&deadline);
        Ok(context.resolve(&self.root)?)
    }
}
