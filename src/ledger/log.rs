//! The log-only ledger: records go to a standard stream, for the platform's log drain.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::chain::{Actor, Chain};
use super::{LedgerEntry, LedgerError, Receipt};
use crate::crypto::MacKey;
use crate::log::{Output, STDERR, WriteFailures, get_stdout};
use crate::time::{Clock, Time};

/// Calls fail once the stream has accepted no data for this long. Their records stay queued.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(crate) enum LogStream {
    Stdout,
    Stderr,
}

#[derive(Debug)]
pub(crate) struct LogLedger {
    key: MacKey,
    output: &'static Output,
    clock: Clock,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    chains: BTreeMap<String, Chain>,
    buffer: Vec<u8>,
    /// The output's failures at the time when `chains` were started.
    failures: WriteFailures,
}

impl LogLedger {
    pub(crate) fn new(key: MacKey, stream: LogStream, clock: Clock) -> Self {
        let output = match stream {
            LogStream::Stdout => get_stdout(),
            LogStream::Stderr => &STDERR,
        };
        Self { key, output, clock, state: Mutex::default() }
    }

    /// Returns the last entry's receipt once all of them are written.
    pub(crate) async fn write_entries(
        &self,
        org: &str,
        actor: &Actor,
        entries: &[LedgerEntry],
    ) -> Result<Receipt, LedgerError> {
        let failures_before = self.output.check_capacity().map_err(LedgerError::Log)?;
        let receipt = {
            let mut state = self.state.lock();
            state.restart_chains_if_failed(failures_before);
            state.append(&self.key, org, actor, entries, self.clock.now())?
        };
        // Lets the requests that are ready append too, so that they share one write.
        tokio::task::yield_now().await;
        self.state.lock().flush(self.output);
        let failures =
            self.output.wait_for_records(STALL_TIMEOUT).await.map_err(LedgerError::Log)?;
        match failures {
            Some((_, kind)) if failures != failures_before => Err(LedgerError::Log(kind)),
            _ => Ok(receipt),
        }
    }
}

impl State {
    fn append(
        &mut self,
        key: &MacKey,
        org: &str,
        actor: &Actor,
        entries: &[LedgerEntry],
        now: Time,
    ) -> Result<Receipt, LedgerError> {
        let chain = match self.chains.get_mut(org) {
            Some(chain) => chain,
            None => self.chains.entry(org.to_owned()).or_insert(Chain::new()?),
        };
        for entry in entries {
            chain.append(key, org, actor, entry, now, &mut self.buffer);
        }
        Ok(chain.head)
    }

    fn flush(&mut self, output: &'static Output) {
        if !self.buffer.is_empty() {
            output.write_records(&self.buffer);
            self.buffer.clear();
        }
    }

    /// A failure may have lost records or truncated a line, so this starts new chains on a new line.
    fn restart_chains_if_failed(&mut self, failures: WriteFailures) {
        if failures > self.failures {
            self.failures = failures;
            self.chains.clear();
            self.buffer.push(b'\n');
        }
    }
}
