//! Records refusals at a bounded rate, so that a caller who is allowed nothing cannot fill the store.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::RequestContext;
use super::storage::Storage;
use crate::auth::Caller;
use crate::error::DenialReason;
use crate::ledger::{Actor, Event, LedgerEntry};
use crate::log::FailureCounter;
use crate::text::truncate;

const WINDOW: Duration = Duration::from_mins(1);
/// For each caller, event and reason. Further refusals in the window are only counted.
const MAX_RECORDS_PER_WINDOW: u32 = 500;
const SUMMARY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: usize = 300;

static RECORD_FAILURES: FailureCounter = FailureCounter::new("recording a refused request");

#[derive(Debug)]
pub(crate) struct DenialThrottle {
    storage: &'static Storage,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    window_start: Instant,
    record_counts: HashMap<Key, u32>,
    summaries: HashMap<Key, Summary>,
}

/// With the reason in the key, a burst of one kind of refusal hides no other kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    binding: String,
    event: Event,
    reason: DenialReason,
}

/// The inputs of the one record that replaces `suppressed` records.
#[derive(Debug, Serialize)]
struct Summary {
    #[serde(skip)]
    org: String,
    #[serde(skip)]
    actor: Actor,
    reason: DenialReason,
    suppressed: u64,
}

/// The inputs of `request.denied`.
#[derive(Serialize)]
struct DeniedRequest<'a> {
    request: &'a str,
    reason: DenialReason,
}

/// `request` is the HTTP method and path, or the MCP method. The request is refused whether or not its
/// record can be written.
pub(crate) async fn record_denied_request(
    context: &RequestContext,
    caller: &Caller,
    request: &str,
    reason: DenialReason,
) {
    if context.runtime().denials.try_acquire(caller, Event::REQUEST_DENIED, reason) {
        let inputs = DeniedRequest { request: truncate(request, MAX_REQUEST_BYTES), reason };
        let entry = LedgerEntry::new(Event::REQUEST_DENIED, &inputs);
        RECORD_FAILURES.record_if_error(context.commit(caller, entry.into()).await);
    }
}

impl DenialThrottle {
    pub(super) fn new(storage: &'static Storage) -> Self {
        let state = State {
            window_start: Instant::now(),
            record_counts: HashMap::default(),
            summaries: HashMap::default(),
        };
        Self { storage, state: Mutex::new(state) }
    }

    /// Whether the refusal gets a record of its own. If not, the next summary counts it.
    pub(crate) fn try_acquire(
        self: &Arc<Self>,
        caller: &Caller,
        event: Event,
        reason: DenialReason,
    ) -> bool {
        let key = Key { binding: caller.binding.clone(), event, reason };
        let mut state = self.state.lock();
        if state.window_start.elapsed() >= WINDOW {
            state.window_start = Instant::now();
            state.record_counts.clear();
        }
        let record_count = state.record_counts.entry(key.clone()).or_default();
        if *record_count < MAX_RECORDS_PER_WINDOW {
            *record_count += 1;
            return true;
        }
        if state.summaries.is_empty() {
            let throttle = Arc::clone(self);
            tokio::spawn(async move {
                sleep(SUMMARY_INTERVAL).await;
                throttle.flush().await;
            });
        }
        let summary = state.summaries.entry(key).or_insert_with(|| Summary {
            org: caller.org().to_owned(),
            actor: caller.actor.clone(),
            reason,
            suppressed: 0,
        });
        summary.suppressed += 1;
        false
    }

    pub(super) async fn flush(&self) {
        let summaries = std::mem::take(&mut self.state.lock().summaries);
        for (key, summary) in summaries {
            let entry = LedgerEntry::new(key.event, &summary);
            let committed = match self.storage {
                Storage::Log(log) => {
                    log.write_entries(&summary.org, &summary.actor, &[entry]).await.map(drop)
                }
                Storage::Store(ledgers) => {
                    let ledger = &ledgers.get_or_open(&summary.org).ledger;
                    ledger.commit(&summary.actor, entry.into()).await.map(drop)
                }
            };
            RECORD_FAILURES.record_if_error(committed);
        }
    }
}
