//! The input and output of each host's `start` function.

use std::process::Command;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::protocol::request::Request;
use crate::system::cores::Cores;
use crate::system::process::Process;

/// A program to start, and the request that each of its clients will repeat.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) command: Command,
    pub(crate) cores: Cores,
    pub(crate) request: Request,
    pub(crate) connections: u16,
}

/// A started process with clients of one host's type.
#[derive(Debug)]
pub(super) struct Started<C> {
    pub(super) process: Process,
    pub(super) clients: Vec<C>,
    pub(super) host_tasks: JoinSet<Result<()>>,
}
