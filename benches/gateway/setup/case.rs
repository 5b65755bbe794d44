//! A prepared workload: each subject's command, request and expected response.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::deployment::Deployment;
use super::harness::Harness;
use crate::fixture::catalog::{self, DEFAULT_CATALOG_SIZE};
use crate::fixture::ids::{BUILT_IN_TOOL, SERVER};
use crate::fixture::spend;
use crate::fixture::store::Store;
use crate::fixture::upstream::{self, UpstreamKind};
use crate::host::{Host, Instance, Launch};
use crate::protocol::expected::Expected;
use crate::protocol::request::{FIRST_ID, Request};
use crate::subject::Subject;
use crate::workload::{Action, Workload};

/// The generated tools have a small vocabulary, so each query word matches most. One is misspelt.
const SEARCH_QUERY: &str = "search the open invoices of a custmer by project and label";

#[derive(Debug)]
pub(crate) struct Case<'a> {
    pub(crate) harness: &'a Harness,
    pub(crate) workload: &'a Workload,
    pub(crate) deployment: Deployment,
    pub(super) bearer_token: String,
}

impl Case<'_> {
    /// Starts `subject`, or connects to the peer, and returns once it accepts requests.
    pub(crate) async fn start(&self, subject: Subject, connections: u16) -> Result<Instance> {
        self.start_with_request(subject, self.build_request(subject), connections).await
    }

    pub(crate) async fn start_with_request(
        &self,
        subject: Subject,
        request: Request,
        connections: u16,
    ) -> Result<Instance> {
        let Some(command) = self.build_command(subject)? else {
            let peer = self.harness.options.peer.as_ref().context("`--peer` is not set")?;
            return Instance::attach(&peer.endpoint, peer.pid, &request, connections).await;
        };
        let launch = Launch { command, cores: self.harness.cores, request, connections };
        subject.host().start(launch).await
    }

    pub(crate) fn build_expected(&self, subject: Subject) -> Result<Expected> {
        Ok(match (subject, self.workload.action) {
            (Subject::Empty(Host::Stdio), _) => {
                Expected::Suffix(self.build_request(subject).body_after_id)
            }
            (Subject::Empty(_), _) => Expected::Suffix(self.build_fixed_response()?),
            (_, Action::ProxiedCall { bytes, .. } | Action::BuiltInCall { bytes }) => {
                Expected::Text(generate_message(bytes))
            }
            (_, Action::FullList) => {
                Expected::Tools(catalog::generate_tools(self.get_catalog_size()))
            }
            (_, Action::Search) => Expected::Text(format!("{SERVER}__")),
            (_, Action::Propose { .. }) => Expected::Proposal,
            (_, Action::DefaultList) => Expected::ToolName("context_need"),
        })
    }

    /// Counts the records that the latest process logged, or all records in a durable `store`.
    pub(crate) fn count_records(&self, store: Store) -> Result<u32> {
        if store != Store::Log {
            // This thread runs the delay proxy, so blocking on a process that uses it would
            // deadlock.
            let store = if store == Store::DelayedPostgres { Store::Postgres } else { store };
            let mut export = self.deployment.build_gateway_command(
                &self.harness.binaries.current.cli,
                store.get_env_var(self.harness.database.as_ref()),
            )?;
            ensure!(export.args(["audit", "export"]).status()?.success(), "`audit export` failed");
        }
        self.deployment.count_records()
    }

    /// `None` for the peer, which is already running. The HTTP host appends an address.
    fn build_command(&self, subject: Subject) -> Result<Option<Command>> {
        let binaries = &self.harness.binaries;
        let upstream_url =
            self.harness.upstream.get_url(self.workload.upstream_kind, self.get_catalog_size());
        let (program, arguments): (_, &[&str]) = match subject {
            Subject::Peer => return Ok(None),
            Subject::BareProxy => (&binaries.local_baseline, &["proxy", &upstream_url]),
            Subject::LambdaProxy => (&binaries.lambda_baseline, &[&upstream_url]),
            Subject::Empty(Host::Http) => (&binaries.local_baseline, &["fixed"]),
            Subject::Empty(Host::Stdio) => (&binaries.local_baseline, &["echo"]),
            Subject::Empty(Host::Vercel) => (&binaries.vercel_baseline, &[]),
            Subject::Empty(Host::Lambda) => (&binaries.lambda_baseline, &[]),
            Subject::Gateway(build, host, _) => {
                let gateway = binaries.get_gateway(build)?;
                match host {
                    Host::Http => (&gateway.cli, &["serve", "--listen"]),
                    Host::Stdio => (&gateway.cli, &["stdio"]),
                    Host::Vercel | Host::Lambda => (&gateway.function, &[]),
                }
            }
        };
        let limits_descriptors = self.workload.upstream_kind == UpstreamKind::Slow;
        let executable = if limits_descriptors { Path::new("/usr/bin/prlimit") } else { program };
        let mut command = match subject {
            Subject::Gateway(_, _, store) => self.deployment.build_gateway_command(
                executable,
                store.get_env_var(self.harness.database.as_ref()),
            )?,
            _ => self.deployment.build_command(executable)?,
        };
        if limits_descriptors {
            command.arg("--nofile=1024").arg(program);
        }
        if let Subject::Empty(_) = subject {
            let response_path =
                self.deployment.write_file("response.json", &self.build_fixed_response()?)?;
            command.env("BASELINE_RESPONSE", response_path);
        }
        command.args(arguments);
        Ok(Some(command))
    }

    fn build_request(&self, subject: Subject) -> Request {
        let revision = self.workload.revision;
        let peer = if subject == Subject::Peer { self.harness.options.peer.as_ref() } else { None };
        let mut request = match self.workload.action {
            Action::ProxiedCall { tool, bytes } => {
                let name = match peer {
                    Some(peer) => peer.get_tool_name(tool),
                    None if matches!(subject, Subject::Gateway(..)) => format!("{SERVER}__{tool}"),
                    None => tool.to_owned(),
                };
                let request = Request::new_call(revision, &name, &generate_message(bytes));
                if self.workload.upstream_kind == UpstreamKind::Stream {
                    request.with_progress_token()
                } else {
                    request
                }
            }
            Action::BuiltInCall { bytes } => {
                Request::new_call(revision, BUILT_IN_TOOL, &generate_message(bytes))
            }
            Action::Search => Request::new_search(revision, SEARCH_QUERY),
            Action::FullList => Request::new_list(revision, peer.is_none().then_some("full")),
            Action::DefaultList => Request::new_list(revision, None),
            Action::Propose { shares_mandate, .. } => {
                return spend::build_proposal_request(shares_mandate);
            }
        };
        match peer {
            Some(peer) => request.headers.extend_from_slice(&peer.headers),
            None => request = request.with_bearer_token(&self.bearer_token),
        }
        request
    }

    /// Builds an empty function's response, with the same payload as the upstream's.
    fn build_fixed_response(&self) -> Result<String> {
        let id = FIRST_ID.to_string();
        match self.workload.action {
            Action::ProxiedCall { bytes, .. } | Action::BuiltInCall { bytes } => {
                Ok(upstream::format_echo_response(&id, &generate_message(bytes)))
            }
            Action::FullList => {
                self.harness.upstream.format_list_response(&id, self.get_catalog_size(), 0)
            }
            Action::DefaultList | Action::Search | Action::Propose { .. } => {
                Ok(upstream::format_response(&id, r#"{"tools":[]}"#))
            }
        }
    }

    fn get_catalog_size(&self) -> usize {
        self.workload.catalog_size.unwrap_or(DEFAULT_CATALOG_SIZE)
    }
}

/// Generates alphanumeric ASCII, which is unchanged by any depth of JSON escaping.
fn generate_message(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(0);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}
