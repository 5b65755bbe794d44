//! Regular expressions that are part of the program.

use regex::Regex;

/// Panics if `pattern` is invalid, so it must never contain input.
#[expect(clippy::expect_used, reason = "every pattern is a constant that a unit test compiles")]
pub(super) fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
