//! For a 2025 client, `tools/list` includes the tools that it loaded earlier.

use serde_json::json;

use crate::support::{Client, LEGACY_REVISION, OTHER_AGENT_KEY, TestEnvironment, get_column};

async fn is_search_listed(client: &Client, params: serde_json::Value) -> bool {
    client.list_tools(params).await.tool_names().contains(&"search_web")
}

#[tokio::test]
async fn context_need_extends_later_lists_of_the_caller_and_session_only_for_2025_clients() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let writer = first_gateway.agent().with_revision(LEGACY_REVISION);
    let reader = second_gateway.agent().with_revision(LEGACY_REVISION);
    let arguments = json!({ "pack": "research" });

    first_gateway.agent().call_tool("context_need", arguments.clone()).await.output();
    assert!(!is_search_listed(&reader, json!({})).await);
    writer.call_tool("context_need", arguments).await.output();
    writer.call_tool("context_need", json!({ "pack": "payments" })).await.output();
    assert!(is_search_listed(&reader, json!({})).await);
    assert!(!is_search_listed(&second_gateway.agent(), json!({})).await);
    assert!(!is_search_listed(&reader, json!({ "sessionId": "another" })).await);

    writer.call_tool("context_release", json!({})).await.output();
    assert!(!is_search_listed(&reader, json!({})).await);
}

#[tokio::test]
async fn tax_report_shows_sessions_to_privileged_roles_and_agents_only_their_own_events() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    gateway
        .agent()
        .with_revision(LEGACY_REVISION)
        .call_tool("context_need", json!({ "pack": "research", "sessionId": "mine" }))
        .await
        .output();

    let report = gateway.human().get("/v1/context/tax").await.expect_status(200);
    assert_eq!(get_column(&report["sessions"], "id"), ["mine"]);
    assert_eq!(get_column(&report["recentLedger"], "event"), ["schema.pack.opened"]);
    let other_agent_report =
        gateway.client(OTHER_AGENT_KEY).get("/v1/context/tax").await.expect_status(200);
    assert_eq!(other_agent_report.get("sessions"), None);
    assert_eq!(other_agent_report["recentLedger"], json!([]));
}
