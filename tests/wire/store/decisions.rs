//! Listing and deciding approvals and reviews.

use serde_json::json;

use super::approvals::{approve, create_environment, request_approval};
use crate::support::upstream::create_json_response;
use crate::support::{MockServer, OTHER_AGENT_KEY, assert_contains, get_column};

#[tokio::test]
async fn only_an_independent_approver_of_the_organisation_decides_once() {
    let (_mock, environment) = create_environment(|config| {
        let human = |lock_id, org, key| json!({ "id": lock_id, "kind": "human", "orgId": org, "keyEnv": key, "roles": ["approver"], "allow": ["*"] });
        config["mcpServers"]["up"]["orgs"] = json!(["org_a"]);
config["principals"][1] = human("human.two", "org_a", "OTHER_KEY");
        config["principals"].as_array_mut().unwrap().push(human("human.other", "org_b", "ORG_B_KEY"));
    })
    .await;
    let other_key = "s".repeat(40);
    let environment = environment.with_variable("ORG_B_KEY", &other_key);
    let gateway = environment.serve().await;
    let lock_id = request_approval(&gateway.client(OTHER_AGENT_KEY), json!({})).await;
    let decision = json!({ "lockId": lock_id, "decision": "reject", "notes": "not today" });

    gateway.agent().post("/v1/locks", &decision).await.expect_status(403);
    gateway.client(OTHER_AGENT_KEY).post("/v1/locks", &decision).await.expect_status(403);
    gateway.client(&other_key).post("/v1/locks", &decision).await.expect_status(404);
    assert_contains(
        gateway
            .human()
            .post("/v1/locks", json!({ "lockId": lock_id }))
            .await
            .expect_error(422, "invalid_field"),
        "decision",
    );
    assert_eq!(
        gateway.human().post("/v1/locks", &decision).await.expect_status(200)["state"],
        "REJECTED"
    );
    gateway
        .human()
        .post("/v1/locks", json!({ "lockId": lock_id, "decision": "approve" }))
        .await
        .expect_error(409, "lock_already_decided");
    assert_contains(
        gateway
            .client(OTHER_AGENT_KEY)
            .call_tool("up__write", json!({}))
            .await
            .expect_refusal_code("denied", "approval_rejected"),
        "not today",
    );
}

#[tokio::test]
async fn rule_can_restrict_its_approvers() {
    let (_mock, environment) = create_environment(|config| {
        config["principals"][1] = json!({ "id": "human.two", "kind": "human", "orgId": "org_a", "keyEnv": "OTHER_KEY", "roles": ["approver"] });
        config["rules"][0]["approvers"] = json!(["human.one"]);
    })
    .await;
    let gateway = environment.serve().await;
    let lock_id = request_approval(&gateway.agent(), json!({})).await;
    gateway
        .client(OTHER_AGENT_KEY)
        .post("/v1/locks", json!({ "lockId": lock_id, "decision": "approve" }))
        .await
        .expect_status(403);
    approve(&gateway, &lock_id).await;
}

#[tokio::test]
async fn arguments_are_shown_verbatim_but_not_stored_in_plaintext_or_sent_to_the_webhook() {
    let webhook = MockServer::listen(None).await;
    webhook.intercept(|_| Some(create_json_response("ok")));
    let (_mock, environment) =
        create_environment(|config| config["approvals"]["webhook"] = json!(webhook.url)).await;
    let gateway = environment.serve().await;
    let arguments = r#"{"iban":"DE-private","n":12345678901234567890.10}"#;
    let pending =
        gateway.agent().call_tool_raw("up__write", arguments).await.expect_refusal("pending_human");
    let lock_id = pending["lockId"].as_str().unwrap();
    assert_contains(&pending["url"], lock_id);
    assert_contains(gateway.agent().list_tools(json!({ "pack": "up" })).await.text, "writes");

    assert_contains(gateway.human().get("/v1/locks?policy=writes").await.text, arguments);
    assert_eq!(gateway.human().get("/v1/locks?policy=other").await.json["locks"], json!([]));
    assert_eq!(
        gateway.client(OTHER_AGENT_KEY).get(&format!("/v1/locks/{lock_id}")).await.status,
        404
    );
    let csv = gateway.human().get("/v1/locks?format=csv").await.text;
    assert_contains(csv, &arguments.replace('"', "\"\""));
    assert_contains(environment.run_cli(&["approvals", "list"]).await.expect_success(), arguments);
    let approved =
        environment.run_cli(&["approvals", "approve", lock_id, "--remote", &gateway.origin]).await;
    assert_contains(approved.expect_success(), "Approved up__write for agt_main.");

    let [notification] = &webhook.recorded_requests()[..] else {
        panic!("expected exactly one webhook request")
    };
    assert_contains(
        &serde_json::from_str::<serde_json::Value>(&notification.text).unwrap()["text"],
        lock_id,
    );
    assert!(notification.header("webhook-signature").unwrap().starts_with("v1a,"));
    assert!(
        !notification.text.contains("private")
            && !environment.dump_store().await.contains("private")
    );
}

#[tokio::test]
async fn reviewed_call_runs_immediately_and_is_queued_for_review() {
    let (mock, environment) = create_environment(|config| {
        config["rules"] = json!([
            { "tools": ["up:write"], "mode": "reviewed" },
            { "tools": ["up:echo"], "mode": "sampled", "sampleRate": 1 },
            { "tools": ["echo_ping"], "mode": "sampled", "sampleRate": 0.000_000_000_1 },
        ]);
    })
    .await;
    let gateway = environment.serve().await;
    for tool in ["up__write", "up__echo", "echo_ping"] {
        gateway.agent().call_tool(tool, json!({})).await.output();
    }
    let inbox = gateway.human().get("/v1/locks?state=pending").await.expect_status(200);
    let mut tools = get_column(&inbox["locks"], "tool");
    tools.sort_unstable();
    assert_eq!(tools, ["up__echo", "up__write"]);
    assert_eq!(mock.call_count(), 2);
    assert_eq!(get_column(&inbox["locks"], "outcome"), ["ran", "ran"]);
    approve(&gateway, get_column(&inbox["locks"], "lockId")[0]).await;
}

#[tokio::test]
async fn lock_pages_are_bounded_by_count_and_size_and_omit_no_lock() {
    let (_mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let mut lock_ids = Vec::new();
    for index in 0..30 {
        let padding = "x".repeat(if index < 4 { 800_000 } else { 0 });
        lock_ids.push(
            request_approval(&gateway.agent(), json!({ "message": format!("{index}{padding}") }))
                .await,
        );
    }
    lock_ids.sort();
    for (query, expected_sizes) in
        [("limit=20", [20, 9, 1]), ("limit=26&state=pending", [26, 3, 1])]
    {
        let mut cursor = Some(String::new());
        let mut page_sizes = Vec::new();
        let mut listed_ids = Vec::new();
        while let Some(after) = cursor {
            let page = gateway
                .human()
                .get(&format!("/v1/locks?{query}&cursor={after}"))
                .await
                .expect_status(200);
            let page_ids = get_column(&page["locks"], "lockId");
            page_sizes.push(page_ids.len());
            listed_ids.extend(page_ids.into_iter().map(str::to_owned));
            cursor = page["nextCursor"].as_str().map(str::to_owned);
        }
        assert_eq!(page_sizes[..], expected_sizes[..]);
        assert_eq!(listed_ids, lock_ids);
    }
}
