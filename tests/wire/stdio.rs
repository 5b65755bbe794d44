//! MCP on standard input and output.

use serde_json::json;

use crate::support::{
    MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream,
};

fn build_tool_call(id: u32, name: &str) -> serde_json::Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } })
}

#[tokio::test]
async fn slow_call_or_invalid_line_does_not_block_later_requests() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let mut stdio = environment.spawn_cli(&["stdio"]);
    stdio.send(build_tool_call(1, "up__stall")).await;
    for (line, code) in [("{".to_owned(), -32700), ("x".repeat(5_000_000), -32600)] {
        stdio.send(line).await;
        assert_eq!(stdio.receive().await["error"]["code"], code);
    }
    stdio.send(format!("\r\n{}\r", build_tool_call(2, "up__echo"))).await;
    assert_eq!(stdio.receive().await["id"], 2);
}

#[tokio::test]
async fn authenticates_with_the_agent_key_and_responds_before_exiting() {
    let environment =
        TestEnvironment::with_default_config().with_variable("GATEWAY_AGENT_KEY", OTHER_AGENT_KEY);
    let mut stdio = environment.spawn_cli(&["stdio"]);
    stdio.send(build_tool_call(1, "echo_ping")).await;
    let output = stdio.wait_for_exit().await;
    assert_contains(&output.stderr, r#""event":"tool.called""#);
    let response: serde_json::Value = serde_json::from_str(&output.expect_success()).unwrap();
    assert_eq!(response["result"]["_meta"]["governed"]["principal"]["id"], "agt_other");
}

#[tokio::test]
async fn missing_key_error_names_the_variable() {
    assert_contains(
        TestEnvironment::with_default_config()
            .without_variable("GATEWAY_AGENT_KEY")
            .run_cli(&["stdio"])
            .await
            .expect_failure(),
        "GATEWAY_AGENT_KEY",
    );
}
