//! An approval authorizes one exact call, once.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Client, GatewayProcess, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    assert_contains, config_with_upstream, wait_until,
};

pub(super) fn build_approval_config(mock: &MockServer) -> Value {
    let mut config = config_with_upstream(mock);
    config["rules"] = json!([{ "tools": ["up:write"], "policy": "writes", "mode": "required" }]);
    config["approvals"] = json!({ "waitTimeoutMs": 0 });
    config
}

pub(super) async fn create_environment(
    edit: impl FnOnce(&mut Value),
) -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = build_approval_config(&mock);
    edit(&mut config);
    (mock, TestEnvironment::new(&config).with_database().await.with_lockfile().await)
}

/// Calls `up__write`, asserts that it is held for approval, and returns the lock id.
pub(super) async fn request_approval(client: &Client, arguments: Value) -> String {
    let pending = client.call_tool("up__write", arguments).await.expect_refusal("pending_human");
    pending["lockId"].as_str().unwrap().to_owned()
}

pub(super) async fn approve(gateway: &GatewayProcess, lock_id: &str) {
    let decision = json!({ "lockId": lock_id, "decision": "approve" });
    assert_eq!(
        gateway.human().post("/v1/locks", decision).await.expect_status(200)["state"],
        "LOCKED"
    );
}

async fn fetch_outcome(gateway: &GatewayProcess, lock_id: &str) -> Value {
    gateway.human().get(&format!("/v1/locks/{lock_id}")).await.expect_status(200)["outcome"].take()
}

#[tokio::test]
async fn concurrent_retries_on_three_instances_run_the_call_once() {
    let (mock, environment) = create_environment(|_| {}).await;
    let instances =
        [environment.serve().await, environment.serve().await, environment.serve().await];
    let agents: Vec<_> = instances.iter().map(GatewayProcess::agent).cycle().take(100).collect();
    let arguments = json!({ "a": 1, "b": 2 });
    let mut lock_ids =
        join_all(agents.iter().map(|agent| request_approval(agent, arguments.clone()))).await;
    lock_ids.dedup();
    let [lock_id] = &lock_ids[..] else { panic!("expected one lock, found {lock_ids:?}") };
    approve(&instances[1], lock_id).await;
    assert_eq!(fetch_outcome(&instances[2], lock_id).await, "awaiting_agent");

    let retry = |agent| Client::call_tool_raw(agent, "up__write", r#"{ "b": 2, "a": 1 }"#);
    let responses = join_all(agents.iter().map(retry)).await;
    let (pending_responses, executed): (Vec<_>, Vec<_>) =
        responses.iter().partition(|response| response.result()["isError"] == true);
    assert_eq!(mock.call_count(), 1);
    assert_eq!(executed.len(), 1);
    assert_eq!(fetch_outcome(&instances[0], lock_id).await, "ran");

    let refusal = pending_responses[0].expect_refusal("pending_human");
    let inbox = instances[0].human().get("/v1/locks?state=pending").await.expect_status(200);
    assert_eq!(inbox["locks"].as_array().unwrap().len(), 1);
    assert_eq!(inbox["locks"][0]["lockId"], refusal["lockId"]);
    assert!(inbox["locks"][0]["identicalRanAt"].is_string());
    environment.assert_ledger_contains(&[executed[0].receipt()]).await;
}

#[tokio::test]
async fn kill_9_at_any_step_never_runs_an_approval_twice() {
    let (mock, environment) = create_environment(|_| {}).await;
    let stable_gateway = environment.serve().await;
    let mut rng = fastrand::Rng::with_seed(6);
    for round in 0..30 {
        let killed_gateway = environment.serve().await;
        let arguments = json!({ "round": round });
        let agent = killed_gateway.agent();
        let lock_id = request_approval(&agent, arguments.clone()).await;
        approve(&stable_gateway, &lock_id).await;
        let initial_call_count = mock.call_count();
        let kill_task = async {
            for _ in 0..rng.u8(..12) {
                stable_gateway.anonymous().get("/healthz").await;
            }
            killed_gateway.stop().await
        };
        tokio::join!(agent.try_call_tool("up__write", arguments.clone()), kill_task);

        stable_gateway.agent().call_tool("up__write", arguments.clone()).await;
        let sent = mock.calls().split_off(initial_call_count);
        let run_count = sent.iter().filter(|call| call.params()["arguments"] == arguments).count();
        let outcome = fetch_outcome(&stable_gateway, &lock_id).await;
        assert!(
            matches!((outcome.as_str(), run_count), (Some("ran"), 1) | (Some("unknown"), 0 | 1)),
            "{outcome}, {run_count}"
        );
    }
    environment
        .assert_ledger_contains(&[stable_gateway
            .agent()
            .call_tool("echo_ping", json!({}))
            .await
            .receipt()])
        .await;
    assert_eq!(environment.read_file("ledger.jsonl").matches("tool.started").count(), 30);
}

#[tokio::test]
async fn no_route_bypasses_the_rule_or_consumes_the_approval() {
    let (mock, environment) = create_environment(|config| {
        config["principals"][1]["allow"] = json!(["*"]);
        config["mcpServers"]["up"]["tools"] = json!({ "write": { "alias": "save" } });
        config["projects"] = json!({ "side": { "servers": ["up"] } });
    })
    .await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let approved_arguments = json!({ "n": 1 });
    let other_arguments = json!({ "n": 2 });
    let pending = agent
        .call_tool("up:write", approved_arguments.clone())
        .await
        .expect_refusal("pending_human");
    approve(&gateway, pending["lockId"].as_str().unwrap()).await;

    let other_params = json!({ "name": "up:write", "arguments": other_arguments });
    for response in [
        agent.call_tool("up:write", other_arguments.clone()).await,
        agent.call_tool_raw("up:write", r#"{"n":1.0}"#).await,
        agent.call_tool("save", other_arguments.clone()).await,
        agent.call_tool("context_call", other_params.clone()).await,
        gateway.agent().with_endpoint("/mcp/side").call_tool("up:write", other_arguments).await,
        gateway.client(OTHER_AGENT_KEY).call_tool("up:write", approved_arguments.clone()).await,
    ] {
        assert_ne!(response.expect_refusal("pending_human")["lockId"], pending["lockId"]);
    }
    let message =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": other_params });
    assert_contains(agent.post("/mcp", json!([message])).await.text, "pending_human");
    let mut stdio = environment.spawn_cli(&["stdio"]);
    stdio.send(message).await;
    assert_contains(stdio.receive().await, "governed-mcp approvals approve");
    assert_eq!(mock.call_count(), 0);

    agent.call_tool("save", approved_arguments).await.output();
    assert_eq!(mock.call_count(), 1);
}

#[tokio::test]
async fn approval_is_invalid_after_key_revocation_or_a_rule_change() {
    let (mock, environment) =
        create_environment(|config| config["scopes"] = json!({ "all": ["up:*"] })).await;
    let key = environment
        .run_cli(&["identities", "mint", "agt_new", "--scope", "all"])
        .await
        .expect_success();
    let gateway = environment.serve().await;
    for client in [gateway.client(&key), gateway.agent()] {
        approve(&gateway, &request_approval(&client, json!({})).await).await;
    }
    gateway.human().delete("/v1/identities/agt_new").await.expect_status(200);
    assert_eq!(gateway.client(&key).call_tool("up__write", json!({})).await.status, 401);

    for (key, value, status) in
        [("mode", json!("deny"), "denied"), ("approvers", json!(["human.one"]), "pending_human")]
    {
        let mut config = build_approval_config(&mock);
        config["rules"][0][key] = value;
        environment.write_config(&config);
        environment
            .serve()
            .await
            .agent()
            .call_tool("up__write", json!({}))
            .await
            .expect_refusal(status);
    }
    assert_eq!(mock.call_count(), 0);
}

#[tokio::test]
async fn waiting_call_resumes_when_another_instance_approves() {
    let (mock, environment) =
        create_environment(|config| config["approvals"]["waitTimeoutMs"] = json!(60_000)).await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let approver_task = async {
        let inbox =
            async || second_gateway.human().get("/v1/locks?state=pending").await.expect_status(200);
        let lock_id =
            wait_until(async || inbox().await["locks"][0]["lockId"].as_str().map(str::to_owned));
        approve(&second_gateway, &lock_id.await).await;
    };
    let agent = first_gateway.agent();
    tokio::join!(agent.call_tool("up__write", json!({})), approver_task).0.output();
    assert_eq!(mock.call_count(), 1);
}

#[tokio::test]
async fn approval_expires() {
    let (mock, environment) =
        create_environment(|config| config["approvals"]["ttlSeconds"] = json!(1)).await;
    let gateway = environment.serve().await;
    let lock_id = request_approval(&gateway.agent(), json!({})).await;
    wait_until(async || (fetch_outcome(&gateway, &lock_id).await == "expired").then_some(())).await;
    gateway
        .human()
        .post("/v1/locks", json!({ "lockId": lock_id, "decision": "approve" }))
        .await
        .expect_status(409);
    assert_ne!(request_approval(&gateway.agent(), json!({})).await, lock_id);
    assert_eq!(mock.call_count(), 0);
}

#[tokio::test]
async fn pending_approvals_per_principal_are_limited_to_100() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let mut last_lock_id = String::new();
    for index in 0..100 {
        last_lock_id = request_approval(&agent, json!({ "n": index })).await;
    }
    agent
        .call_tool("up__write", json!({}))
        .await
        .expect_refusal_code("rate_limited", "too_many_pending_approvals");
    approve(&gateway, &last_lock_id).await;
    request_approval(&agent, json!({})).await;
}

#[tokio::test]
async fn approver_sees_all_params_of_the_call() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let responses = json!({ "q": { "action": "accept", "content": { "amount": 9_999 } } });
    let params =
        json!({ "name": "up__write", "arguments": { "amount": 1 }, "inputResponses": responses });
    gateway.agent().send_rpc("tools/call", params).await.expect_refusal("pending_human");
    let lock = &gateway.human().get("/v1/locks").await.expect_status(200)["locks"][0];
    assert_eq!(lock["arguments"], json!({ "amount": 1 }));
    assert_eq!(lock["params"], json!({ "inputResponses": responses }));
}

#[tokio::test]
async fn call_too_large_to_review_is_refused_even_if_not_sampled() {
    let rule = json!({ "tools": ["up:write"], "mode": "sampled", "sampleRate": 0.000_001 });
    let (mock, environment) = create_environment(|config| config["rules"] = json!([rule])).await;
    let large_arguments = json!({ "message": "x".repeat(1_100_000) });
    let response = environment.serve().await.agent().call_tool("up__write", large_arguments).await;
    assert_contains(
        response.expect_refusal_code("invalid_arguments", "too_large_to_review"),
        "1048576",
    );
    assert_eq!(mock.call_count(), 0);
}
