//! Compilation and evaluation errors. Each message follows a prefix that names the rule.

use cel::ExecutionError;

use super::values::MAX_CONTAINERS;
use super::{MAX_LOOP_DURATION, MAX_SOURCE_BYTES, rewrite};
use crate::money::AmountError;
use crate::text::{did_you_mean, truncate};

const MAX_MESSAGE_BYTES: usize = 300;

#[derive(Debug, thiserror::Error)]
pub(in crate::policy) enum ParseError {
    #[error("it has more than {MAX_SOURCE_BYTES} bytes; split the rule")]
    TooLong,
    #[error("at column {column}: {message}")]
    Syntax { column: isize, message: String },
    #[error("it is nested more than {} levels deep; split the rule", rewrite::MAX_DEPTH)]
    TooDeep,
    #[error("there are no message types; write a map")]
    MessageLiteral,
    #[error(
        "`{0}` is not one of args, principal, tool and now{suggestion}",
        suggestion = did_you_mean(.0, rewrite::Variable::PUBLIC.map(rewrite::Variable::name))
    )]
    UnknownVariable(String),
}

#[derive(Debug, thiserror::Error)]
pub(in crate::policy) enum EvaluationError {
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
    #[error("`now` is outside the range of a timestamp")]
    TimeOutOfRange,
    #[error("the key `{actual}` must be spelled `{expected}`")]
    MisspelledKey { actual: String, expected: String },
    #[error("those that it reads hold more than {MAX_CONTAINERS} objects and arrays")]
    TooManyContainers,
    #[error("its loops took more than {MAX_LOOP_DURATION:?}")]
    LoopTimeout,
    /// The message is truncated, because it can quote an argument of any size.
    #[error("{}", truncate(&.0.to_string(), MAX_MESSAGE_BYTES))]
    Execution(Box<ExecutionError>),
    #[error("it gives a {type_name}, not true or false")]
    NotBoolean { type_name: String },
    #[error("the amount is not a whole number; `cents(x)` makes one of a decimal")]
    NotInteger,
    #[error(transparent)]
    InvalidAmount(AmountError),
}

impl From<cel::ParseErrors> for ParseError {
    fn from(errors: cel::ParseErrors) -> Self {
        match errors.errors.into_iter().next() {
            Some(error) => Self::Syntax { column: error.pos.1, message: error.msg },
            None => Self::Syntax { column: 1, message: "syntax error".to_owned() },
        }
    }
}

impl From<ExecutionError> for EvaluationError {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::Interrupted => Self::LoopTimeout,
            error => Self::Execution(Box::new(error)),
        }
    }
}
