//! Per-principal rate limits.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::{
    Client, GatewayProcess, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    build_config, config_with_upstream,
};

const DAY_MILLIS: i64 = 86_400_000;
const HOUR_MILLIS: i64 = 3_600_000;

async fn serve_with_limits(limits: Value) -> (TestEnvironment, GatewayProcess) {
    let mut config = build_config(json!({}));
    config["principals"][0]["limits"] = limits;
    let environment = TestEnvironment::new(&config).with_database().await;
    let gateway = environment.serve().await;
    (environment, gateway)
}

/// Sends eight concurrent calls and returns how many were allowed.
async fn count_allowed_calls(agent: &Client) -> usize {
    let responses = join_all((0..8).map(|_| agent.call_tool("echo_ping", json!({})))).await;
    responses.iter().filter(|response| response.governed_meta()["status"] == "ok").count()
}

/// Updates the window rows as if the store's clock had been `millis` ahead when they were written.
async fn set_store_clock_back(environment: &TestEnvironment, millis: i64) {
    environment
        .execute_sql(&format!(
            "UPDATE gmcp.items SET expires = expires + {millis} WHERE kind = 'window'"
        ))
        .await;
}

#[tokio::test]
async fn limit_of_100_allows_exactly_100_of_1000_concurrent_calls() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["principals"][0]["limits"] = json!([{ "tools": ["up:*"], "calls": 100, "per": "day" }]);
    let environment = TestEnvironment::new(&config).with_database().await.with_lockfile().await;
    let instances =
        [environment.serve().await, environment.serve().await, environment.serve().await];
    let dry_run = json!({ "name": "up__echo" });
    instances[0].agent().post("/v1/simulate", &dry_run).await.expect_status(200);

    let call = async |index: usize| {
        instances[index % 3]
            .agent()
            .call_tool(["up__echo", "up__write"][index % 2], json!({}))
            .await
    };
    let responses: Vec<_> = stream::iter(0..1_000).map(call).buffer_unordered(150).collect().await;
    let refused: Vec<_> =
        responses.iter().filter(|response| response.result()["isError"] == true).collect();
    assert_eq!(mock.call_count(), 100);
    assert_eq!(refused.len(), 900);
    for response in refused {
        assert!(response.expect_refusal("rate_limited")["retryAfterMs"].as_u64().unwrap() > 0);
    }

    assert_eq!(
        instances[0].agent().post("/v1/simulate", &dry_run).await.json["status"],
        "rate_limited"
    );
    instances[0].agent().call_tool("echo_ping", json!({})).await.output();
    instances[0].client(OTHER_AGENT_KEY).call_tool("up__echo", json!({})).await.output();
    let receipts: Vec<_> =
        responses.iter().map(|response| response.governed_meta()["receipt"].clone()).collect();
    environment.assert_ledger_contains(&receipts).await;
}

#[tokio::test]
async fn window_created_during_a_clock_jump_is_reset_and_the_next_is_exact() {
    let limits = json!([{ "tools": ["echo_ping"], "calls": 3, "per": "hour" }]);
    let (environment, gateway) = serve_with_limits(limits).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 3);
    set_store_clock_back(&environment, DAY_MILLIS).await;
    let read_expiry =
        || environment.execute_sql("SELECT expires FROM gmcp.items WHERE kind = 'window'");
    let expiry = read_expiry().await;
    let forecast = gateway.agent().post("/v1/simulate", json!({ "name": "echo_ping" })).await;
    assert_eq!(forecast.json["status"], "allowed");
    assert_eq!(read_expiry().await, expiry);
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 3);
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 0);
}

#[tokio::test]
async fn small_clock_step_preserves_the_count_for_one_period() {
    let limits = json!([{ "tools": ["echo_ping"], "calls": 3, "per": "hour" }]);
    let (environment, gateway) = serve_with_limits(limits).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 3);
    set_store_clock_back(&environment, HOUR_MILLIS / 2).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 0);
    set_store_clock_back(&environment, -HOUR_MILLIS).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 3);
}

#[tokio::test]
async fn skewed_instance_changes_neither_the_count_nor_the_retry_delay() {
    let limits = json!([{ "tools": ["echo_ping"], "calls": 3, "per": "day" }]);
    let (environment, gateway) = serve_with_limits(limits).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 3);
    for year in [2000, 9000] {
        // The instance's clock affects only the row's `value` column.
        let value = json!({ "ends": format!("{year}-01-01T00:00:00.000Z") });
        environment
            .execute_sql(&format!("UPDATE gmcp.items SET value = '{value}' WHERE kind = 'window'"))
            .await;
        let refusal =
            gateway.agent().call_tool("echo_ping", json!({})).await.expect_refusal("rate_limited");
        assert!(refusal["retryAfterMs"].as_i64().unwrap() > DAY_MILLIS / 2, "{refusal}");
    }
}

#[tokio::test]
async fn lowest_limit_applies_for_the_same_tools_and_period() {
    let limits =
        [10, 6, 6, 7].map(|calls| json!({ "tools": ["echo_ping"], "calls": calls, "per": "day" }));
    let (_environment, gateway) = serve_with_limits(json!(limits)).await;
    assert_eq!(count_allowed_calls(&gateway.agent()).await, 6);
}
