//! An unread stdout or stderr blocks no request and loses no ledger record.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::time::timeout;

use super::build_tool_call;
use crate::support::{
    AGENT_KEY, CLI_PATH, Client, MockServer, ProtocolMode, TEST_TIMEOUT, TestEnvironment,
    assert_contains, build_config,
};

fn spawn_with_pipes(environment: &TestEnvironment, arguments: &[&str]) -> Child {
    let mut command = environment.build_cli_command();
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.kill_on_drop(true).spawn().unwrap()
}

async fn read_line(lines: &mut Lines<BufReader<impl AsyncRead + Unpin>>) -> String {
    timeout(TEST_TIMEOUT, lines.next_line()).await.unwrap().unwrap().unwrap()
}

/// Creates an environment whose server `up` writes `line_count` lines of `line_length` bytes to
/// stderr.
async fn create_noisy_environment(
    mock: &MockServer,
    line_length: usize,
    line_count: usize,
) -> TestEnvironment {
    let script = format!("cat noise >&2; exec '{CLI_PATH}' stdio --remote {}", mock.url);
    let server = json!({ "command": "/bin/sh", "args": ["-c", script], "env": { "GATEWAY_AGENT_KEY": "the-childs-own-key" } });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })));
    let environment = environment.with_variable("PATH", "/usr/bin:/bin");
    environment.write_file("noise", "");
    let environment = environment.with_lockfile().await;
    environment.write_file("noise", format!("{}\n", "x".repeat(line_length)).repeat(line_count));
    environment
}

async fn connect_agent(log: &mut Lines<BufReader<impl AsyncRead + Unpin>>) -> Client {
    let origin = loop {
        if let Some(line) = read_line(log).await.strip_suffix("/mcp") {
            break line.split_whitespace().last().unwrap().to_owned();
        }
    };
    Client::new(&origin).with_header("authorization", &format!("Bearer {AGENT_KEY}"))
}

#[tokio::test]
async fn a_record_and_a_log_line_do_not_interleave_on_a_shared_pipe() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_noisy_environment(&mock, 60_000, 10).await;
    let (writer, reader) = pipe::pipe().unwrap();
    let writer = writer.into_blocking_fd().unwrap();
    let mut command = environment.build_cli_command();
    command.args(["serve", "--listen", "0"]).stdout(writer.try_clone().unwrap()).stderr(writer);
    let _gateway = command.kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(reader).lines();
    // The pipe fills in the middle of a log line, before the call's record is written.
    connect_agent(&mut log).await.call_tool("up__echo", json!({})).await;
    let record = loop {
        let line = read_line(&mut log).await;
        if line.contains("tool.called") {
            break line;
        }
    };
    serde_json::from_str::<Value>(&record).unwrap();
}

#[tokio::test]
async fn child_flooding_unread_stderr_blocks_no_call_and_dropped_lines_are_reported() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_noisy_environment(&mock, 1_000, 1_500).await;
    let mut gateway = spawn_with_pipes(&environment, &["serve", "--listen", "0"]);
    let mut log = BufReader::new(gateway.stderr.take().unwrap()).lines();
    connect_agent(&mut log).await.call_tool("up__echo", json!({})).await.output();
    while !read_line(&mut log).await.contains("log lines, because standard error was not read") {}
}

#[tokio::test]
async fn calls_fail_while_the_ledgers_stream_is_unread_and_no_record_is_lost() {
    let environment = TestEnvironment::with_default_config();
    let mut gateway = spawn_with_pipes(&environment, &["stdio"]);
    let mut input = gateway.stdin.take().unwrap();
    let mut output = BufReader::new(gateway.stdout.take().unwrap()).lines();
    let request = format!("{}\n", build_tool_call("echo_ping", &json!({})));
    let mut call_count = 0;
    let refusal = loop {
        input.write_all(request.as_bytes()).await.unwrap();
        call_count += 1;
        let response = read_line(&mut output).await;
        if !response.contains("pong") {
            break response;
        }
    };
    assert_contains(&refusal, "ledger_unavailable");
    assert_contains(&refusal, "log stream");

    let mut log = BufReader::new(gateway.stderr.take().unwrap()).lines();
    let mut record_count = 0;
    while record_count < call_count {
        let record: Value = serde_json::from_str(&read_line(&mut log).await).unwrap_or_default();
        record_count += usize::from(record["event"] == "tool.called");
    }
    input.write_all(request.as_bytes()).await.unwrap();
    assert_contains(read_line(&mut output).await, "pong");
}
