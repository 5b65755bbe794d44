//! OpenTelemetry traces and metrics, named by the semantic conventions for MCP. If no endpoint is
//! configured, a request pays only for one `Option` check.

mod collector;
mod otlp;
mod settings;
mod trace;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join;
use parking_lot::Mutex;

pub(crate) use trace::TraceParent;

use self::otlp::Histogram;
use self::settings::Settings;
use crate::config::Env;
use crate::http_client::HttpClient;
use crate::time::{Clock, Time};

const BATCH_DELAY: Duration = Duration::from_secs(1);
/// A batch drops spans beyond this while the collector is slow. They still count in the metrics.
const MAX_SPANS: usize = 8_192;

#[derive(Debug)]
pub(crate) struct Telemetry {
    settings: Settings,
    clock: Clock,
    batch: Mutex<Option<Batch>>,
    /// Serializes flushes, so that a flush returns only after all earlier spans have been sent.
    flush_lock: tokio::sync::Mutex<()>,
}

/// The attributes of a metric. Each has low cardinality, and none is text that a caller chose.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Operation {
    pub(crate) method: &'static str,
    pub(crate) tool: Option<String>,
    pub(crate) revision: &'static str,
    pub(crate) transport: &'static str,
    pub(crate) failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Failure {
    /// A JSON-RPC error with this code.
    Rpc(i64),
    /// A result with `isError`.
    Tool,
}

/// One completed MCP request.
#[derive(Debug)]
pub(crate) struct Span {
    pub(crate) operation: Operation,
    pub(crate) parent: Option<TraceParent>,
    pub(crate) start_time: Time,
    pub(crate) duration: Duration,
    pub(crate) request_id: String,
    pub(crate) principal: String,
}

#[derive(Debug)]
struct Batch {
    start_time: Time,
    spans: Vec<Span>,
    durations: BTreeMap<Operation, Histogram>,
}

impl Telemetry {
    /// Returns `None` unless `env` configures a collector.
    pub(crate) fn new(
        env: &Env,
        client: &'static HttpClient,
        clock: Clock,
    ) -> Option<&'static Self> {
        let settings = Settings::from_env(env, client)?;
        Some(Box::leak(Box::new(Self {
            settings,
            clock,
            batch: Mutex::default(),
            flush_lock: tokio::sync::Mutex::default(),
        })))
    }

    /// Adds `span` to the current batch. The first span of a batch schedules its flush.
    pub(crate) fn record_span(&'static self, span: Span) {
        let mut batch = self.batch.lock();
        let batch = batch.get_or_insert_with(|| {
            tokio::spawn(async {
                tokio::time::sleep(BATCH_DELAY).await;
                self.flush().await;
            });
            Batch { start_time: span.start_time, spans: Vec::new(), durations: BTreeMap::new() }
        });
        match batch.durations.get_mut(&span.operation) {
            Some(histogram) => histogram.add_sample(span.duration),
            None => {
                batch
                    .durations
                    .entry(span.operation.clone())
                    .or_default()
                    .add_sample(span.duration);
            }
        }
        if batch.spans.len() < MAX_SPANS
            && self.settings.traces.is_some()
            && self.settings.sampler.should_sample(span.parent)
        {
            batch.spans.push(span);
        }
    }

    /// Exports the current batch. A collector's error is only logged.
    pub(crate) async fn flush(&self) {
        let _guard = self.flush_lock.lock().await;
        let Some(Batch { start_time, spans, durations }) = self.batch.lock().take() else { return };
        let Settings { traces, metrics, resource, .. } = &self.settings;
        let export_traces = async {
            if let Some(collector) = traces
                && !spans.is_empty()
            {
                collector.export_payload(&otlp::encode_traces(resource, &spans)).await;
            }
        };
        let export_metrics = async {
            if let Some(collector) = metrics {
                let interval = start_time..self.clock.now();
                let payload = otlp::encode_metrics(resource, interval, &durations);
                collector.export_payload(&payload).await;
            }
        };
        join(export_traces, export_metrics).await;
    }
}
