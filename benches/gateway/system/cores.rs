//! Pins the process under test to one core and the benchmark to another.

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const CURRENT_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cores {
    pub(crate) load: usize,
    pub(crate) subject: usize,
}

impl Cores {
    /// Pins this thread to its first allowed core, and reserves the last for the subject.
    pub(crate) fn pin_load_thread() -> Result<Self> {
        let allowed = get_allowed_cores(CURRENT_THREAD)?;
        let (&load, &subject) =
            allowed.first().zip(allowed.last()).context("the CPU affinity mask is empty")?;
        pin_current_thread(load)?;
        Ok(Self { load, subject })
    }

    /// Runs `spawn` on the subject's core, so that a child is pinned from its first instruction.
    pub(crate) fn run_on_subject_core<T>(self, spawn: impl FnOnce() -> T) -> Result<T> {
        pin_current_thread(self.subject)?;
        let spawned = spawn();
        pin_current_thread(self.load)?;
        Ok(spawned)
    }

    /// Fails unless process `pid` is pinned to the subject's core, as the gateway is.
    pub(crate) fn require_pinned(self, pid: u32) -> Result<()> {
        let allowed = get_allowed_cores(Pid::from_raw(pid.try_into()?))
            .with_context(|| format!("cannot inspect process {pid}"))?;
        let core = self.subject;
        ensure!(
            allowed == [core],
            "process {pid} is not pinned: start it with `taskset --cpu-list {core}`"
        );
        Ok(())
    }
}

fn get_allowed_cores(pid: Pid) -> Result<Vec<usize>> {
    let set = sched_getaffinity(pid)?;
    let cores = 0..CpuSet::count();
    Ok(cores.filter(|&core| set.is_set(core) == Ok(true)).collect())
}

fn pin_current_thread(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core)?;
    Ok(sched_setaffinity(CURRENT_THREAD, &set)?)
}
