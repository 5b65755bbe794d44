//! The command line.

mod peer;

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use self::peer::Peer;
use crate::host::Host;
use crate::workload::{WORKLOADS, Workload};

/// Measures the gateway and its baselines and prints Markdown tables.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo bench --bench gateway --")]
pub(crate) struct Options {
    /// Only these hosts
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<Host>,

    /// Only these workloads
    #[arg(long = "workload", value_name = "NAME", value_delimiter = ',', value_parser = build_workload_parser())]
    workloads: Vec<String>,

    /// How long each round's load lasts
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "1", value_parser = parse_seconds)]
    pub(crate) duration: Duration,

    /// How many rounds of load to take the median of
    #[arg(long, default_value = "3")]
    pub(crate) rounds: NonZeroUsize,

    /// How many cold starts to take the median of
    #[arg(long, default_value = "51")]
    pub(crate) spawns: NonZeroUsize,

    /// How many requests are in flight under load; a Lambda instance takes only one
    #[arg(long, default_value = "32")]
    pub(crate) connections: NonZeroU16,

    /// Runs every workload once and briefly, only to verify the responses
    #[arg(long, conflicts_with_all = ["duration", "rounds", "spawns"])]
    pub(crate) quick: bool,

    /// Takes the gateway's binaries from this directory, and the baselines from its `examples` if
    /// present
    #[arg(long, value_name = "DIR")]
    pub(crate) gateway_dir: Option<PathBuf>,

    /// Also measures the `governed-mcp` and `governed-mcp-function` of another build in this
    /// directory
    #[arg(long = "compare", value_name = "DIR")]
    pub(crate) compare_dir: Option<PathBuf>,

    /// Also measures with this database, as `postgres://USER:PASSWORD@HOST:PORT/DATABASE`
    #[arg(long, value_name = "URL")]
    pub(crate) postgres: Option<String>,

    /// Serves the upstream at `http://127.0.0.1:PORT/mcp`, for a peer to be pointed at
    #[arg(long, value_name = "PORT")]
    pub(crate) upstream_port: Option<u16>,

    #[command(flatten)]
    pub(crate) peer: Option<Peer>,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    pub(crate) fn from_command_line() -> Self {
        let mut options = Self::parse();
        if options.quick {
            options.duration = Duration::from_millis(50);
            options.rounds = NonZeroUsize::MIN;
            options.spawns = NonZeroUsize::MIN;
        }
        options
    }

    pub(crate) fn is_selected(&self, workload: &Workload) -> bool {
        let is_named = self.workloads.iter().any(|name| name == workload.name);
        (is_named || self.workloads.is_empty())
            && self.get_selected_hosts(workload).next().is_some()
    }

    /// Returns the hosts of `workload` that `--host` selects.
    pub(crate) fn get_selected_hosts(&self, workload: &Workload) -> impl Iterator<Item = Host> {
        let hosts = workload.hosts.iter().copied();
        hosts.filter(|host| self.hosts.is_empty() || self.hosts.contains(host))
    }
}

fn build_workload_parser() -> PossibleValuesParser {
    let describe = |workload: &Workload| PossibleValue::new(workload.name).help(workload.title);
    PossibleValuesParser::new(WORKLOADS.iter().map(describe))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
