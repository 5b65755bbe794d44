//! Calls are recorded even if the stdio client stops reading, reads slowly or disconnects.

use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr};
use tokio::time::{sleep, timeout};

use super::build_tool_call;
use super::overload::{start_gated_server, wait_for_calls};
use crate::support::upstream::{build_notification, format_event};
use crate::support::{
    MockServer, ProtocolMode, TEST_TIMEOUT, TestEnvironment, config_with_upstream,
};

/// A gateway whose stdin and stdout are one Unix socket.
struct SocketGateway {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl SocketGateway {
    fn start(environment: &TestEnvironment) -> (Self, UnixStream) {
        let (client_socket, gateway_socket) = std::os::unix::net::UnixStream::pair().unwrap();
        let mut command = environment.build_cli_command();
        command.arg("stdio").stdin(OwnedFd::from(gateway_socket.try_clone().unwrap()));
        command.stdout(OwnedFd::from(gateway_socket)).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        client_socket.set_nonblocking(true).unwrap();
        (Self { child, log }, UnixStream::from_std(client_socket).unwrap())
    }

    async fn assert_records_success(&mut self, tool: &str) {
        loop {
            let line = timeout(TEST_TIMEOUT, self.log.next_line()).await.unwrap().unwrap().unwrap();
            let record: Value = serde_json::from_str(&line).unwrap_or_default();
            if record["event"] == "tool.called" && record["inputs"]["tool"] == tool {
                return assert_eq!(record["inputs"]["status"], "ok");
            }
        }
    }

    fn terminate(&self) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
    }
}

async fn send_message(socket: &mut UnixStream, message: &Value) {
    socket.write_all(format!("{message}\n").as_bytes()).await.unwrap();
}

/// Requests a 4 MB response, and reads its first byte.
async fn request_large_response(socket: &mut UnixStream) {
    send_message(
        socket,
        &build_tool_call("echo_ping", &json!({ "message": "x".repeat(2_000_000) })),
    )
    .await;
    socket.read_u8().await.unwrap();
}

#[tokio::test]
async fn blocked_output_delays_neither_records_nor_shutdown() {
    let (mock, environment, gate) = start_gated_server().await;
    let (mut gateway, mut socket) = SocketGateway::start(&environment);
    send_message(&mut socket, &build_tool_call("up__write", &json!({}))).await;
    wait_for_calls(&mock, 1).await;
    request_large_response(&mut socket).await;
    gate.close();
    gateway.assert_records_success("up__write").await;
    gateway.terminate();
    assert!(timeout(TEST_TIMEOUT, gateway.child.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn unread_notifications_do_not_block_the_call() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut calls = mock.stream_calls();
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let (mut gateway, mut socket) = SocketGateway::start(&environment);
    let mut request = build_tool_call("up__write", &json!({}));
    request["params"]["_meta"] = json!({ "progressToken": 1 });
    send_message(&mut socket, &request).await;

    let (recorded_request, upstream) = calls.recv().await.unwrap();
    let token = &recorded_request.params()["_meta"]["progressToken"];
    let progress = json!({ "progressToken": token, "progress": 1, "message": "x".repeat(5_000) });
    let notifications = format_event(build_notification("progress", &progress)).repeat(400);
    upstream
        .send(notifications + &format_event(recorded_request.build_result(r#"{"content":[]}"#)))
        .unwrap();
    gateway.assert_records_success("up__write").await;
}

#[tokio::test]
async fn slow_reader_receives_the_complete_response_after_sigterm() {
    let environment = TestEnvironment::with_default_config();
    let (gateway, mut socket) = SocketGateway::start(&environment);
    request_large_response(&mut socket).await;
    gateway.terminate();
    let mut response = b"{".to_vec();
    while (&mut socket).take(300_000).read_to_end(&mut response).await.unwrap() > 0 {
        sleep(Duration::from_millis(200)).await;
    }
    serde_json::from_slice::<Value>(&response).unwrap();
}

#[tokio::test]
async fn calls_in_flight_complete_after_a_connection_reset() {
    let (mock, environment, gate) = start_gated_server().await;
    let (mut gateway, mut socket) = SocketGateway::start(&environment);
    send_message(&mut socket, &build_tool_call("up__write", &json!({}))).await;
    wait_for_calls(&mock, 1).await;
    send_message(&mut socket, &build_tool_call("echo_ping", &json!({}))).await;
    // Closing a socket with unread data resets the connection.
    socket.read_u8().await.unwrap();
    drop(socket);
    sleep(Duration::from_millis(200)).await;
    gate.close();
    gateway.assert_records_success("up__write").await;
}

#[tokio::test]
async fn cancellation_is_processed_at_the_concurrency_limit() {
    let (mock, environment, _gate) = start_gated_server().await;
    let mut stdio = super::spawn_with_rlimits(&environment, 2_048, &["stdio"]);
    for id in 0..1_024 {
        let mut request = build_tool_call("up__write", &json!({}));
        request["id"] = json!(id);
        stdio.send(request).await;
    }
    wait_for_calls(&mock, 1_024).await;
    stdio.send(build_notification("cancelled", &json!({ "requestId": 7 }))).await;
    stdio.send(json!({ "jsonrpc": "2.0", "id": "next", "method": "ping" })).await;
    assert_eq!(stdio.receive().await["id"], "next");
}
