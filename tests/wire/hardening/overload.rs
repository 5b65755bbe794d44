//! Slow clients, floods and excess concurrency are rejected while other requests are served.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::{
    assert_serves, build_tool_call, connect_and_send, format_request, format_request_head,
    read_status, serve_with_rlimits,
};
use crate::support::upstream::create_json_response;
use crate::support::{
    AGENT_KEY, GatewayProcess, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    TestResponse, assert_contains, config_with_upstream, sha256_hex, wait_until,
};

/// A file descriptor limit that allows 20 calls and 28 connections.
const LOW_DESCRIPTOR_LIMIT: usize = 64;

/// Starts a server that blocks each call until the returned semaphore is closed.
pub(super) async fn start_gated_server() -> (MockServer, TestEnvironment, Arc<Semaphore>) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let gate = Arc::new(Semaphore::new(0));
    let handler_gate = Arc::clone(&gate);
    mock.set_handler(move |request| {
        let response = create_json_response(
            request.build_result(r#"{"content":[],"structuredContent":{"late":true}}"#),
        );
        Arc::clone(&handler_gate).acquire_owned().map(|_| response).boxed()
    });
    (mock, environment, gate)
}

pub(super) async fn wait_for_calls(mock: &MockServer, count: usize) {
    wait_until(async || (mock.call_count() == count).then_some(())).await;
}

#[track_caller]
fn expect_overloaded(response: TestResponse, code: &str) -> Value {
    assert_eq!(response.header("retry-after"), Some("1"), "{response:?}");
    let body = response.expect_error(503, code);
    assert_eq!(body["error"], "overloaded");
    body
}

fn build_ping_arguments(bytes: usize) -> Value {
    json!({ "message": "x".repeat(bytes) })
}

/// Opens `count` connections that each send the start of a maximum-size body and then stall.
async fn start_stalled_uploads(gateway: &GatewayProcess, count: usize) -> Vec<TcpStream> {
    let request_prefix = format_request_head("/mcp", 4_500_000) + &" ".repeat(70_000);
    join_all((0..count).map(|_| connect_and_send(gateway, &request_prefix))).await
}

async fn wait_for_large_body_status(gateway: &GatewayProcess, expected: u16) -> TestResponse {
    let padded = build_tool_call("echo_ping", &json!({})).to_string() + &" ".repeat(4_400_000);
    wait_until(async || {
        let response = gateway.agent().post("/mcp", &padded).await;
        (response.status == expected).then_some(response)
    })
    .await
}

#[tokio::test]
async fn five_hundred_slow_calls_fit_in_1024_descriptors_and_more_are_refused() {
    let (mock, environment, gate) = start_gated_server().await;
    let environment = environment.with_database().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let agent = gateway.agent();
    let slow_calls = join_all((0..500).map(|_| agent.call_tool("up__write", json!({}))));
    let (responses, ()) = tokio::join!(slow_calls, async {
        wait_for_calls(&mock, 500).await;
        for response in join_all((0..100).map(|_| agent.call_tool("up__write", json!({})))).await {
            assert_contains(expect_overloaded(response, "too_many_calls"), "500");
        }
        gateway.anonymous().get("/health").await.expect_status(200);
        gateway.client(OTHER_AGENT_KEY).call_tool("echo_ping", json!({})).await.output();
        gate.close();
    });
    assert!(responses.iter().all(|response| response.output()["late"] == true));
    assert_eq!(mock.call_count(), 500);
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn per_principal_call_limit_leaves_capacity_for_others() {
    let (mock, environment, gate) = start_gated_server().await;
    // This descriptor limit allows 550 concurrent calls.
    let gateway = serve_with_rlimits(&environment, 1_124).await;
    let agent = gateway.agent();
    let batch = json!(vec![build_tool_call("up__write", &json!({})); 100]);
    tokio::join!(join_all((0..5).map(|_| agent.post("/mcp", &batch))), async {
        wait_for_calls(&mock, 500).await;
        let response = agent.call_tool("echo_ping", json!({})).await;
        assert_contains(expect_overloaded(response, "too_many_principal_calls"), "500");
        gateway.client(OTHER_AGENT_KEY).call_tool("echo_ping", json!({})).await.output();
        gate.close();
    });
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn batched_and_abandoned_calls_count_toward_the_limit() {
    let (mock, environment, gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, LOW_DESCRIPTOR_LIMIT).await;
    let build_batch =
        |call_count| json!(vec![build_tool_call("up__write", &json!({})); call_count]);
    let abandoned = connect_and_send(&gateway, &format_request(&build_batch(15))).await;
    wait_for_calls(&mock, 15).await;
    drop(abandoned);
    let response = gateway.agent().post("/mcp", build_batch(6)).await;
    assert_contains(expect_overloaded(response, "too_many_calls"), "20");
    assert_serves(&gateway).await;
    gate.close();
    wait_until(async || {
        (gateway.agent().post("/mcp", build_batch(20)).await.status == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn slow_connections_are_evicted_without_interrupting_calls() {
    let (mock, environment, gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, LOW_DESCRIPTOR_LIMIT).await;
    let mut active_call =
        connect_and_send(&gateway, &format_request(&build_tool_call("up__write", &json!({}))))
            .await;
    wait_for_calls(&mock, 1).await;
    let mut open_connections = Vec::new();
    for request_prefix in [
        String::new(),
        "POST /mcp HTTP/1.1\r\nhost: local".to_owned(),
        format_request_head("/mcp", 100) + "{",
        format_request_head("/v1/simulate", 100) + "{",
        format_request_head("/oauth/token", 100),
    ] {
        let mut connections =
            join_all((0..30).map(|_| connect_and_send(&gateway, &request_prefix))).await;
        assert_serves(&gateway).await;
        let (first_status, ..) =
            select_all(connections.iter_mut().map(|connection| read_status(connection).boxed()))
                .await;
        assert_eq!(first_status, None, "{request_prefix}");
        open_connections.push(connections);
    }
    gate.close();
    assert_eq!(read_status(&mut active_call).await, Some(200));
}

#[tokio::test]
async fn responds_when_file_descriptors_are_exhausted() {
    let (mock, environment, gate) = start_gated_server().await;
    let gateway = serve_with_rlimits(&environment, LOW_DESCRIPTOR_LIMIT).await;
    let batch = json!(vec![build_tool_call("up__write", &json!({})); 100]);
    let agent = gateway.agent();
    agent.get("/health").await.expect_status(200);
    let (response, ()) = tokio::join!(agent.post("/mcp", batch), async {
        wait_until(async || (mock.call_count() > 40).then_some(())).await;
        for _ in 0..3 {
            gateway.anonymous().get("/health").await.expect_status(200);
        }
        gate.close();
    });
    assert_contains(&response.text, r#""late":true"#);
    assert_contains(&response.text, "Too many open files");
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn flood_of_invalid_keys_is_rejected_and_stores_nothing() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    assert_serves(&gateway).await;
    let row_count = environment.execute_sql("SELECT count(*) FROM gmcp.items").await;
    let minted_prefix = format!("gmcpid_{}_", &sha256_hex("org_a")[..16]);
    let send_invalid_keys = async |key_prefix: &str, client_index: usize| {
        let client = gateway.anonymous();
        for index in 0..20 {
            let key = format!("Bearer {key_prefix}{client_index:024}{index:024}");
            client
                .clone()
                .with_header("authorization", &key)
                .list_tools(json!({}))
                .await
                .expect_status(401);
        }
    };
    let key_prefixes = ["", &minted_prefix, "eyJhbGciOiJub25lIn0.e30."];
    let flood = join_all(
        (0..60).map(|client_index| send_invalid_keys(key_prefixes[client_index % 3], client_index)),
    );
    tokio::join!(flood, join_all((0..10).map(|_| assert_serves(&gateway))));
    assert_eq!(environment.execute_sql("SELECT count(*) FROM gmcp.items").await, row_count);
}

#[tokio::test]
async fn stalled_uploads_block_neither_small_bodies_nor_another_principals_large_ones() {
    let gateway = serve_with_rlimits(&TestEnvironment::with_default_config(), 1_024).await;
    // The declared body sizes add up to more than twice the process's memory limit.
    let uploads = start_stalled_uploads(&gateway, 400).await;
    expect_overloaded(wait_for_large_body_status(&gateway, 503).await, "memory_exhausted");
    gateway.agent().call_tool("echo_ping", build_ping_arguments(60_000)).await.output();
    let padded = build_tool_call("echo_ping", &json!({})).to_string() + &" ".repeat(4_400_000);
    gateway.client(OTHER_AGENT_KEY).post("/mcp", padded).await.output();
    drop(uploads);
    wait_for_large_body_status(&gateway, 200).await.output();
}

#[tokio::test]
async fn unread_response_is_dropped_under_memory_pressure() {
    let gateway = serve_with_rlimits(&TestEnvironment::with_default_config(), 1_024).await;
    let older_connection = connect_and_send(&gateway, &format_request_head("/mcp", 100)).await;
    let mut unread_connection = connect_and_send(
        &gateway,
        &format_request(&build_tool_call("echo_ping", &build_ping_arguments(4_400_000))),
    )
    .await;
    assert_eq!(read_status(&mut unread_connection).await, Some(200));
    let _uploads = start_stalled_uploads(&gateway, 70).await;
    wait_until(async || unread_connection.write_all(b"\n").await.err()).await;
    // The older connection is still open, so the regular timeout did not close the other one.
    assert!(older_connection.try_read(&mut [0]).is_err());
}

#[tokio::test]
async fn stalled_uploads_do_not_shorten_another_principals_write_timeout() {
    let gateway = serve_with_rlimits(&TestEnvironment::with_default_config(), 1_024).await;
    let request = format_request(&build_tool_call("echo_ping", &build_ping_arguments(4_400_000)));
    let mut other_connection =
        connect_and_send(&gateway, &request.replacen(AGENT_KEY, OTHER_AGENT_KEY, 1)).await;
    let mut uploader = connect_and_send(&gateway, &request).await;
    assert_eq!(
        (read_status(&mut other_connection).await, read_status(&mut uploader).await),
        (Some(200), Some(200))
    );
    let _uploads = start_stalled_uploads(&gateway, 40).await;
    wait_until(async || uploader.write_all(b"\n").await.err()).await;
    // Longer than the interval at which a stalled connection is checked.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    // The complete response contains the message twice.
    other_connection.read_exact(&mut vec![0; 8_800_000]).await.unwrap();
}

#[tokio::test]
async fn a_batch_keeps_a_completed_result_while_its_principals_share_is_full() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway = serve_with_rlimits(
        &TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await,
        1_024,
    )
    .await;
    // This result is below 64 KiB as read from the upstream, and above it with the gateway's
    // envelope.
    let result = json!({ "content": [{ "type": "text", "text": "x".repeat(65_000) }] });
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&result))
    });
    let mut uploads = start_stalled_uploads(&gateway, 28).await;
    for length in [1_000_000, 200_000, 66_000] {
        let request_prefix = format_request_head("/mcp", length) + &" ".repeat(65_900);
        wait_until(async || {
            uploads.push(connect_and_send(&gateway, &request_prefix).await);
            (gateway.agent().post("/mcp", " ".repeat(length)).await.status == 503).then_some(())
        })
        .await;
    }
    let batch = json!([build_tool_call("up__write", &json!({}))]);
    let responses = gateway.agent().post("/mcp", batch).await.expect_status(200);
    assert_eq!(responses[0]["result"]["_meta"]["governed"]["status"], "ok");
}

#[tokio::test]
#[ignore = "waits for the 30-second timeouts"]
async fn slow_request_body_and_unread_response_time_out() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let mut unread_connection = connect_and_send(
        &gateway,
        &format_request(&build_tool_call("echo_ping", &build_ping_arguments(4_400_000))),
    )
    .await;
    assert_eq!(read_status(&mut unread_connection).await, Some(200));
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_eq!(
        read_status(&mut connect_and_send(&gateway, &format_request_head("/mcp", 100)).await).await,
        Some(408)
    );
    // The complete response contains the message twice.
    let mut received = Vec::new();
    _ = unread_connection.take(8_800_000).read_to_end(&mut received).await;
    assert!(received.len() < 8_800_000);
}
