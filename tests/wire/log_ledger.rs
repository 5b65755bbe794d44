//! The ledger records of a gateway that writes them only to its log.

use std::process::Stdio;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::upstream::create_json_response;
use crate::support::{
    AGENT_KEY, Client, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, Vercel,
    config_with_upstream, get_column, sha256_hex, wait_until,
};

#[tokio::test]
async fn calls_denials_and_pack_changes_are_recorded_without_their_content() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let arguments = json!({ "message": "confidential" });
    gateway.agent().call_tool("up:write", arguments.clone()).await.output();
    gateway.client(OTHER_AGENT_KEY).call_tool("up__write", json!({})).await.error_codes();
    gateway
        .client(OTHER_AGENT_KEY)
        .call_tool("context_need", json!({ "pack": "up,payments" }))
        .await
        .output();

    let output = gateway.stop().await;
    let records = Value::from(output.parse_records());
    let events = [
        "tool.started",
        "tool.called",
        "tool.denied",
        "schema.pack.opened",
        "schema.pack.denied",
        "tool.called",
    ];
    assert_eq!(get_column(&records, "event"), events);
    let inputs = &records[1]["inputs"];
    assert_eq!((&inputs["tool"], &records[2]["actor"]), (&json!("up__write"), &json!("agt_other")));
    assert_eq!(inputs["argsBlake3"], *blake3::hash(arguments.to_string().as_bytes()).to_hex());
    assert!(!output.stdout.contains("confidential"));
}

#[tokio::test]
async fn concurrent_calls_form_one_hash_chain_containing_every_receipt() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let agent = gateway.agent();
    let responses = join_all((0..50).map(|_| agent.call_tool("echo_ping", json!({})))).await;

    let output = gateway.stop().await;
    let hashes: Vec<_> = output.stdout.lines().map(sha256_hex).collect();
    for (record, previous_hash) in output.parse_records().iter().skip(1).zip(&hashes) {
        assert_eq!(record["prev"], **previous_hash);
    }
    for response in responses {
        let receipt = &response.governed_meta()["receipt"];
        assert_eq!(
            receipt["hash"],
            hashes[usize::try_from(receipt["seq"].as_u64().unwrap()).unwrap() - 1]
        );
    }
}

#[tokio::test]
async fn call_is_recorded_after_its_client_disconnects() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["timeoutMs"] = json!(1500);
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    let agent = gateway.agent().with_revision(crate::support::LEGACY_REVISION);
    tokio::select! {
        _ = agent.call_tool("up__stall", json!({})) => {}
        _ = wait_until(async || mock.calls().pop()) => {}
    }
    assert_eq!(gateway.process.receive().await["event"], "tool.started");
    assert_eq!(gateway.process.receive().await["inputs"]["mayHaveRun"], true);
}

#[tokio::test]
async fn calls_fail_if_the_log_stream_is_closed() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let mut command = environment.build_cli_command();
    command.args(["serve", "--listen", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    drop(child.stdout.take());
    let mut stderr_lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let origin = wait_until(async || {
        let line = stderr_lines.next_line().await.unwrap().unwrap();
        Some(line.strip_suffix("/mcp")?.split_whitespace().last()?.to_owned())
    });
    let agent =
        Client::new(&origin.await).with_header("authorization", &format!("Bearer {AGENT_KEY}"));

    assert_eq!(
        agent
            .call_tool("up__write", json!({}))
            .await
            .expect_refusal("unavailable")
            .get("mayHaveRun"),
        None
    );
    assert!(mock.calls().is_empty());
    agent.call_tool("up__echo", json!({})).await.expect_refusal("unavailable");
}

#[tokio::test]
async fn result_over_the_platform_limit_is_recorded_as_the_returned_error() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.on_method("tools/call", |request| {
        create_json_response(request.build_result(
            json!({ "content": [{ "type": "text", "text": "x".repeat(5_000_000) }] }),
        ))
    });
    let mut vercel =
        Vercel::start(TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await)
            .await;
    let response = vercel.agent.call_tool("up__write", json!({})).await;
    assert_eq!(response.expect_refusal("upstream_error")["mayHaveRun"], true);

    vercel.wait_for_invocation_end().await;
    let output = vercel.function.kill().await;
    assert_eq!(output.parse_records().last().unwrap()["inputs"]["status"], "upstream_error");
    let record_hash = sha256_hex(output.stdout.lines().last().unwrap());
    assert_eq!(response.governed_meta()["receipt"]["hash"], record_hash);
}
