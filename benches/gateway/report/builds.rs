//! Compares the current build with the `--compare` build.

use anyhow::Result;

use crate::measure::Samples;
use crate::subject::{Build, Subject};
use crate::workload::Workload;

pub(super) const HEADINGS: [&str; 6] =
    ["Workload", "Subject", "Metric", "Current", "Compared", "Change"];

/// Returns one table row for each host and store on which both builds were measured.
pub(super) fn compare_builds<T>(
    workload: &Workload,
    metric_name: &str,
    metric: fn(&T) -> f64,
    samples: &Samples<T>,
) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for subject in samples.iter_subjects() {
        let Subject::Gateway(Build::Compared, host, store) = subject else {
            continue;
        };
        let current_subject = Subject::Gateway(Build::Current, host, store);
        let current = samples.get_median(current_subject, metric)?;
        let compared = samples.get_median(subject, metric)?;
        rows.push(vec![
            workload.name.to_owned(),
            current_subject.to_string(),
            metric_name.to_owned(),
            format!("{current:.2}"),
            format!("{compared:.2}"),
            format!("{:+.1}%", (current / compared - 1.0) * 100.0),
        ]);
    }
    Ok(rows)
}
