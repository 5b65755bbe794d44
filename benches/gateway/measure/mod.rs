//! Runs trials and computes their metrics.

mod trial;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::trial::Trial;
use crate::setup::case::Case;
use crate::subject::Subject;
use crate::system::process::{read_cpu_time, read_private_mib, read_resident_mib};

/// The samples of each subject, one from each round.
#[derive(Debug)]
pub(crate) struct Samples<T>(Vec<(Subject, Vec<T>)>);

/// The metrics of one round of load. Times are in microseconds.
#[derive(Debug)]
pub(crate) struct Load {
    pub(crate) per_second: f64,
    pub(crate) cpu: f64,
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    pub(crate) p50_sequential: f64,
    pub(crate) resident_mib: f64,
    pub(crate) private_mib: f64,
}

#[derive(Debug)]
pub(crate) struct ColdStart {
    pub(crate) milliseconds: f64,
    pub(crate) resident_mib: f64,
}

impl<T> Samples<T> {
    pub(crate) fn iter_subjects(&self) -> impl Iterator<Item = Subject> {
        self.0.iter().map(|(subject, _)| *subject)
    }

    pub(crate) fn get_median(&self, subject: Subject, metric: fn(&T) -> f64) -> Result<f64> {
        let found = self.0.iter().find(|(measured, _)| *measured == subject);
        let (_, samples) = found.with_context(|| format!("{subject} was not measured"))?;
        get_percentile(samples.iter().map(metric), 50)
    }
}

pub(crate) async fn measure_load(case: &Case<'_>) -> Result<Samples<Load>> {
    let options = &case.harness.options;
    let connections = case.workload.connections.unwrap_or(options.connections.get());
    let duration = options.duration;
    interleave_trials(case, options.rounds, connections, async |trial| {
        // Fills connection pools, buffers and caches.
        trial.run_load(connections, duration / 10).await?;
        let sequential = trial.run_load(1, duration / 5).await?;

        let cpu_before = read_cpu_time(trial.pid())?;
        let started_at = Instant::now();
        let loaded = trial.run_load(connections, duration).await?;
        let elapsed = started_at.elapsed();
        let cpu = read_cpu_time(trial.pid())?;

        let response_count = f64::from(u32::try_from(loaded.len())?);
        Ok(Load {
            per_second: response_count / elapsed.as_secs_f64(),
            cpu: to_microseconds(cpu.saturating_sub(cpu_before)) / response_count,
            p50: get_latency_percentile(&loaded, 50)?,
            p99: get_latency_percentile(&loaded, 99)?,
            p50_sequential: get_latency_percentile(&sequential, 50)?,
            resident_mib: read_resident_mib(trial.pid())?,
            private_mib: read_private_mib(trial.pid())?,
        })
    })
    .await
}

pub(crate) async fn measure_cold_start(case: &Case<'_>) -> Result<Samples<ColdStart>> {
    interleave_trials(case, case.harness.options.spawns, 1, async |trial| {
        Ok(ColdStart {
            milliseconds: trial.get_cold_start_time()?.as_secs_f64() * 1e3,
            resident_mib: read_resident_mib(trial.pid())?,
        })
    })
    .await
}

/// Starts a new process for each subject in each round, so that machine noise affects all equally.
async fn interleave_trials<T>(
    case: &Case<'_>,
    rounds: NonZeroUsize,
    connections: u16,
    measure: impl AsyncFn(&mut Trial<'_>) -> Result<T>,
) -> Result<Samples<T>> {
    let run_trial = async |subject| {
        let mut trial = Trial::begin(case, subject, connections).await?;
        let sample = measure(&mut trial).await?;
        trial.finish().map(|()| sample)
    };
    let subjects = Subject::list_all(case.workload, &case.harness.options);
    let mut series: Vec<_> = subjects.iter().map(|&subject| (subject, Vec::new())).collect();
    for _ in 0..rounds.get() {
        for (subject, samples) in &mut series {
            samples.push(run_trial(*subject).await.with_context(|| match subject {
                Subject::Peer => subject.to_string(),
                _ => format!("{subject}{}", case.deployment.read_diagnostics()),
            })?);
        }
    }
    Ok(Samples(series))
}

fn get_latency_percentile(latencies: &[Duration], percent: usize) -> Result<f64> {
    get_percentile(latencies.iter().copied().map(to_microseconds), percent)
}

/// Uses the nearest-rank method.
fn get_percentile(values: impl Iterator<Item = f64>, percent: usize) -> Result<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    let rank = (values.len() * percent).div_ceil(100);
    let value = values.get(rank.saturating_sub(1));
    value.copied().context("there are no samples")
}

fn to_microseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
