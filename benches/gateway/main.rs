//! Measures the gateway and its baselines on every host, and verifies every response.
//!
//! A baseline is the minimal program that can serve the same request. Absolute times vary between
//! machines, so each target is relative to a baseline measured in the same run. An incorrect
//! response fails the run; a missed target is only reported. Requires Linux. For the options, run
//! `cargo bench --bench gateway -- --help`.

// Modules are in layer order: each imports only modules declared before it.

mod system;

mod protocol;

mod host;

mod fixture;

mod workload;

mod options;

mod subject;

mod setup;

mod measure;

mod report;

use std::{env, io};

use anyhow::{Context, Result};

use crate::options::Options;
use crate::report::Report;
use crate::setup::harness::Harness;
use crate::workload::{Goal, WORKLOADS, Workload};

/// One thread runs both the load generator and the upstream, so they never preempt each other.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // `cargo test --all-targets` also starts benchmarks, but without this flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let harness = Harness::start(Options::from_command_line()).await?;
    let mut report = Report::begin(io::stdout(), &harness)?;
    for workload in WORKLOADS.iter().filter(|workload| harness.options.is_selected(workload)) {
        run_workload(&harness, workload, &mut report)
            .await
            .with_context(|| format!("workload `{}` failed", workload.name))?;
    }
    report.finish()
}

async fn run_workload(
    harness: &Harness,
    workload: &Workload,
    report: &mut Report<io::Stdout>,
) -> Result<()> {
    let case = setup::prepare_case(harness, workload).await?;
    match &workload.goal {
        Goal::Load(targets) => {
            let samples = measure::measure_load(&case).await?;
            report.add_load(workload, targets, &samples)?;
        }
        Goal::ColdStart { added_ms } => {
            let samples = measure::measure_cold_start(&case).await?;
            report.add_cold_start(workload, *added_ms, &samples)?;
        }
    }
    setup::clean_up_case(case).await
}
