//! CPU affinity and child processes.

pub(crate) mod cores;
pub(crate) mod process;
