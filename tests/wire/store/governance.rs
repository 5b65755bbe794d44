//! The gateway's identity and the tools of the `governance` pack.

use serde_json::json;

use crate::support::{
    GATEWAY_SECRET, OTHER_AGENT_KEY, TestEnvironment, assert_contains, build_config, get_column,
};

#[tokio::test]
async fn results_identify_the_gateway_and_a_pinned_fingerprint_must_match_its_key() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    let published =
        gateway.anonymous().get("/.well-known/governed-mcp.json").await.expect_status(200);
    let served_by =
        gateway.agent().call_tool("identity_whoami", json!({})).await.governed_meta()["servedBy"]
            .clone();
    assert_eq!(
        served_by,
        json!({ "id": published["id"], "fingerprint": published["fingerprint"] })
    );

    environment.write_config(&build_config(
        json!({ "identity": { "id": "gw_prod", "fingerprint": published["fingerprint"] } }),
    ));
    let environment = environment.with_variable("GATEWAY_SECRET", &format!("{GATEWAY_SECRET}x"));
    assert_contains(
        environment
            .serve_function()
            .await
            .anonymous()
            .get("/health")
            .await
            .expect_error(503, "misconfigured"),
        "identity.fingerprint",
    );
    let rotating_gateway = environment
        .with_variable("GATEWAY_SECRET", &format!("{GATEWAY_SECRET}x,{GATEWAY_SECRET}"))
        .serve_function()
        .await;
    assert_eq!(
        rotating_gateway.agent().call_tool("status", json!({})).await.output()["servedBy"]["id"],
        "gw_prod"
    );
}

#[tokio::test]
async fn audit_verify_checks_the_ledger_and_a_receipt() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let receipt = agent.call_tool("echo_ping", json!({})).await.receipt();
    let run_verifications = async || {
        let ledger_result = agent.call_tool("audit_verify", json!({})).await;
        let receipt_result = agent.call_tool("audit_verify", json!({ "receipt": receipt })).await;
        [ledger_result.output()["ok"] == true, receipt_result.output()["ok"] == true]
    };
    assert_eq!(run_verifications().await, [true, true]);
    environment
        .execute_sql("UPDATE gmcp.segments SET lines = replace(lines, 'echo_ping', 'echo_pong')")
        .await;
    assert_eq!(run_verifications().await, [false, false]);
}

#[tokio::test]
async fn agent_extract_contains_only_its_records_and_verifies_offline() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    for client in [gateway.agent(), gateway.client(OTHER_AGENT_KEY)] {
        client.call_tool("echo_ping", json!({})).await.output();
    }
    let response = gateway.agent().call_tool("evidence_export", json!({})).await;
    assert_eq!(get_column(&response.output()["records"], "actor"), ["agt_main"]);
    gateway
        .agent()
        .call_tool("evidence_export", json!({ "actor": "agt_other" }))
        .await
        .expect_refusal("denied");

    let text = response.result()["content"][0]["text"].as_str().unwrap();
    let key = gateway.fetch_public_key().await;
    for (text, is_intact) in
        [(text.to_owned(), true), (text.replace("echo_ping", "echo_pong"), false)]
    {
        environment.write_file("extract.json", text);
        assert_eq!(
            environment
                .run_cli(&["audit", "verify", "extract.json", "--public-key", &key])
                .await
                .success,
            is_intact
        );
    }
}
