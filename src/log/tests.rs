use std::sync::mpsc;

use tracing::{debug, error, info, info_span, warn};

use super::{FailureCounter, LineSubscriber};

fn capture_lines(emit_events: impl FnOnce()) -> Vec<String> {
    let (sender, receiver) = mpsc::channel();
    let write_line = move |line| sender.send(line).unwrap();
    tracing::subscriber::with_default(LineSubscriber { write_line }, emit_events);
    receiver.try_iter().collect()
}

#[test]
fn level_selects_prefix_and_escaping() {
    let lines = capture_lines(|| {
        info!("first\nsecond");
        info!("{}", serde_json::json!({ "path": "/a\"b" }));
        warn!("\"first\"\n\u{1b}[2J");
        error!("first\nsecond");
    });
    let expected = [
        "first\nsecond",
        r#"{"path":"/a\"b"}"#,
        r#"warning: "first"\n\u{1b}[2J"#,
        "error: first\nsecond",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn fields_follow_the_message_escaped() {
    let lines = capture_lines(|| info!(server = "a\nb", count = 2, reason = %"x\ty", "restarted"));
    assert_eq!(lines, [r"restarted server=a\nb count=2 reason=x\ty"]);
}

#[test]
fn dependency_events_debug_events_and_spans_are_disabled() {
    let lines = capture_lines(|| {
        error!(target: "hyper::client", "secret");
        error!(target: "governed_mcp_gateway_plugin", "secret");
        debug!("detail");
        assert!(info_span!("request").is_disabled());
    });
    assert_eq!(lines, [""; 0]);
}

#[test]
fn only_lambda_events_without_request_content_are_enabled() {
    let lines = capture_lines(|| {
        error!(target: "lambda_runtime::layers::api_client", status = 413, "non-200 response");
        warn!(target: "lambda_runtime::layers::api_client", "detail");
        error!(target: "lambda_runtime::layers::api_response", "payload");
        error!(target: "lambda_runtime::runtime", "invocation headers");
        warn!(target: "lambda_runtime::runtime", "running sequentially");
    });
    assert_eq!(lines, ["error: non-200 response status=413", "warning: running sequentially"]);
}

#[test]
fn failure_counter_logs_once_per_interval() {
    let counter = FailureCounter::new("the export");
    let lines = capture_lines(|| {
        counter.record_failure(&"timed out");
        counter.record_failure(&"connection refused");
    });
    assert_eq!(lines, ["warning: the export failed (failure 1): timed out"]);
}
