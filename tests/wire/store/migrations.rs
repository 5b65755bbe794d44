//! Database creation and schema versions.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{TestEnvironment, assert_contains};

#[tokio::test]
async fn concurrent_cold_instances_initialize_the_schema_once() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateways = join_all((0..20).map(|_| environment.serve())).await;
    let call = async |gateway: &crate::support::GatewayProcess| {
        gateway.agent().call_tool("echo_ping", json!({})).await.receipt()
    };
    environment.assert_ledger_contains(&join_all(gateways.iter().map(call)).await).await;
    assert_eq!(environment.execute_sql("SELECT version FROM gmcp.format").await, ["1"]);
}

#[tokio::test]
async fn newer_schema_is_accepted_unless_it_requires_a_later_release() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let ping = async || environment.serve().await.agent().call_tool("echo_ping", json!({})).await;
    ping().await.output();
    environment.execute_sql("UPDATE gmcp.format SET version = 7").await;
    ping().await.output();
    environment
        .execute_sql("UPDATE gmcp.format SET oldest_version = 7, oldest_release = '9.9.9'")
        .await;
    assert_contains(
        ping().await.expect_refusal_code("unavailable", "store_version_mismatch"),
        "9.9.9",
    );
}

#[tokio::test]
async fn database_opens_lazily_and_demo_mode_uses_a_separate_file() {
    let environment = TestEnvironment::empty();
    let gateway = environment.serve().await;
    let human = gateway.client("mcp_human_controller_demo");
    human.list_tools(json!({})).await.result();
    assert!(!environment.get_path(".governed-mcp").exists());

    let credential = json!({ "name": "github_token", "secret": "ghp_old_secret_aaaa" });
    assert_eq!(
        human.post("/v1/credentials/verify", credential).await.expect_status(200)["ok"],
        true
    );
    assert!(
        environment.get_path(".governed-mcp/demo.db").exists()
            && !environment.get_path(".governed-mcp/gateway.db").exists()
    );
}

#[tokio::test]
async fn errors_without_a_store_name_database_url() {
    let gateway = TestEnvironment::with_default_config()
        .without_variable("GATEWAY_STORE")
        .serve_function()
        .await;
    for path in ["audit", "audit/export", "credentials", "identities", "suspensions"] {
        assert_contains(
            gateway.human().get(&format!("/v1/{path}")).await.expect_error(503, "store_required"),
            "DATABASE_URL",
        );
    }
    assert_contains(
        gateway
            .agent()
            .call_tool("audit_verify", json!({}))
            .await
            .expect_refusal_code("unavailable", "store_required"),
        "DATABASE_URL",
    );
}
