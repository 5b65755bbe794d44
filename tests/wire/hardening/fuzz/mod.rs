//! Mutation fuzzing: no input may cause a panic, a hang, a 5xx response or an accepted forgery.
//!
//! `TEST_FUZZ_SECONDS` runs each target for that long, and `TEST_SEED` sets the random seed.

mod files;
mod mutate;
mod requests;
mod signed;
mod upstreams;

use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::de::IgnoredAny;

use self::mutate::Mutator;
use crate::support::{GatewayProcess, TestResponse};

/// `Err` describes the failure that one input caused.
type CheckResult = Result<(), String>;

/// Calls `check` with at least `count` mutated samples, each with the index of its original.
#[expect(clippy::print_stdout, reason = "a long run reports its input count")]
async fn fuzz_target(
    target: &str,
    count: usize,
    samples: &[impl ToString],
    check: impl AsyncFn(usize, &[u8]) -> CheckResult,
) {
    let read_setting = |name| std::env::var(name).map_or(0, |value| value.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(read_setting("TEST_FUZZ_SECONDS"));
    let samples: Vec<_> = samples.iter().map(ToString::to_string).collect();
    let mut mutator = Mutator::new(read_setting("TEST_SEED"), &samples);
    let mut failures = Vec::new();
    let mut input_count = 0;
    while (input_count < count || Instant::now() < deadline) && failures.len() < 5 {
        let index = input_count % samples.len();
        let input = mutator.mutate(&samples[index]);
        if let Err(error) = check(index, &input).await {
            failures.push(format!("{error:.700}\n  for {:.3000}", String::from_utf8_lossy(&input)));
        }
        input_count += 1;
    }
    println!("{target}: {input_count} inputs");
    assert!(failures.is_empty(), "{target}:\n{}", failures.join("\n"));
}

fn ensure(condition: bool, message: impl std::fmt::Display) -> CheckResult {
    if condition { Ok(()) } else { Err(message.to_string()) }
}

/// Checks that a response arrived, that its status is below 500 and that its body matches its
/// content type.
fn validate_response(response: Option<TestResponse>) -> Result<TestResponse, String> {
    let response = response.ok_or("the connection was dropped")?;
    let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let is_well_formed = match response.header("content-type") {
        Some("application/json") => is_json(&response.text),
        Some("text/event-stream") => response.text.lines().all(|line| {
            line.strip_prefix("data: ").map_or(matches!(line, "" | "event: message"), is_json)
        }),
        _ => true,
    };
    ensure(
        response.status < 500 && is_well_formed,
        format_args!("{} {}", response.status, response.text),
    )?;
    Ok(response)
}

/// Checks stderr, because a panic in a spawned task may not affect any response.
async fn assert_no_panic(gateway: GatewayProcess) {
    gateway.anonymous().get("/health").await.expect_status(200);
    let stderr = gateway.stop().await.stderr;
    assert!(!stderr.contains("panicked"), "{stderr}");
}

/// Percent-encodes the bytes of `input` that a query string cannot contain.
fn escape_query(input: &[u8]) -> String {
    const QUERY_ESCAPES: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
    percent_encode(input, QUERY_ESCAPES).to_string()
}
