//! Suspending principals, servers and tools.

use serde_json::json;

use super::create_store_environment;
use crate::support::{OTHER_AGENT_KEY, TestEnvironment, assert_contains, wait_until};

#[tokio::test]
async fn suspension_and_lifting_apply_immediately_to_writes_on_a_warm_instance() {
    let (mock, environment) = create_store_environment().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let agent = second_gateway.agent();
    let targets = [
        json!({ "principal": "agt_main" }),
        json!({ "server": "up" }),
        json!({ "tool": "up__write", "reason": "why" }),
    ];
    for (expected_call_count, target) in (1..).zip(targets) {
        agent.call_tool("up__write", json!({})).await.output();
        let suspension =
            first_gateway.human().post("/v1/suspensions", target).await.expect_status(200);

        agent.call_tool("up:write", json!({})).await.expect_refusal_code("denied", "suspended");
        agent
            .call_tool("context_call", json!({ "name": "up__write" }))
            .await
            .expect_refusal("denied");
        assert_eq!(mock.calls().len(), expected_call_count);
        second_gateway.client(OTHER_AGENT_KEY).call_tool("echo_ping", json!({})).await.output();
        first_gateway
            .human()
            .delete(&format!("/v1/suspensions/{}", suspension["id"].as_str().unwrap()))
            .await
            .expect_status(200);
    }
    assert_eq!(
        first_gateway.fetch_records("event=tool.denied").await[0]["inputs"]["rule"],
        "suspension"
    );
}

#[tokio::test]
async fn suspension_blocks_read_only_calls_and_rest_routes() {
    let (_mock, environment) = create_store_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    agent.call_tool("up__echo", json!({})).await.output();
    assert_contains(
        environment.run_cli(&["suspend", "principal", "agt_main"]).await.expect_success(),
        "agt_main",
    );

    wait_until(async || {
        (agent.call_tool("up__echo", json!({})).await.governed_meta()["status"] == "denied")
            .then_some(())
    })
    .await;
    assert_eq!(agent.get("/v1/audit").await.status, 403);
    environment
        .run_cli(&["suspend", "principal", "agt_main", "--lift", "--remote", &gateway.origin])
        .await
        .expect_success();
    agent.call_tool("up__echo", json!({})).await.output();
}

#[tokio::test]
async fn suspension_with_an_invalid_target_is_rejected() {
    let (_mock, environment) = create_store_environment().await;
    let gateway = environment.serve().await;
    let cases = [
        (json!({ "principal": "agt_mian" }), 404),
        (json!({ "server": "down" }), 404),
        (json!({ "tool": "write" }), 404),
        (json!({ "principal": "human.one" }), 422),
        (json!({ "server": "up", "tool": "up__write" }), 422),
    ];
    for (body, status) in cases {
        gateway.human().post("/v1/suspensions", body).await.expect_status(status);
    }
    gateway.agent().post("/v1/suspensions", json!({ "server": "up" })).await.expect_status(403);
    assert_eq!(
        gateway.human().get("/v1/suspensions").await.expect_status(200),
        json!({ "suspensions": [] })
    );
}

#[tokio::test]
async fn function_with_upstreams_requires_a_store_or_log_mode() {
    let (mock, environment) = create_store_environment().await;
    let environment = environment.without_variable("DATABASE_URL");
    let gateway = environment.serve_function().await;
    assert_contains(
        gateway.anonymous().get("/health").await.expect_error(503, "misconfigured"),
        "GATEWAY_STORE=log",
    );
    gateway.agent().call_tool("up__write", json!({})).await.expect_status(503);
    assert_eq!(mock.call_count(), 0);

    let gateway = environment.with_variable("GATEWAY_STORE", "log").serve_function().await;
    gateway.agent().call_tool("up__write", json!({})).await.output();
    let without_servers = TestEnvironment::with_default_config()
        .without_variable("GATEWAY_STORE")
        .serve_function()
        .await;
    assert_eq!(without_servers.anonymous().get("/health").await.expect_status(200)["store"], "log");
}
