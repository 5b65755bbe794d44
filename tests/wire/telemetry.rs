//! Request logs, and OpenTelemetry traces and metrics.

use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::upstream::{create_json_response, create_response};
use crate::support::{
    AGENT_KEY, MockServer, TestEnvironment, Vercel, assert_contains, get_column, wait_until,
};

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

async fn start_collector() -> (MockServer, TestEnvironment) {
    let collector = MockServer::listen(None).await;
    collector.intercept(|_| Some(create_json_response("{}")));
    let environment = TestEnvironment::with_default_config()
        .with_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.origin());
    (collector, environment)
}

/// Returns the items at the JSON `pointer` in the body of every request to `path`.
fn get_exported_items(collector: &MockServer, path: &str, pointer: &str) -> Value {
    let requests =
        collector.recorded_requests().into_iter().filter(|request| request.uri.path() == path);
    let parse_items = |text: &str| {
        serde_json::from_str::<Value>(text)
            .unwrap()
            .pointer(pointer)
            .unwrap()
            .as_array()
            .unwrap()
            .clone()
    };
    requests.flat_map(|request| parse_items(&request.text)).collect()
}

fn get_spans(collector: &MockServer) -> Value {
    get_exported_items(collector, "/v1/traces", "/resourceSpans/0/scopeSpans/0/spans")
}

fn sum_request_counts(collector: &MockServer) -> u64 {
    let points = get_exported_items(
        collector,
        "/v1/metrics",
        "/resourceMetrics/0/scopeMetrics/0/metrics/0/histogram/dataPoints",
    );
    get_column(&points, "count").iter().map(|count| count.parse::<u64>().unwrap()).sum()
}

fn get_attribute<'a>(item: &'a Value, key: &str) -> Option<&'a str> {
    item["attributes"].as_array()?.iter().find(|attribute| attribute["key"] == key)?["value"]["stringValue"].as_str()
}

#[tokio::test]
async fn each_request_exports_a_span_without_caller_supplied_text() {
    let (collector, environment) = start_collector().await;
    let environment = environment
        .with_variable("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc")
        .with_variable("OTEL_SERVICE_NAME", "edge");
    let gateway = environment.serve().await;
    let traced =
        gateway.agent().with_header("traceparent", &format!("00-{TRACE_ID}-00f067aa0ba902b7-01"));
    traced.call_tool("echo_ping", json!({ "message": "private" })).await.output();
    gateway.agent().call_tool("private_name", json!({})).await.error_codes();
    gateway
        .agent()
        .call_tool("calc__evaluate", json!({}))
        .await
        .expect_refusal("invalid_arguments");
    gateway.process.terminate().await;

    let spans = get_spans(&collector);
    assert_eq!(
        get_column(&spans, "name"),
        ["tools/call echo_ping", "tools/call", "tools/call calc__evaluate"]
    );
    assert_eq!(
        (&spans[0]["traceId"], &spans[0]["parentSpanId"]),
        (&json!(TRACE_ID), &json!("00f067aa0ba902b7"))
    );
    assert_eq!(
        [0, 1, 2].map(|index| get_attribute(&spans[index], "error.type")),
        [None, Some("-32602"), Some("tool_error")]
    );
    assert_eq!(sum_request_counts(&collector), 3);
    for request in collector.recorded_requests() {
        assert_eq!(request.header("authorization"), Some("Bearer abc"));
        assert_contains(&request.text, r#""edge""#);
        assert!(!request.text.contains("private"));
    }
}

#[tokio::test]
async fn sampling_drops_spans_but_not_metrics() {
    let (collector, environment) = start_collector().await;
    let environment = environment
        .with_variable("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        .with_variable("OTEL_TRACES_SAMPLER_ARG", "0");
    let gateway = environment.serve().await;
    for flags in ["00", "01"] {
        gateway
            .agent()
            .with_header("traceparent", &format!("00-{TRACE_ID}-00f067aa0ba902b7-{flags}"))
            .list_tools(json!({}))
            .await;
    }
    gateway.agent().list_tools(json!({})).await;
    gateway.process.terminate().await;
    assert_eq!(
        (get_column(&get_spans(&collector), "traceId"), sum_request_counts(&collector)),
        (vec![TRACE_ID], 3)
    );
}

#[tokio::test]
async fn disabled_or_failing_collector_does_not_affect_responses() {
    let (collector, environment) = start_collector().await;
    let environment = environment.with_variable("OTEL_SDK_DISABLED", "true");
    let gateway = environment.serve().await;
    gateway.agent().call_tool("echo_ping", json!({})).await.output();
    gateway.process.terminate().await;
    assert!(collector.recorded_requests().is_empty());

    collector.intercept(|_| Some(create_response(503, "text/plain", "")));
    let environment = environment.without_variable("OTEL_SDK_DISABLED");
    let gateway = environment.serve().await;
    gateway.agent().call_tool("echo_ping", json!({})).await.output();
    assert_contains(
        gateway.process.terminate().await.stderr,
        "the OpenTelemetry collector returned HTTP 503",
    );
}

#[tokio::test]
async fn lambda_flushes_telemetry_before_the_invocation_ends() {
    let (platform, environment) = start_collector().await;
    let event = json!({
        "version": "2.0",
        "rawPath": "/mcp",
        "headers": { "host": "test.lambda-url.example", "authorization": format!("Bearer {AGENT_KEY}") },
        "requestContext": { "timeEpoch": 0, "http": { "method": "POST", "path": "/mcp" } },
        "body": json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }).to_string(),
    });
    let event = parking_lot::Mutex::new(Some(event));
    platform.set_handler(move |request| {
        let is_next = request.uri.path().ends_with("/next");
        let Some(body) = (if is_next { event.lock().take() } else { Some(json!({})) }) else {
            return std::future::pending().boxed();
        };
        let mut response = create_json_response(body.to_string());
        for name in ["lambda-runtime-aws-request-id", "lambda-runtime-deadline-ms"] {
            response.headers_mut().insert(name, 4_102_444_800_000_u64.into());
        }
        async { response }.boxed()
    });
    let environment = environment
        .with_variable("AWS_LAMBDA_RUNTIME_API", platform.origin().trim_start_matches("http://"))
        .with_variable("AWS_LAMBDA_FUNCTION_NAME", "mcp")
        .with_variable("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128")
        .with_variable("AWS_LAMBDA_FUNCTION_VERSION", "1");
    let _function = environment.start_function();

    let mut exported_paths = wait_until(async || {
        let paths: Vec<_> = platform
            .recorded_requests()
            .iter()
            .map(|request| request.uri.path().to_owned())
            .collect();
        let end = paths.iter().position(|path| path.ends_with("/response"))?;
        Some(paths[1..end].to_vec())
    })
    .await;
    exported_paths.sort();
    assert_eq!(exported_paths, ["/v1/metrics", "/v1/traces"]);
}

#[tokio::test]
async fn vercel_flushes_telemetry_before_the_invocation_ends() {
    let (collector, environment) = start_collector().await;
    let mut vercel = Vercel::start(environment).await;
    vercel.agent.list_tools(json!({})).await.result();
    vercel.wait_for_invocation_end().await;
    assert_eq!(
        (get_column(&get_spans(&collector), "name"), sum_request_counts(&collector)),
        (vec!["tools/list"], 1)
    );
}

#[tokio::test]
async fn a_logged_request_has_an_id_and_no_query() {
    let environment =
        TestEnvironment::with_default_config().with_variable("GATEWAY_LOG", "requests");
    let gateway = environment.serve().await;
    let with_valid_id = gateway
        .anonymous()
        .with_header("x-request-id", "trace-7")
        .get("/v1/locks?cursor=private")
        .await;
    let with_invalid_id =
        gateway.anonymous().with_header("x-request-id", "\"}").get("/health").await;
    let log = gateway.process.terminate().await.stderr;
    let lines: Value =
        log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect();
    assert_eq!(
        get_column(&lines, "requestId"),
        ["trace-7", with_invalid_id.header("x-request-id").unwrap()]
    );
    assert_eq!(
        (with_valid_id.header("x-request-id"), &lines[0]["status"], &lines[0]["path"]),
        (Some("trace-7"), &json!(401), &json!("/v1/locks"))
    );
}
