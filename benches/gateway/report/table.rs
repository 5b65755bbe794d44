//! Markdown tables.

use std::io::Write;
use std::iter;

use anyhow::Result;

use crate::measure::Samples;
use crate::subject::Subject;
use crate::workload::Workload;

#[derive(Debug)]
pub(super) struct Column<T> {
    heading: &'static str,
    metric: fn(&T) -> f64,
    decimals: usize,
    comparison: Comparison,
}

/// How a metric is compared with the baseline's.
#[derive(Debug)]
pub(super) enum Comparison {
    Ratio,
    RatioAndAdded,
}

impl<T> Column<T> {
    pub(super) const fn new(
        heading: &'static str,
        metric: fn(&T) -> f64,
        decimals: usize,
        comparison: Comparison,
    ) -> Self {
        Self { heading, metric, decimals, comparison }
    }

    fn format_cell(
        &self,
        subject: Subject,
        workload: &Workload,
        samples: &Samples<T>,
    ) -> Result<String> {
        let value = samples.get_median(subject, self.metric)?;
        let decimals = self.decimals;
        if subject.is_baseline() {
            return Ok(format!("{value:.decimals$}"));
        }
        let baseline =
            samples.get_median(Subject::baseline_for(subject.host(), workload), self.metric)?;
        let added = match self.comparison {
            Comparison::Ratio => String::new(),
            Comparison::RatioAndAdded => format!(", {:+.decimals$}", value - baseline),
        };
        Ok(format!("{value:.decimals$} ({:.2}×{added})", value / baseline))
    }
}

/// Writes one row for each subject of `workload`.
pub(super) fn write_metrics<T>(
    output: &mut impl Write,
    workload: &Workload,
    columns: &[Column<T>],
    samples: &Samples<T>,
) -> Result<()> {
    let format_row = |subject: Subject| {
        let cells = columns.iter().map(|column| column.format_cell(subject, workload, samples));
        iter::once(Ok(subject.to_string())).chain(cells).collect()
    };
    let rows: Vec<_> = samples.iter_subjects().map(format_row).collect::<Result<_>>()?;
    let headings = columns.iter().map(|column| column.heading);
    let headings: Vec<_> = iter::once("Subject").chain(headings).collect();
    write_table(output, workload.title, &headings, 1, rows)
}

/// The first `label_count` columns are left-aligned, and the rest right-aligned.
pub(super) fn write_table(
    output: &mut impl Write,
    title: &str,
    headings: &[&str],
    label_count: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    writeln!(output, "\n## {title}\n\n| {} |", headings.join(" | "))?;
    let metric_count = headings.len() - label_count;
    writeln!(output, "|{}{}", "---|".repeat(label_count), "--:|".repeat(metric_count))?;
    for row in rows {
        writeln!(output, "| {} |", row.join(" | "))?;
    }
    Ok(())
}
