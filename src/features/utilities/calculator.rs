//! Evaluates an expression with `fend`, on a dedicated thread with a timeout.

use std::thread;
use std::time::{Duration, Instant};

use fend_core::{Context, Interrupt};
use serde::Serialize;
use tokio::sync::{Semaphore, oneshot};

use crate::catalog::Violation;
use crate::error::{CallError, DomainError, ErrorCode};

const EVALUATION_TIMEOUT: Duration = Duration::from_millis(500);
/// The parser recurses for each bracket. Only the stack pages that are touched use memory.
const STACK_BYTES: usize = 64 << 20;
const MAX_RESULT_BYTES: usize = 10_000;
const MAX_CONCURRENCY: usize = 4;
/// How `fend` marks an inexact result.
const INEXACT_PREFIX: &str = "approx. ";
/// `floor`, `ceil` and `round` convert their operand to `f64`.
const MAX_ROUNDING_DIGITS: usize = 14;
/// The precision of roots and functions, however many digits `fend` prints.
const ACCURATE_DIGITS: usize = 10;

static EVALUATION_PERMITS: Semaphore = Semaphore::const_new(MAX_CONCURRENCY);

#[derive(Debug, thiserror::Error)]
pub(super) enum CalcError {
    #[error(
        "write one expression, with no variables, functions of your own, text, dates, dice or `<<`"
    )]
    NotArithmetic,
    /// `fend` would drop the comma, and read `log(8,2)` as `log(82)`.
    #[error(
        "write no commas: 1234.5 for a number, `2.567 to 2 dp` to round, `ln(8)/ln(2)` for a base"
    )]
    Comma,
    #[error("the evaluation takes too long; use smaller numbers or fewer digits")]
    Timeout,
    #[error("the result has more than {MAX_RESULT_BYTES} characters; ask for its logarithm")]
    ResultTooLong,
    #[error(
        "floor, ceil and round hold only {MAX_ROUNDING_DIGITS} digits; write `to 0 dp` to round exactly"
    )]
    Imprecise,
    /// The message of `fend`.
    #[error("{0}")]
    Evaluation(String),
    #[error(transparent)]
    ThreadSpawn(#[from] ThreadSpawnError),
    #[error("the expression cannot be evaluated")]
    ThreadPanicked,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot spawn the calculator's thread: {0}")]
pub(super) struct ThreadSpawnError(std::io::Error);

impl DomainError for ThreadSpawnError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("internal_error")
    }
}

impl From<CalcError> for CallError {
    fn from(error: CalcError) -> Self {
        match error {
            CalcError::ThreadSpawn(cause) => cause.into(),
            _ => Self::invalid(vec![Violation::new("/expression", &error.to_string())]),
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct CalcResult {
    result: String,
    exact: bool,
}

struct Deadline(Instant);

impl Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        Instant::now() >= self.0
    }
}

pub(super) async fn evaluate_expression(expression: String) -> Result<CalcResult, CalcError> {
    if !is_arithmetic(&expression) {
        return Err(CalcError::NotArithmetic);
    }
    if expression.contains(',') {
        return Err(CalcError::Comma);
    }
    let permit = EVALUATION_PERMITS.acquire().await;
    let (sender, receiver) = oneshot::channel();
    let evaluate = move || {
        _ = sender.send(compute_result(&expression));
        drop(permit);
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(evaluate).map_err(ThreadSpawnError)?;
    receiver.await.map_err(|_| CalcError::ThreadPanicked)?
}

fn compute_result(expression: &str) -> Result<CalcResult, CalcError> {
    let deadline = Deadline(Instant::now() + EVALUATION_TIMEOUT);
    let mut text = run_fend(expression, &deadline)?;
    if contains_any(expression, &["floor", "ceil", "round"])
        && count_digits(expression).max(count_digits(&text)) > MAX_ROUNDING_DIGITS
    {
        return Err(CalcError::Imprecise);
    }
    let exact = !text.starts_with(INEXACT_PREFIX);
    if !exact && !keeps_all_digits(expression, &text, &deadline) {
        text = run_fend(&format!("({expression}) to {ACCURATE_DIGITS} sf"), &deadline)?;
    }
    Ok(CalcResult { result: text.trim_start_matches(INEXACT_PREFIX).to_owned(), exact })
}

/// Whether the inexact `result` is returned without rounding to `ACCURATE_DIGITS`. Every digit of a
/// rational number is correct, so it keeps the digits that `expression` requests and two decimal places.
fn keeps_all_digits(expression: &str, result: &str, deadline: &Deadline) -> bool {
    let is_rational = || {
        run_fend(&format!("({expression}) to fraction"), deadline)
            .is_ok_and(|fraction| !fraction.starts_with(INEXACT_PREFIX))
    };
    if contains_any(expression, &[" dp", " sf"]) {
        return count_digits(result) <= ACCURATE_DIGITS || is_rational();
    }
    let number = result.trim_start_matches(INEXACT_PREFIX);
    let integer_part = number.split_once('.').map_or(number, |(integer_part, _)| integer_part);
    count_digits(integer_part) + 2 > ACCURATE_DIGITS && is_rational()
}

fn run_fend(expression: &str, deadline: &Deadline) -> Result<String, CalcError> {
    match fend_core::evaluate_with_interrupt(expression, &mut Context::new(), deadline) {
        Ok(result) if result.get_main_result().len() > MAX_RESULT_BYTES => {
            Err(CalcError::ResultTooLong)
        }
        Ok(result) => Ok(result.get_main_result().to_owned()),
        Err(_) if deadline.should_interrupt() => Err(CalcError::Timeout),
        Err(message) => Err(CalcError::Evaluation(message)),
    }
}

/// Counts the significant digits of the longest number in `text`.
fn count_digits(text: &str) -> usize {
    let is_separator = |character: char| !matches!(character, '0'..='9' | '.' | '_');
    let count_significant = |number: &str| {
        number.trim_start_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count()
    };
    text.split(is_separator).map(count_significant).max().unwrap_or(0)
}

fn contains_any(expression: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| expression.contains(keyword))
}

/// Excludes functions, which can recurse without bound; strings and dice, which can exhaust the memory;
/// and dates and shifts, which never check the deadline.
fn is_arithmetic(expression: &str) -> bool {
    let mut byte_pairs = expression.as_bytes().array_windows();
    let has_dice = byte_pairs.any(|[first, second]| *first == b'd' && second.is_ascii_digit());
    !has_dice
        && !expression.contains("<<")
        && !expression.contains([';', ':', '=', '\\', 'λ', '"', '\'', '#', '@'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_spawn_failure_is_an_internal_error() {
        let cause = ThreadSpawnError(std::io::ErrorKind::WouldBlock.into());
        let error = serde_json::to_value(CallError::from(CalcError::from(cause))).unwrap();
        assert_eq!(error["status"], "unavailable");
        assert_eq!(error["code"], "internal_error");
    }
}
