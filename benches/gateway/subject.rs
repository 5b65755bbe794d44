//! The programs that are compared.

use std::fmt;

use crate::fixture::store::Store;
use crate::host::Host;
use crate::options::Options;
use crate::workload::{Goal, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A hyper proxy that parses nothing.
    BareProxy,
    /// The bare proxy as a Lambda function, which measures the cost of forwarding on that host.
    LambdaProxy,
    /// The host's runtime with a fixed response.
    Empty(Host),
    Gateway(Build, Host, Store),
    Peer,
}

/// Selects the gateway binaries that a subject runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    Current,
    /// The binaries in the `--compare` directory.
    Compared,
}

impl Subject {
    /// Lists the subjects of `workload`, each baseline before the subjects compared with it.
    pub(crate) fn list_all(workload: &Workload, options: &Options) -> Vec<Self> {
        let mut subjects = Vec::new();
        let mut add = |subject| {
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        };
        for host in options.get_selected_hosts(workload) {
            if host != Host::Http && matches!(workload.goal, Goal::Load(_)) {
                // The other hosts' CPU targets derive from these two baselines.
                add(Self::Empty(Host::Http));
                add(Self::baseline_for(Host::Http, workload));
            }
            add(Self::baseline_for(host, workload));
            if host == Host::Lambda && workload.is_proxyable() {
                add(Self::LambdaProxy);
            }
            for &store in workload
                .stores
                .iter()
                .filter(|store| store.is_available(host, options.postgres.is_some()))
            {
                add(Self::Gateway(Build::Current, host, store));
                if options.compare_dir.is_some() {
                    add(Self::Gateway(Build::Compared, host, store));
                }
            }
            if host == Host::Http && options.peer.is_some() && workload.is_proxyable() {
                add(Self::Peer);
            }
        }
        subjects
    }

    /// Returns the baseline that a gateway on `host` is compared with.
    pub(crate) fn baseline_for(host: Host, workload: &Workload) -> Self {
        if host == Host::Http && workload.is_proxyable() {
            Self::BareProxy
        } else {
            Self::Empty(host)
        }
    }

    pub(crate) fn is_baseline(self) -> bool {
        matches!(self, Self::BareProxy | Self::Empty(_))
    }

    pub(crate) fn host(self) -> Host {
        match self {
            Self::BareProxy | Self::Peer => Host::Http,
            Self::LambdaProxy => Host::Lambda,
            Self::Empty(host) | Self::Gateway(_, host, _) => host,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: ", self.host().name())?;
        match self {
            Self::BareProxy | Self::LambdaProxy => write!(formatter, "bare proxy"),
            Self::Empty(Host::Http) => write!(formatter, "bare hyper"),
            Self::Empty(Host::Stdio) => write!(formatter, "line echo"),
            Self::Empty(Host::Vercel | Host::Lambda) => write!(formatter, "empty function"),
            Self::Gateway(Build::Current, _, store) => {
                write!(formatter, "gateway, {}", store.name())
            }
            Self::Gateway(Build::Compared, _, store) => {
                write!(formatter, "compared gateway, {}", store.name())
            }
            Self::Peer => write!(formatter, "peer"),
        }
    }
}
