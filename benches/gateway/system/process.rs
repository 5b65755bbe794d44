//! A process under test, and its CPU and memory usage.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::cores::Cores;

/// A pinned child, killed when dropped.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    pub(crate) spawned_at: Instant,
}

impl Process {
    /// Consumes the command, which closes our copies of the child's pipes.
    pub(crate) fn spawn(mut command: Command, cores: Cores) -> Result<Self> {
        let spawned = cores.run_on_subject_core(|| {
            let spawned_at = Instant::now();
            command.spawn().map(|child| Self { child, spawned_at })
        })?;
        spawned.with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            // Reaps the child. The exit status of a killed process is irrelevant.
            let _ = self.child.wait();
        }
    }
}

/// User and system time to the nanosecond, including that of threads which have ended.
pub(crate) fn read_cpu_time(pid: u32) -> Result<Duration> {
    let clock = clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?;
    Ok(clock.now()?.into())
}

/// Includes the mapped pages of the executable, which its processes share.
pub(crate) fn read_resident_mib(pid: u32) -> Result<f64> {
    read_status_mib(pid, "VmRSS:")
}

/// Anonymous memory, which is the cost of one additional process.
pub(crate) fn read_private_mib(pid: u32) -> Result<f64> {
    read_status_mib(pid, "RssAnon:")
}

fn read_status_mib(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_circumfix(field, "kB"))
        .with_context(|| format!("process {pid} has no `{field}` field: it has exited"))?;
    Ok(kib.trim().parse::<f64>()? / 1024.0)
}
