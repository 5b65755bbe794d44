//! On a signal, the gateway completes and records its calls in flight and then exits.

use std::time::Duration;

use http::Method;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::overload::{start_gated_server, wait_for_calls};
use super::{
    build_tool_call, connect_and_send, format_request, format_request_head, serve_with_rlimits,
    spawn_with_rlimits,
};
use crate::support::{GatewayProcess, ProcessOutput, TestEnvironment, assert_contains, wait_until};

fn send_signal(environment: &TestEnvironment, signal: Signal) {
    kill(Pid::from_raw(environment.read_file("pid").trim().parse().unwrap()), signal).unwrap();
}

async fn begin_shutdown(environment: &TestEnvironment, gateway: &GatewayProcess) {
    send_signal(environment, Signal::SIGTERM);
    wait_until(async || TcpStream::connect(&gateway.origin["http://".len()..]).await.err()).await;
}

fn count_recorded_calls(output: &ProcessOutput) -> usize {
    output.parse_records().iter().filter(|record| record["event"] == "tool.called").count()
}

async fn assert_shutdown_completes_call(duration: Duration) {
    let (mock, environment, gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let agent = gateway.agent();
    // Neither an open event stream nor an incomplete request may delay shutdown.
    let _event_stream = agent.send_streaming(Method::GET, "/mcp/sse", "").await.unwrap();
    let _incomplete_request = connect_and_send(&gateway, &format_request_head("/mcp", 100)).await;
    let (response, ()) = tokio::join!(agent.call_tool("up__write", json!({})), async {
        wait_for_calls(&mock, 1).await;
        begin_shutdown(&environment, &gateway).await;
        tokio::time::sleep(duration).await;
        gate.close();
    });
    assert_eq!(response.output()["late"], true);
    let output = gateway.process.wait_for_exit().await;
    assert_eq!((output.success, count_recorded_calls(&output)), (true, 1));
}

#[tokio::test]
async fn sigterm_completes_calls_and_does_not_wait_for_idle_clients() {
    assert_shutdown_completes_call(Duration::from_millis(2_200)).await;
}

#[tokio::test]
#[ignore = "takes 40 seconds"]
async fn sigterm_waits_for_a_long_running_call() {
    assert_shutdown_completes_call(Duration::from_secs(40)).await;
}

#[tokio::test]
async fn shutdown_records_a_call_whose_client_disconnected() {
    let (mock, environment, gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let client =
        connect_and_send(&gateway, &format_request(&build_tool_call("up__write", &json!({}))))
            .await;
    wait_for_calls(&mock, 1).await;
    drop(client);
    begin_shutdown(&environment, &gateway).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    gate.close();
    assert_eq!(count_recorded_calls(&gateway.process.wait_for_exit().await), 1);
}

#[tokio::test]
async fn second_signal_exits_immediately() {
    let (mock, environment, _gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let _client =
        connect_and_send(&gateway, &format_request(&build_tool_call("up__write", &json!({}))))
            .await;
    wait_for_calls(&mock, 1).await;
    begin_shutdown(&environment, &gateway).await;
    send_signal(&environment, Signal::SIGINT);
    let output = gateway.process.wait_for_exit().await;
    assert_contains(&output.stderr, "calls in flight (1)");
    assert_eq!(count_recorded_calls(&output), 0);
}

#[tokio::test]
async fn sigterm_completes_stdio_calls() {
    let (mock, environment, gate) = start_gated_server().await;
    let mut stdio = spawn_with_rlimits(&environment, 1_024, &["stdio"]);
    stdio.send(build_tool_call("up__write", &json!({}))).await;
    wait_for_calls(&mock, 1).await;
    send_signal(&environment, Signal::SIGTERM);
    tokio::time::sleep(Duration::from_millis(200)).await;
    gate.close();
    let output = stdio.wait_for_exit().await;
    assert_contains(&output.stderr, r#""event":"tool.called""#);
    let response: Value = serde_json::from_str(&output.expect_success()).unwrap();
    assert_eq!(response["result"]["structuredContent"]["late"], true);
}
