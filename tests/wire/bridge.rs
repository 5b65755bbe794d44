//! `stdio --remote`, the bridge from stdio to a remote gateway.

use serde_json::{Value, json};

use crate::modern::create_mirrored_header_environment;
use crate::support::upstream::{create_json_response, create_response};
use crate::support::{AGENT_KEY, MockServer, TestEnvironment, assert_contains};

#[tokio::test]
async fn relays_modern_and_legacy_requests_and_adds_mirrored_headers() {
    let (mock, environment) = create_mirrored_header_environment().await;
    let gateway = environment.serve_function().await;
    let client_environment = TestEnvironment::empty().with_variable("GATEWAY_AGENT_KEY", AGENT_KEY);
    let mut bridge = client_environment.spawn_cli(&[
        "stdio",
        "--remote",
        &format!("{}/mcp?pack=research", gateway.origin),
    ]);
    let mut exchange = async |message: Value| {
        bridge.send(message).await;
        bridge.receive().await
    };

    let (_, call) = gateway
        .agent()
        .prepare_request("tools/call", json!({ "name": "up__t", "arguments": { "city": "Oslo" } }));
    assert_eq!(
        exchange(serde_json::from_str(&call).unwrap()).await["result"]["structuredContent"]["city"],
        "Oslo"
    );
    assert_eq!(mock.calls().len(), 1);
    exchange(json!({ "jsonrpc": "2.0", "id": 2, "method": "initialize", "params": { "protocolVersion": "2025-06-18" } })).await;
    assert_contains(
        exchange(json!({ "jsonrpc": "2.0", "id": 3, "method": "tools/list" })).await,
        "search_web",
    );
    assert_contains(
        exchange(json!({ "jsonrpc": "2.0", "id": 4, "method": "none" })).await,
        "2025-06-18",
    );
    bridge.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
    assert_eq!(bridge.wait_for_exit().await.expect_success(), "");
}

#[tokio::test]
async fn reports_401_without_the_key_and_rejects_plain_http() {
    let gateway = TestEnvironment::with_default_config().serve_function().await;
    let client_environment =
        TestEnvironment::empty().with_variable("GATEWAY_AGENT_KEY", "private-and-wrong");
    let mut bridge = client_environment.spawn_cli(&["stdio", "--remote", &gateway.origin]);
    bridge.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })).await;
    let output = bridge.wait_for_exit().await;
    assert_contains(&output.stdout, r#""id":1,"error""#);
    assert_contains(&output.stdout, "401");
    assert!(!(output.stdout + &output.stderr).contains("private"));
    assert_contains(
        client_environment
            .run_cli(&["stdio", "--remote", "http://far.invalid"])
            .await
            .expect_failure(),
        "https://",
    );
}

#[tokio::test]
async fn reports_may_have_run_and_does_not_retry_the_call() {
    let deployment = MockServer::listen(None).await;
    let mut bridge =
        TestEnvironment::with_default_config().spawn_cli(&["stdio", "--remote", &deployment.url]);
    let params = json!({ "name": "write", "arguments": {} });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    deployment.on_method("tools/call", |_| create_response(504, "text/plain", ""));
    bridge.send(&request).await;
    assert_eq!(bridge.receive().await["error"]["data"]["mayHaveRun"], true);

    deployment.on_method("tools/list", |received| {
        create_json_response(
            received.build_result(json!({ "tools": [{ "name": "write", "inputSchema": {} }] })),
        )
    });
    deployment.on_method("tools/call", |received| {
        create_json_response(received.build_error(-32020, "an upstream's error"))
    });
    bridge.send(&request).await;
    assert_eq!(bridge.receive().await["error"]["code"], -32020);
    assert_eq!(deployment.call_count(), 2);
}
