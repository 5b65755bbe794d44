//! Robustness against overload, signals, input that exceeds limits, and malformed input.

#![expect(clippy::string_slice, reason = "addresses and digests are ASCII")]

mod counts;
mod disconnects;
mod fuzz;
mod large_results;
mod limits;
mod overload;
mod shutdown;
mod stdio_clients;
mod unread_logs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::{AGENT_KEY, CLI_PATH, GatewayProcess, Process, TEST_TIMEOUT, TestEnvironment};

const MEMORY_LIMIT_KIB: usize = 768 << 10;

/// Spawns the CLI with `MEMORY_LIMIT_KIB` of memory and at most `descriptors` open files. Writes
/// its process id to the file `pid`.
fn spawn_with_rlimits(
    environment: &TestEnvironment,
    descriptors: usize,
    arguments: &[&str],
) -> Process {
    // The test itself holds the other end of every connection.
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let script = format!(
        r#"echo $$ > pid; ulimit -d {MEMORY_LIMIT_KIB} && ulimit -n {descriptors} && exec "$@""#
    );
    let cli_command = environment.build_cli_command();
    let mut command = Command::new("/bin/sh");
    let variables =
        cli_command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
    // Each thread's stack counts as memory.
    command.env_clear().envs(variables).env("TOKIO_WORKER_THREADS", "2");
    Process::spawn(
        command
            .current_dir(environment.get_path(""))
            .args(["-c", &script, "sh", CLI_PATH])
            .args(arguments),
    )
}

async fn serve_with_rlimits(environment: &TestEnvironment, descriptors: usize) -> GatewayProcess {
    GatewayProcess::wait_until_listening(spawn_with_rlimits(
        environment,
        descriptors,
        &["serve", "--listen", "127.0.0.1:0"],
    ))
    .await
}

fn build_tool_call(name: &str, arguments: &Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

/// Formats the request line and headers of an authenticated POST with a body of `length` bytes.
fn format_request_head(path: &str, length: usize) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {AGENT_KEY}\r\ncontent-length: {length}\r\n\r\n"
    )
}

fn format_request(body: &Value) -> String {
    let body = body.to_string();
    format_request_head("/mcp", body.len()) + &body
}

/// Connects and writes `text`. Ignores write errors, because the gateway may disconnect early.
async fn connect_and_send(gateway: &GatewayProcess, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&gateway.origin["http://".len()..]).await.unwrap();
    _ = timeout(TEST_TIMEOUT, stream.write_all(text.as_bytes())).await.unwrap();
    stream
}

/// Reads the HTTP status of the response. Returns `None` if the gateway disconnects first.
async fn read_status(stream: &mut TcpStream) -> Option<u16> {
    let mut start = [0; "HTTP/1.1 200".len()];
    timeout(TEST_TIMEOUT, stream.read_exact(&mut start)).await.unwrap().ok()?;
    str::from_utf8(&start[9..]).unwrap().parse().ok()
}

async fn assert_serves(gateway: &GatewayProcess) {
    assert_eq!(gateway.agent().call_tool("echo_ping", json!({})).await.output()["pong"], true);
}
