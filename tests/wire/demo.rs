//! Demo mode, and the checks that keep it from being enabled by accident.

use serde_json::json;

use crate::support::{
    GATEWAY_SECRET, MockServer, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream,
};

const PAYOPS_DEMO_KEY: &str = "mcp_agt_payops_demo";

#[tokio::test]
async fn all_demo_keys_authenticate_without_a_config() {
    let environment = TestEnvironment::empty();
    let gateway = environment.serve().await;
    let keys = [
        (PAYOPS_DEMO_KEY, "agt_payops"),
        ("mcp_agt_research_demo", "agt_research"),
        ("mcp_human_controller_demo", "human.controller"),
        ("spend_agt_payops_demo", "agt_payops"),
        ("spend_human_controller_demo", "human.controller"),
        ("cfo_agt_lease_demo", "agt_lease"),
        ("cfo_human_controller_demo", "human.controller"),
    ];
    for (key, id) in keys {
        assert_eq!(
            gateway.client(key).list_tools(json!({})).await.governed_meta()["principal"]["id"],
            id
        );
    }
}

#[tokio::test]
async fn real_key_disables_demo_mode_and_configured_demo_key_is_rejected() {
    let environment = TestEnvironment::empty()
        .with_variable("GATEWAY_DIRECTORY_KEY", "real")
        .with_variable("GATEWAY_AGENT_KEY", PAYOPS_DEMO_KEY);
    let gateway = environment.serve().await;
    assert_eq!(gateway.client(PAYOPS_DEMO_KEY).list_tools(json!({})).await.status, 401);
    assert_eq!(gateway.client("mcp_agt_research_demo").list_tools(json!({})).await.status, 401);

    let listed = gateway.client("real").list_tools(json!({ "mode": "full" })).await;
    let tool_names: Vec<_> =
        listed.tool_names().into_iter().filter(|name| !name.starts_with("context_")).collect();
    assert_eq!(tool_names, ["echo_ping"]);
    assert_contains(gateway.stop().await.stderr, "GATEWAY_AGENT_KEY holds a published demo key");
}

#[tokio::test]
async fn misconfigured_function_returns_503_naming_the_setting_but_not_its_value() {
    let cases = [
        (TestEnvironment::empty(), "GATEWAY_SECRET"),
        (
            TestEnvironment::empty().with_variable("GATEWAY_SECRET", "short-and-private"),
            "GATEWAY_SECRET",
        ),
        (
            TestEnvironment::empty().with_variable("GATEWAY_SECRET", GATEWAY_SECRET),
            "GATEWAY_AGENT_KEY",
        ),
        (
            TestEnvironment::empty()
                .with_variable("GATEWAY_DEMO", "1")
                .with_variable("DATABASE_URL", "postgres://private"),
            "DATABASE_URL",
        ),
    ];
    for (environment, setting) in cases {
        let function = environment.serve_function().await;
        for response in [
            function.anonymous().get("/health").await,
            function.client(PAYOPS_DEMO_KEY).list_tools(json!({})).await,
        ] {
            assert!(!response.text.contains("private"));
            assert_contains(response.expect_error(503, "misconfigured"), setting);
        }
    }
}

#[tokio::test]
async fn function_accepts_demo_keys_if_demo_mode_is_enabled() {
    let function =
        TestEnvironment::empty().with_variable("GATEWAY_DEMO", "1").serve_function().await;
    assert_eq!(
        function.client(PAYOPS_DEMO_KEY).call_tool("echo.ping", json!({})).await.output()["pong"],
        true
    );
}

#[tokio::test]
async fn demo_mode_refuses_upstreams() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment =
        TestEnvironment::new(&config_with_upstream(&mock)).with_variable("GATEWAY_DEMO", "1");
    assert_contains(
        environment.run_cli(&["serve", "--listen", "0"]).await.expect_failure(),
        "demo mode",
    );
}
