//! One run of one subject's process, in which every response is verified.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use crate::fixture::store::Store;
use crate::host::{Client, Instance};
use crate::protocol::expected::Expected;
use crate::setup::case::Case;
use crate::subject::Subject;
use crate::workload::Action;

/// The timeout for a subject to start or respond. It exceeds the gateway's timeouts, whose errors
/// are more specific.
const SUBJECT_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug)]
pub(crate) struct Trial<'a> {
    case: &'a Case<'a>,
    subject: Subject,
    expected: Expected,
    instance: Instance,
    first_response_at: Instant,
    response_count: u32,
    records_before: u32,
}

impl<'a> Trial<'a> {
    /// Starts `subject` and checks the fields of its first response.
    pub(crate) async fn begin(
        case: &'a Case<'a>,
        subject: Subject,
        client_count: u16,
    ) -> Result<Self> {
        let expected = case.build_expected(subject)?;
        case.harness.upstream.take_call_count();
        let records_before = match subject {
            Subject::Gateway(_, _, store) if store != Store::Log => case.count_records(store)?,
            _ => 0,
        };
        let starting = timeout(SUBJECT_TIMEOUT, case.start(subject, client_count));
        let mut instance = starting.await.context("timed out starting the subject")??;

        let client = instance.clients.first_mut().context("the instance has no clients")?;
        let response = timeout(SUBJECT_TIMEOUT, client.send_request()).await;
        let first_response_at = Instant::now();
        expected.check_fields(&response.context("timed out waiting for the first response")??)?;
        Ok(Self {
            case,
            subject,
            expected,
            instance,
            first_response_at,
            response_count: 1,
            records_before,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.instance.pid
    }

    /// Returns the time from the spawn to the first response.
    pub(crate) fn get_cold_start_time(&self) -> Result<Duration> {
        let process = self.instance.process.as_ref();
        Ok(self.first_response_at
            - process.context("the benchmark did not spawn the subject")?.spawned_at)
    }

    /// Keeps up to `client_count` requests in flight, and returns the latency of each.
    pub(crate) async fn run_load(
        &mut self,
        client_count: u16,
        duration: Duration,
    ) -> Result<Vec<Duration>> {
        let deadline = Instant::now() + duration;
        let clients = self.instance.clients.iter_mut().take(client_count.into());
        let running: FuturesUnordered<_> =
            clients.map(|client| send_until(deadline, client, &self.expected)).collect();
        let finishing = timeout(duration + SUBJECT_TIMEOUT, running.try_concat());
        let latencies: Vec<_> =
            finishing.await.context("timed out waiting for a response under load")??;
        self.response_count += u32::try_from(latencies.len())?;
        Ok(latencies)
    }

    /// Checks that no work was skipped: each call reached the upstream and the ledger.
    pub(crate) fn finish(self) -> Result<()> {
        let action = self.case.workload.action;
        let calls = self.response_count;
        let is_proxied = matches!(action, Action::ProxiedCall { .. });
        if is_proxied && !matches!(self.subject, Subject::Empty(_)) {
            let upstream_calls = self.case.harness.upstream.take_call_count();
            ensure!(upstream_calls == calls, "the upstream ran {upstream_calls} of {calls} calls");
        }
        if let Subject::Gateway(_, _, store) = self.subject
            && (is_proxied || matches!(action, Action::BuiltInCall { .. } | Action::Propose { .. }))
        {
            let records = self.case.count_records(store)? - self.records_before;
            ensure!(records >= calls, "{records} records for {calls} calls");
        }
        Ok(())
    }
}

/// Sends at least one request, even if `deadline` has passed.
async fn send_until(
    deadline: Instant,
    client: &mut Client,
    expected: &Expected,
) -> Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    loop {
        let sent_at = Instant::now();
        let response = client.send_request().await?;
        let received_at = Instant::now();
        expected.check_bytes(&response)?;
        latencies.push(received_at - sent_at);
        if received_at >= deadline {
            return Ok(latencies);
        }
    }
}
