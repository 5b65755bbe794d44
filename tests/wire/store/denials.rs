//! Every refusal of an authenticated caller is one record with a stable reason, at a bounded rate.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::approvals::{create_environment, request_approval};
use crate::support::{GatewayProcess, LEGACY_REVISION, OTHER_AGENT_KEY, wait_until};

/// Returns the `reason` of each record of `event`, oldest first.
pub(super) async fn list_reasons(gateway: &GatewayProcess, event: &str) -> Vec<String> {
    let records = gateway.fetch_records(&format!("event={event}")).await;
    let records = records.as_array().unwrap().iter().rev();
    records.map(|record| record["inputs"]["reason"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn each_refused_call_has_its_reason() {
    let (_mock, environment) = create_environment(|config| {
        let rule = json!({ "tools": ["up:echo"], "when": "args.count > 1", "mode": "deny" });
        config["rules"].as_array_mut().unwrap().push(rule);
        config["default"] = json!("block");
    })
    .await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    agent.call_tool("up__absent", json!({})).await.error_codes();
    agent.call_tool("up__echo", json!({ "message": 1 })).await.expect_refusal("invalid_arguments");
    agent.call_tool("context_read", json!({ "name": "up__write" })).await.expect_refusal("denied");
    for (arguments, reason) in [
        (json!({ "count": 2 }), "rule_matched"),
        (json!({}), "rule_error"),
        (json!({ "count": 0 }), "default_block"),
    ] {
        assert_eq!(
            agent.call_tool("up__echo", arguments).await.expect_refusal("denied")["reason"],
            reason
        );
    }
    let decision =
        json!({ "lockId": request_approval(&agent, json!({})).await, "decision": "reject" });
    gateway.human().post("/v1/locks", decision).await.expect_status(200);
    agent.call_tool("up__write", json!({})).await.expect_refusal("denied");

    let expected = [
        "not_allowed",
        "invalid_arguments",
        "not_read_only",
        "rule_matched",
        "rule_error",
        "default_block",
        "approval_pending",
        "approval_rejected",
    ];
    assert_eq!(list_reasons(&gateway, "tool.denied").await, expected);
    assert_eq!(gateway.fetch_records("event=request.denied").await, json!([]));
}

#[tokio::test]
async fn each_refused_request_has_its_reason() {
    let (_mock, environment) = create_environment(|config| {
        config["projects"] = json!({ "only": { "servers": ["up"] } });
        config["principals"][1]["projects"] = json!(["only"]);
    })
    .await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    gateway.client("a-wrong-key").get("/v1/locks").await.expect_status(401);
    agent
        .post("/v1/locks", json!({ "lockId": "a", "decision": "approve" }))
        .await
        .expect_status(403);
    agent
        .post("/v1/claims", json!({ "title": "t", "agentId": "agt_other" }))
        .await
        .expect_status(403);
    agent.get("/v1/locks/absent").await.expect_status(404);
    agent.post("/v1/simulate", "{").await.expect_status(400);
    gateway.client(OTHER_AGENT_KEY).list_tools(json!({})).await.expect_status(403);
    let repeated_key =
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","name":"b"}}"#;
    agent
        .clone()
        .with_revision(LEGACY_REVISION)
        .post("/mcp", repeated_key)
        .await
        .expect_status(400);
    agent.send_rpc("tools/call", json!({})).await;
    agent.send_rpc("absent/method", json!({})).await.expect_status(404);
    gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "agt_main" }))
        .await
        .expect_status(200);
    agent.get("/v1/capabilities?secret=1").await.expect_status(403);

    let expected = [
        "missing_role",
        "not_owner",
        "not_found",
        "bad_request",
        "wrong_endpoint",
        "bad_request",
        "bad_request",
        "bad_request",
        "suspended",
    ];
    assert_eq!(list_reasons(&gateway, "request.denied").await, expected);
    let latest = &gateway.fetch_records("event=request.denied").await[0];
    assert_eq!(latest["inputs"]["request"], "GET /v1/capabilities");
}

#[tokio::test]
async fn burst_of_denials_is_aggregated_without_suppressing_other_reasons() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    for _ in 0..30 {
        join_all((0..50).map(|_| agent.call_tool("up__absent", json!({})))).await;
    }
    let other_kind = agent.call_tool("up__echo", json!({ "message": 1 })).await;
    assert!(other_kind.governed_meta()["receipt"].is_object());

    let count_refusals = |record: &Value| record["inputs"]["suppressed"].as_u64().unwrap_or(1);
    let records = wait_until(async || {
        let records = environment.export_ledger().await;
        let records = records.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let records: Vec<_> = records.filter(|record| record["event"] == "tool.denied").collect();
        (records.iter().map(count_refusals).sum::<u64>() == 1_501).then_some(records)
    })
    .await;
    assert!(records.len() < 1_200, "{} records", records.len());
}

#[tokio::test]
async fn refused_dry_runs_are_recorded_at_a_bounded_rate() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "agt_main" }))
        .await
        .expect_status(200);
    let agent = gateway.agent();
    let dry_run = async |_| {
        let arguments = json!({ "name": "up__echo", "dryRun": true });
        agent.call_tool("context_call", arguments).await.governed_meta()["receipt"].is_object()
    };
    let mut receipt_count = 0;
    for _ in 0..30 {
        let has_receipts = join_all((0..50).map(dry_run)).await;
        receipt_count += has_receipts.into_iter().filter(|&has_receipt| has_receipt).count();
    }
    assert!((500..1_500).contains(&receipt_count), "{receipt_count} receipts");
}

#[tokio::test]
async fn oversized_stdio_line_is_a_denied_request() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let mut stdio = environment.spawn_cli(&["stdio"]);
    stdio.send("x".repeat(5_000_000)).await;
    assert_eq!(stdio.receive().await["error"]["code"], -32600);
    assert_eq!(list_reasons(&environment.serve().await, "request.denied").await, ["too_large"]);
}
