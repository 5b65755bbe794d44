//! Prints the metrics as Markdown: a table for each workload, then the targets.

mod builds;
mod table;
mod target;

use std::io::Write;

use anyhow::Result;

use self::table::{Column, Comparison};
use self::target::TargetCheck;
use crate::measure::{ColdStart, Load, Samples};
use crate::setup::harness::Harness;
use crate::workload::{Targets, Workload};

const LOAD_COLUMNS: &[Column<Load>] = &[
    Column::new("Requests/s", |load| load.per_second, 0, Comparison::Ratio),
    Column::new("CPU µs", |load| load.cpu, 1, Comparison::RatioAndAdded),
    Column::new("p50 µs", |load| load.p50, 0, Comparison::Ratio),
    Column::new("p99 µs", |load| load.p99, 0, Comparison::Ratio),
    Column::new("p50 µs, sequential", |load| load.p50_sequential, 0, Comparison::Ratio),
    Column::new("RSS MiB", |load| load.resident_mib, 1, Comparison::Ratio),
    Column::new("Private MiB", |load| load.private_mib, 1, Comparison::Ratio),
];

const COLD_START_COLUMNS: &[Column<ColdStart>] = &[
    Column::new("ms", |cold| cold.milliseconds, 2, Comparison::RatioAndAdded),
    Column::new("RSS MiB", |cold| cold.resident_mib, 1, Comparison::Ratio),
];

#[derive(Debug)]
pub(crate) struct Report<W> {
    output: W,
    checks: Vec<TargetCheck>,
    build_comparison_rows: Vec<Vec<String>>,
    /// CPU per request with a minted key, which token workloads are compared with.
    minted_cpu: Option<f64>,
}

impl<W: Write> Report<W> {
    pub(crate) fn begin(mut output: W, harness: &Harness) -> Result<Self> {
        let Harness { options, cores, .. } = harness;
        writeln!(
            output,
            "# Benchmark\n\n\
             Subject on core {}; load and upstream on core {}. Load: {} connections (one on Lambda, \
             and where \"sequential\") for {:?}, median of {}. Cold start: median of {}. \
             In brackets: against the host's baseline.",
            cores.subject,
            cores.load,
            options.connections,
            options.duration,
            options.rounds,
            options.spawns,
        )?;
        if cfg!(debug_assertions) {
            writeln!(output, "\nThis build is not optimised: ignore the figures.")?;
        }
        Ok(Self { output, checks: Vec::new(), build_comparison_rows: Vec::new(), minted_cpu: None })
    }

    pub(crate) fn add_load(
        &mut self,
        workload: &Workload,
        targets: &Targets,
        samples: &Samples<Load>,
    ) -> Result<()> {
        let checks = target::check_load(workload, targets, samples)?;
        self.checks.extend(checks);
        self.checks.extend(target::check_credential(workload, &mut self.minted_cpu, samples)?);
        let rows = builds::compare_builds(workload, "CPU, µs", |load| load.cpu, samples)?;
        self.build_comparison_rows.extend(rows);
        table::write_metrics(&mut self.output, workload, LOAD_COLUMNS, samples)
    }

    pub(crate) fn add_cold_start(
        &mut self,
        workload: &Workload,
        added_ms: Option<f64>,
        samples: &Samples<ColdStart>,
    ) -> Result<()> {
        if let Some(added_ms) = added_ms {
            let check = target::check_cold_start(workload, added_ms, samples)?;
            self.checks.extend(check);
        }
        let rows =
            builds::compare_builds(workload, "Cold start, ms", |cold| cold.milliseconds, samples)?;
        self.build_comparison_rows.extend(rows);
        table::write_metrics(&mut self.output, workload, COLD_START_COLUMNS, samples)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if !self.build_comparison_rows.is_empty() {
            let title = "Current build against compared build";
            table::write_table(
                &mut self.output,
                title,
                &builds::HEADINGS,
                3,
                self.build_comparison_rows,
            )?;
        }
        let rows = self.checks.iter().map(TargetCheck::to_cells);
        table::write_table(&mut self.output, "Targets", &TargetCheck::HEADINGS, 3, rows)?;
        let met_count = self.checks.iter().filter(|check| check.is_met()).count();
        let total_count = self.checks.len();
        writeln!(
            self.output,
            "\nEvery response was correct. {met_count} of {total_count} targets met."
        )?;
        Ok(())
    }
}
