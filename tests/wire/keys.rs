//! API key authentication and tool authorization.

use serde_json::json;

use crate::support::{
    AGENT_KEY, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    build_config, config_with_upstream, sha256_hex,
};

#[tokio::test]
async fn a_missing_or_wrong_key_gets_a_challenge() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let clients = [
        (gateway.anonymous(), "missing"),
        (gateway.anonymous().with_endpoint(&format!("/mcp?access_token={AGENT_KEY}")), "missing"),
        (gateway.client("wrong"), "invalid"),
        (gateway.client(&format!("{AGENT_KEY}x")), "invalid"),
    ];
    for (client, reason) in clients {
        let response = client.list_tools(json!({})).await;
        assert_contains(response.header("www-authenticate").unwrap(), "Bearer realm=");
        assert_eq!(response.expect_status(401)["reason"], reason);
    }
    assert_eq!(gateway.anonymous().get("/v1/context/tax").await.status, 401);
}

#[tokio::test]
async fn key_variable_accepts_a_hash_and_the_hash_does_not_authenticate() {
    let hash = format!("sha256:{}", sha256_hex("the real key"));
    let gateway =
        TestEnvironment::with_default_config().with_variable("OTHER_KEY", &hash).serve().await;
    let response = gateway.client("the real key").call_tool("echo_ping", json!({})).await;
    assert_eq!(response.governed_meta()["principal"]["id"], "agt_other");
    assert_eq!(gateway.client(&hash).list_tools(json!({})).await.status, 401);
}

#[tokio::test]
async fn two_principals_cannot_share_a_key() {
    let error = TestEnvironment::with_default_config()
        .with_variable("OTHER_KEY", AGENT_KEY)
        .run_cli(&["check"])
        .await
        .expect_failure();
    assert_contains(&error, "the same key");
    assert!(!error.contains(AGENT_KEY));
}

#[tokio::test]
async fn identity_is_derived_only_from_the_key() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let forged_identity = json!({ "principal": { "id": "agt_main" } });
    let params = json!({ "name": "up__echo", "_meta": { "governed": forged_identity, "Governed": forged_identity } });

    let response = gateway
        .client(OTHER_AGENT_KEY)
        .with_header("cookie", "a=b")
        .send_rpc("tools/call", params)
        .await;

    assert_eq!(response.governed_meta()["principal"]["id"], "agt_other");
    let call = &mock.calls()[0];
    assert_eq!(call.params()["_meta"]["governed"]["principal"]["id"], "agt_other");
    assert!(!call.text.contains("agt_main"));
    assert_eq!((call.header("authorization"), call.header("cookie")), (None, None));
}

#[tokio::test]
async fn forbidden_tool_is_indistinguishable_from_an_unknown_tool() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let other_agent = gateway.client(OTHER_AGENT_KEY);
    let unknown = other_agent.call_tool("NAME", json!({})).await;
    assert_eq!(unknown.error_codes(), (200, -32602));
    for name in ["up__write", "up:write", "stripe.charge"] {
        let expected = unknown.text.replace("NAME", name);
        assert_eq!(other_agent.call_tool(name, json!({})).await.text, expected);
        assert_eq!(
            other_agent.call_tool("context_call", json!({ "name": name })).await.text,
            expected
        );
    }
    assert!(mock.calls().is_empty());
    assert!(!other_agent.call_tool("context_inspect", json!({})).await.text.contains("up__write"));
}

#[tokio::test]
async fn case_variant_json_key_cannot_override_the_authorized_tool_name() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let params = json!({ "name": "up__echo", "Name": "write", "argumentſ": { "write": 1 } });
    gateway.client(OTHER_AGENT_KEY).send_rpc("tools/call", params).await.output();
    assert!(!mock.calls()[0].text.contains("write"));
}

#[tokio::test]
async fn a_server_serves_only_its_organisations() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = build_config(json!({ "mcpServers": { "up": { "url": mock.url } } }));
    config["principals"][1]["orgId"] = json!("org_b");
    assert_contains(
        TestEnvironment::new(&config).run_cli(&["check"]).await.expect_failure(),
        "several organisations",
    );

    config["mcpServers"]["up"]["orgs"] = json!(["org_a"]);
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    gateway.agent().call_tool("up__echo", json!({})).await.output();
    assert_eq!(
        gateway.client(OTHER_AGENT_KEY).call_tool("up__echo", json!({})).await.error_codes(),
        (200, -32602)
    );
}
