//! Upstream servers that run as child processes. Most are shell scripts that exec a bridge to a
//! mock.

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::upstream::{build_notification, format_event};
use crate::support::{
    CLI_PATH, Client, GATEWAY_SECRET, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    assert_contains, build_config, wait_until,
};

const BRIDGE_SCRIPT: &str = r#"
echo "a banner"; echo "starting with $GATEWAY_AGENT_KEY" >&2
env > env; echo $$ >> children
sleep 600 </dev/null >/dev/null 2>&1 & echo $! >> grandchildren
exec "$CLI" stdio --remote "$1"
"#;

async fn create_environment(mock: &MockServer, server_options: Value) -> TestEnvironment {
    let mut server = json!({ "command": format!("sh 'my server.sh' {}", mock.url), "cwd": "work", "env": { "GATEWAY_AGENT_KEY": "${OWN_KEY}", "GIT_AUTHOR": "an ordinary value" } });
    server.as_object_mut().unwrap().extend(server_options.as_object().unwrap().clone());
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })))
            .with_variable("OWN_KEY", "the-childs-own-key")
            .with_variable("PATH", "/usr/bin:/bin");
    std::fs::create_dir(environment.get_path("work")).unwrap();
    environment.write_file("work/my server.sh", BRIDGE_SCRIPT.replace("$CLI", CLI_PATH));
    let environment = environment.with_lockfile().await;
    wait_for_processes_to_exit(&environment, "grandchildren").await;
    environment.write_file("work/children", "");
    environment
}

fn read_pids(environment: &TestEnvironment, file: &str) -> Vec<Pid> {
    environment
        .read_file(&format!("work/{file}"))
        .lines()
        .map(|pid| Pid::from_raw(pid.parse().unwrap()))
        .collect()
}

async fn wait_for_processes_to_exit(environment: &TestEnvironment, file: &str) {
    let is_zombie = |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    wait_until(async || {
        read_pids(environment, file)
            .into_iter()
            .all(|pid| kill(pid, None).is_err() || is_zombie(pid))
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn starts_one_child_per_principal_on_demand_without_gateway_secrets() {
    for mode in [ProtocolMode::Modern, ProtocolMode::LegacyStateless] {
        let mock = MockServer::new(mode).await;
        let environment = create_environment(&mock, json!({})).await;
        let gateway = environment.serve().await;
        gateway.agent().list_tools(json!({})).await.result();
        assert_eq!(read_pids(&environment, "children"), [] as [nix::unistd::Pid; 0]);

        let clients = [gateway.agent(), gateway.client(OTHER_AGENT_KEY)];
        let responses = join_all(
            (0..20).map(|index| clients[index % 2].call_tool("up__echo", json!({ "n": index }))),
        )
        .await;
        assert!(
            responses.iter().enumerate().all(|(index, response)| response.output()["n"] == index)
        );
        assert_contains(
            clients[0].call_tool("up__echo", json!({ "message": "an ordinary value" })).await.text,
            "ordinary",
        );
        assert_eq!(read_pids(&environment, "children").len(), 2);
        assert!(
            !environment.read_file("work/env").contains("wire-test")
                && !environment.read_file("work/env").contains(GATEWAY_SECRET)
        );

        assert_contains(gateway.process.terminate().await.stderr, "[up] starting with [redacted]");
        wait_for_processes_to_exit(&environment, "children").await;
        wait_for_processes_to_exit(&environment, "grandchildren").await;
    }
}

#[tokio::test]
async fn shared_child_routes_progress_to_the_right_caller() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut calls = mock.stream_calls();
    let environment = create_environment(&mock, json!({ "shared": true })).await;
    let gateway = environment.serve().await;
    let call_echo = async |key, message| {
        let params = json!({ "name": "up__echo", "arguments": { "message": message }, "_meta": { "progressToken": "same" } });
        gateway
            .client(key)
            .with_header("accept", "text/event-stream")
            .send_rpc("tools/call", params)
            .await
            .text
    };
    let upstream = async {
        for (request, stream) in [calls.recv().await.unwrap(), calls.recv().await.unwrap()] {
            let params = json!({ "progressToken": request.params()["_meta"]["progressToken"], "progress": 1, "message": request.params()["arguments"]["message"] });
            stream
                .send(
                    format_event(build_notification("progress", &params))
                        + &format_event(request.build_result("{}")),
                )
                .unwrap();
        }
    };
    let (first, second, ()) = tokio::join!(
        call_echo(crate::support::AGENT_KEY, "first-marker"),
        call_echo(OTHER_AGENT_KEY, "second-marker"),
        upstream
    );
    assert!(
        first.contains(r#""progressToken":"same""#)
            && !first.contains("second-marker")
            && second.contains("second-marker")
    );
    assert_eq!(read_pids(&environment, "children").len(), 1);
    gateway.process.terminate().await;
}

#[tokio::test]
async fn child_crash_fails_the_call_in_flight_and_the_next_call_restarts_it() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_environment(&mock, json!({})).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let crash = async {
        wait_until(async || mock.calls().pop()).await;
        kill(read_pids(&environment, "children")[0], Signal::SIGKILL).unwrap();
    };
    let refusal = tokio::join!(agent.call_tool("up__stall", json!({})), crash)
        .0
        .expect_refusal_code("upstream_error", "upstream_disconnected");
    assert_contains(&refusal, "process ended");
    assert_eq!((&refusal["mayHaveRun"], mock.calls().len()), (&json!(true), 1));
    wait_for_processes_to_exit(&environment, "grandchildren").await;

    agent.call_tool("up__write", json!({})).await.output();
    gateway.stop().await;
    wait_for_processes_to_exit(&environment, "children").await;
    _ = kill(*read_pids(&environment, "grandchildren").last().unwrap(), Signal::SIGKILL);
}

#[tokio::test]
async fn function_reports_command_servers_as_unavailable_and_serves_other_tools() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_environment(&mock, json!({})).await;
    assert_contains(environment.run_cli(&["check"]).await.stderr, "a function cannot run");
    let function = environment.serve_function().await;
    assert_contains(
        function
            .agent()
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("unavailable", "server_disabled"),
        "a function cannot run",
    );
    function.agent().call_tool("echo_ping", json!({})).await.output();
    assert_contains(function.stop().await.stderr, "a function cannot run");
}

#[tokio::test]
async fn lock_reports_why_a_child_failed_to_start() {
    let cases = [
        (json!({ "command": "no-such-program" }), "check its `command`"),
        (
            json!({ "command": "/bin/sh", "args": ["-c", "echo no module >&2; exit 3"] }),
            "no module",
        ),
    ];
    for (server, expected) in cases {
        assert_contains(
            TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })))
                .run_cli(&["lock"])
                .await
                .expect_failure(),
            expected,
        );
    }
}

#[tokio::test]
async fn timed_out_calls_are_not_queued_for_a_stopped_child() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_environment_with_timeout(&mock, 2_000).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    wait_for_success(&agent).await;
    let child = *read_pids(&environment, "children").last().unwrap();
    kill(child, Signal::SIGSTOP).unwrap();
    let large_arguments = json!({ "message": "x".repeat(100_000) });
    for response in
        join_all((0..20).map(|_| agent.call_tool("up__echo", large_arguments.clone()))).await
    {
        response.expect_refusal("upstream_error");
    }
    kill(child, Signal::SIGCONT).unwrap();
    wait_for_success(&agent).await;
    // At most two large calls arrive: the one being written and the one queued after it.
    assert!(mock.calls().iter().filter(|call| call.text.len() > 100_000).count() <= 2);
}

#[tokio::test]
async fn multiline_secret_is_scrubbed_from_child_stderr() {
    let server = json!({ "command": "/bin/sh", "args": ["-c", "echo \"$PEM\" >&2"], "env": { "PEM": "${PEM}" } });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })));
    let output = environment
        .with_variable("PEM", "made-up-first-line\r\nmade-up-second-line")
        .run_cli(&["lock"])
        .await;
    let printed_text = output.stdout.clone() + &output.expect_failure();
    assert_contains(&printed_text, "[up] [redacted]");
    assert!(!printed_text.contains("made-up"), "{printed_text}");
}

/// Sets `timeoutMs` after locking, which a short timeout could fail.
async fn create_environment_with_timeout(mock: &MockServer, timeout_ms: u64) -> TestEnvironment {
    let environment = create_environment(mock, json!({ "timeoutMs": 60_000 })).await;
    let config =
        environment.read_file("gateway.json").replace(": 60000", &format!(": {timeout_ms}"));
    environment.write_file("gateway.json", config);
    environment
}

async fn wait_for_success(agent: &Client) {
    wait_until(async || {
        let response = agent.call_tool("up__echo", json!({})).await;
        (response.result()["isError"] != true).then_some(())
    })
    .await;
}

#[tokio::test]
async fn hung_child_is_replaced_and_slow_child_is_not() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_environment_with_timeout(&mock, 1_000).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    wait_for_success(&agent).await;
    let children = read_pids(&environment, "children");
    // These four calls take longer than the timeout of the `ping` that the first one triggers.
    for _ in 0..4 {
        let response = agent.call_tool("up__stall", json!({})).await;
        response.expect_refusal_code("upstream_error", "upstream_timeout");
    }
    assert_eq!(read_pids(&environment, "children"), children);

    kill(*children.last().unwrap(), Signal::SIGSTOP).unwrap();
    wait_for_success(&agent).await;
    assert!(read_pids(&environment, "children").len() > children.len());
    assert_contains(gateway.process.terminate().await.stderr, "the server `up` has hung");
    wait_for_processes_to_exit(&environment, "children").await;
}

#[tokio::test]
async fn an_idle_child_is_stopped_and_the_next_call_starts_another() {
    let mock = MockServer::new(ProtocolMode::LegacyStateless).await;
    let environment = create_environment(&mock, json!({ "idleTimeoutMs": 1_000 })).await;
    let gateway = environment.serve().await;
    gateway.agent().call_tool("up__echo", json!({})).await.output();
    wait_for_processes_to_exit(&environment, "children").await;
    gateway.agent().call_tool("up__write", json!({})).await.output();
    assert_eq!(mock.call_count(), 2);
    gateway.process.terminate().await;
}

#[tokio::test]
async fn large_child_results_reach_the_right_callers() {
    for is_shared in [false, true] {
        let mock = MockServer::new(ProtocolMode::Modern).await;
        let environment = create_environment(&mock, json!({ "shared": is_shared })).await;
        let gateway = environment.serve().await;
        let clients = [gateway.agent(), gateway.client(OTHER_AGENT_KEY)];
        let echo = async |index: usize| {
            let arguments = json!({ "message": index.to_string().repeat(300_000) });
            let response = clients[index % 2].call_tool("up__echo", arguments.clone()).await;
            assert_eq!(*response.output(), arguments);
        };
        join_all((0..6).map(echo)).await;
        gateway.process.terminate().await;
    }
}

#[tokio::test]
async fn a_hung_child_is_replaced_after_its_client_cancels() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = create_environment_with_timeout(&mock, 3_000).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    wait_for_success(&agent).await;
    let call_count = mock.call_count();
    let stop_child = async {
        wait_until(async || (mock.call_count() > call_count).then_some(())).await;
        kill(*read_pids(&environment, "children").last().unwrap(), Signal::SIGSTOP).unwrap();
    };
    tokio::select! {
        () = stop_child => {}
        response = agent.call_tool("up__stall", json!({})) => panic!("not cancelled: {response:?}"),
    }
    wait_for_processes_to_exit(&environment, "children").await;
    wait_for_success(&agent).await;
    assert_contains(gateway.process.terminate().await.stderr, "the server `up` has hung");
}

/// A server whose result needs an overflow slot. It completes the result only after both servers
/// have written their padding.
const LARGE_RESULT_SCRIPT: &str = r#"
while read -r line; do
  id=${line#*\"id\":}
  printf '{"jsonrpc":"2.0","id":%s,"result":' "${id%%,*}"
  case $line in
    *server/discover*) echo '{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}}' ;;
    *tools/list*) echo '{"tools":[{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}}' ;;
    *)
      head -c 46000000 /dev/zero | tr '\0' ' '
      touch "written-$1"
      until [ -e written-a ] && [ -e written-b ]; do sleep 0.05; done
      echo '{"content":[],"structuredContent":{"complete":true}}}' ;;
  esac
done
"#;

#[tokio::test]
async fn shared_children_transfer_their_overflow_slots_to_their_callers() {
    let build_server = |name| json!({ "command": "/bin/sh", "args": ["server.sh", name], "cwd": "work", "shared": true });
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": { "a": build_server("a"), "b": build_server("b") } }),
    ))
    .with_variable("PATH", "/usr/bin:/bin");
    std::fs::create_dir(environment.get_path("work")).unwrap();
    environment.write_file("work/server.sh", LARGE_RESULT_SCRIPT);
    let environment = environment.with_lockfile().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let other_agent = gateway.client(OTHER_AGENT_KEY);
    for response in join_all([
        agent.call_tool("a__read", json!({})),
        other_agent.call_tool("b__read", json!({})),
    ])
    .await
    {
        assert_eq!(response.output()["complete"], true);
    }
    gateway.process.terminate().await;
}
