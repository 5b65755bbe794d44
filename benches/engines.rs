//! The lease engine in process, from JSON text to JSON text, with every response verified.
//!
//! An incorrect result fails the run; a missed target is only reported.

use std::hint::black_box;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use governed_mcp_gateway::Engine;
use serde_json::{Value, json};

/// The allocator of the gateway's binaries.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Counts of monthly payments of 1,000 at 5%, with their present value by the annuity formula.
const LEASES: [(u32, &str); 4] =
    [(12, "11681.22"), (120, "94281.35"), (360, "186281.62"), (1188, "238282.41")];
const TARGET: Duration = Duration::from_millis(1);
/// An unoptimised build only verifies the results, because its times are not representative.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 501 };

fn main() -> Result<()> {
    let mut output = io::stdout().lock();
    writeln!(output, "| Lease | Periods | Median | Per period | Bytes |\n|---|---|---|---|---|")?;
    let mut is_fast = true;
    let mut is_linear = true;
    for kind in ["operating", "finance"] {
        let mut previous_per_period = Duration::MAX;
        for (periods, liability) in LEASES {
            let (median, bytes) = measure_lease(kind, periods, liability)?;
            let per_period = median / periods;
            writeln!(output, "| {kind} | {periods} | {median:.1?} | {per_period:.2?} | {bytes} |")?;
            is_fast &= periods != 360 || median < TARGET;
            is_linear &= per_period <= previous_per_period.saturating_add(previous_per_period / 2);
            previous_per_period = per_period;
        }
    }
    let describe_target = |is_met| if is_met { "met" } else { "missed" };
    writeln!(
        output,
        "\n360 periods in under {TARGET:?}: {}. Linear in periods: {}.",
        describe_target(is_fast),
        describe_target(is_linear)
    )?;
    Ok(())
}

/// Returns the median time and the size of the result in bytes.
fn measure_lease(kind: &str, periods: u32, liability: &str) -> Result<(Duration, usize)> {
    let input = json!({
        "amount": "1000", "periods": periods, "annualIbr": "0.05",
        "classification": kind, "shortTermElection": false,
    });
    let input = input.to_string();
    let first_output = Engine::Lease.measure_json(&input)?;
    let result: Value = serde_json::from_str(first_output.get())?;
    let last = format!("/schedule/{}", periods - 1);
    for (path, expected) in [
        ("/classification", kind),
        ("/initialLiability", liability),
        ("/totalLeaseCost", &format!("{periods}000.00")),
        (&format!("{last}/closingLiability"), "0.00"),
        (&format!("{last}/closingRou"), "0.00"),
    ] {
        let actual = result.pointer(path).and_then(Value::as_str);
        ensure!(actual == Some(expected), "{path} is {actual:?}, not {expected}, for {input}");
    }

    let mut times = Vec::with_capacity(ROUNDS);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let output = Engine::Lease.measure_json(black_box(&input))?;
        times.push(start.elapsed());
        ensure!(output.get() == first_output.get(), "the result changed for {input}");
    }
    Ok((*times.select_nth_unstable(ROUNDS / 2).1, first_output.get().len()))
}
