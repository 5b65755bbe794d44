//! Checks the current build's metrics against the targets.

use anyhow::Result;

use crate::fixture::credential::Credential;
use crate::fixture::store::Store;
use crate::host::Host;
use crate::measure::{ColdStart, Load, Samples};
use crate::subject::{Build, Subject};
use crate::workload::{TOKEN_CPU_RATIO, Targets, Workload};

#[derive(Debug)]
pub(super) struct TargetCheck {
    workload: &'static str,
    subject: Subject,
    metric: &'static str,
    measured: f64,
    limit: f64,
}

impl TargetCheck {
    pub(super) const HEADINGS: [&str; 6] =
        ["Workload", "Subject", "Metric", "Measured", "At most", "Met"];

    pub(super) fn is_met(&self) -> bool {
        self.measured <= self.limit
    }

    pub(super) fn to_cells(&self) -> Vec<String> {
        vec![
            self.workload.to_owned(),
            self.subject.to_string(),
            self.metric.to_owned(),
            format!("{:.2}", self.measured),
            format!("{:.2}", self.limit),
            if self.is_met() { "yes" } else { "**no**" }.to_owned(),
        ]
    }
}

pub(super) fn check_load(
    workload: &Workload,
    targets: &Targets,
    samples: &Samples<Load>,
) -> Result<Vec<TargetCheck>> {
    let cpu = |subject| samples.get_median(subject, |load| load.cpu);
    let latency = |subject| samples.get_median(subject, |load| load.p50_sequential);
    let http_baseline = Subject::baseline_for(Host::Http, workload);

    let mut checks = Vec::new();
    for subject in samples.iter_subjects() {
        let Subject::Gateway(Build::Current, host, store) = subject else {
            continue;
        };
        let mut add_check = |metric, measured, limit| {
            checks.push(TargetCheck { workload: workload.name, subject, metric, measured, limit });
        };
        match (host, targets.cpu_ratio) {
            _ if store == Store::DelayedPostgres => continue,
            (_, None) => {}
            (Host::Http, Some(limit)) => {
                add_check("CPU, × baseline", cpu(subject)? / cpu(http_baseline)?, limit);
            }
            (_, Some(ratio)) => {
                // A host may add to its empty runtime what the HTTP target adds to bare hyper.
                let allowed = ratio * cpu(http_baseline)? - cpu(Subject::Empty(Host::Http))?;
                add_check("CPU added, µs", cpu(subject)? - cpu(Subject::Empty(host))?, allowed);
            }
        }
        if host == Host::Http
            && let Some(limit) = targets.latency_ratio
        {
            add_check(
                "p50 sequential, × baseline",
                latency(subject)? / latency(http_baseline)?,
                limit,
            );
        }
        if store == Store::Sqlite
            && let Some(limit) = targets.slowdown
        {
            let rate = |subject| samples.get_median(subject, |load| load.per_second);
            add_check("Baseline's calls/s, × ours", rate(http_baseline)? / rate(subject)?, limit);
        }
        if let Some(limit) = targets.resident_mib {
            let resident = samples.get_median(subject, |load| load.resident_mib)?;
            add_check("RSS, MiB", resident, limit);
        }
    }
    Ok(checks)
}

/// Stores a minted key's CPU in `minted_cpu`, or checks a token's CPU against it.
pub(super) fn check_credential(
    workload: &Workload,
    minted_cpu: &mut Option<f64>,
    samples: &Samples<Load>,
) -> Result<Option<TargetCheck>> {
    let subject = Subject::Gateway(Build::Current, Host::Http, Store::Sqlite);
    let cpu = || samples.get_median(subject, |load| load.cpu);
    Ok(match (workload.credential, *minted_cpu) {
        (Credential::Minted, _) => {
            *minted_cpu = Some(cpu()?);
            None
        }
        (Credential::AccessToken | Credential::Jwt, Some(minted)) => Some(TargetCheck {
            workload: workload.name,
            subject,
            metric: "CPU, × minted key",
            measured: cpu()? / minted,
            limit: TOKEN_CPU_RATIO,
        }),
        _ => None,
    })
}

/// `None` if Vercel, which the target is stated for, was filtered out.
pub(super) fn check_cold_start(
    workload: &Workload,
    added_ms: f64,
    samples: &Samples<ColdStart>,
) -> Result<Option<TargetCheck>> {
    let subject = Subject::Gateway(Build::Current, Host::Vercel, Store::Log);
    if samples.iter_subjects().all(|measured| measured != subject) {
        return Ok(None);
    }
    let time = |subject| samples.get_median(subject, |cold| cold.milliseconds);
    Ok(Some(TargetCheck {
        workload: workload.name,
        subject,
        metric: "Cold start added, ms",
        measured: time(subject)? - time(Subject::Empty(Host::Vercel))?,
        limit: added_ms,
    }))
}
