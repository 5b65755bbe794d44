//! OTLP's JSON encoding, in which 64-bit numbers are strings and ids are hexadecimal.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Failure, Operation, Span};
use crate::crypto;
use crate::protocol::GATEWAY;
use crate::time::Time;

/// The bucket boundaries that the semantic conventions recommend.
const BUCKET_BOUNDS_SECONDS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const KIND_SERVER: u8 = 2;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;
/// An instance may be stopped before it can export a cumulative total.
const TEMPORALITY_DELTA: u8 = 1;

#[derive(Debug, Default)]
pub(super) struct Histogram {
    bucket_counts: [u64; BUCKET_BOUNDS_SECONDS.len() + 1],
    sum: Duration,
}

impl Histogram {
    pub(super) fn add_sample(&mut self, duration: Duration) {
        self.sum += duration;
        let index = BUCKET_BOUNDS_SECONDS.partition_point(|&bound| bound < duration.as_secs_f64());
        if let Some(count) = self.bucket_counts.get_mut(index) {
            *count += 1;
        }
    }
}

pub(super) fn encode_traces(resource: &BTreeMap<String, String>, spans: &[Span]) -> Value {
    let spans: Vec<_> = spans.iter().filter_map(encode_span).collect();
    json!({
        "resourceSpans": [{
            "resource": encode_resource(resource),
            "scopeSpans": [{ "scope": GATEWAY, "spans": spans }],
        }],
    })
}

pub(super) fn encode_metrics(
    resource: &BTreeMap<String, String>,
    interval: Range<Time>,
    durations: &BTreeMap<Operation, Histogram>,
) -> Value {
    let mut data_points = Vec::with_capacity(durations.len());
    for (operation, Histogram { bucket_counts, sum }) in durations {
        data_points.push(json!({
            "attributes": encode_attributes(list_attributes(operation)),
            "startTimeUnixNano": format_nanoseconds(interval.start),
            "timeUnixNano": format_nanoseconds(interval.end),
            "count": bucket_counts.iter().sum::<u64>().to_string(),
            "sum": sum.as_secs_f64(),
            "bucketCounts": bucket_counts.map(|count| count.to_string()),
            "explicitBounds": BUCKET_BOUNDS_SECONDS,
        }));
    }
    let metric = json!({
        "name": "mcp.server.operation.duration",
        "unit": "s",
        "histogram": { "aggregationTemporality": TEMPORALITY_DELTA, "dataPoints": data_points },
    });
    json!({
        "resourceMetrics": [{
            "resource": encode_resource(resource),
            "scopeMetrics": [{ "scope": GATEWAY, "metrics": [metric] }],
        }],
    })
}

/// Returns `None` if the random number generator fails.
fn encode_span(span: &Span) -> Option<Value> {
    let operation = &span.operation;
    let trace_id = match span.parent {
        Some(parent) => parent.trace_id,
        None => crypto::generate_random_bytes().ok()?,
    };
    let name = match &operation.tool {
        Some(tool) => format!("{} {tool}", operation.method),
        None => operation.method.to_owned(),
    };
    let mut attributes = list_attributes(operation);
    attributes.push(("jsonrpc.request.id", span.request_id.clone()));
    attributes.push(("enduser.id", span.principal.clone()));
    Some(json!({
        "traceId": trace_id,
        "spanId": crypto::generate_random_bytes::<8>().ok()?,
        "parentSpanId": span.parent.map_or_default(|parent| parent.span_id.to_string()),
        "name": name,
        "kind": KIND_SERVER,
        "startTimeUnixNano": format_nanoseconds(span.start_time),
        "endTimeUnixNano": format_nanoseconds(span.start_time.saturating_add(span.duration)),
        "attributes": encode_attributes(attributes),
        "status": { "code": if operation.failure.is_some() { STATUS_ERROR } else { STATUS_UNSET } },
    }))
}

fn list_attributes(operation: &Operation) -> Vec<(&'static str, String)> {
    let mut attributes = vec![("mcp.method.name", operation.method.to_owned())];
    if operation.method == "tools/call" {
        attributes.push(("gen_ai.operation.name", "execute_tool".to_owned()));
    }
    if let Some(tool) = &operation.tool {
        attributes.push(("gen_ai.tool.name", tool.clone()));
    }
    attributes.push(("mcp.protocol.version", operation.revision.to_owned()));
    attributes.push(("network.transport", operation.transport.to_owned()));
    match operation.failure {
        Some(Failure::Rpc(code)) => {
            attributes.push(("error.type", code.to_string()));
            attributes.push(("rpc.response.status_code", code.to_string()));
        }
        Some(Failure::Tool) => attributes.push(("error.type", "tool_error".to_owned())),
        None => {}
    }
    attributes
}

fn encode_resource(resource: &BTreeMap<String, String>) -> Value {
    let attributes = resource.iter().map(|(key, value)| (key.as_str(), value.clone()));
    json!({ "attributes": encode_attributes(attributes) })
}

fn encode_attributes<'a>(attributes: impl IntoIterator<Item = (&'a str, String)>) -> Vec<Value> {
    attributes
        .into_iter()
        .map(|(key, value)| json!({ "key": key, "value": { "stringValue": value } }))
        .collect()
}

fn format_nanoseconds(time: Time) -> String {
    time.0.as_nanosecond().to_string()
}
