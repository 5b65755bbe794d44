//! Subjects that share a principal are isolated from each other, and bearer tokens carry no role.

use serde_json::json;

use super::{SECOND_HUMAN_KEY, create_environment, start_gateway};
use crate::store::approvals::{approve, request_approval};
use crate::support::provider::Provider;
use crate::support::{HUMAN_KEY, MockServer, TestEnvironment, get_column, obtain_access_token};

async fn create_team_environment() -> (Provider, MockServer, TestEnvironment) {
    let provider = Provider::new().await;
    let groups = json!({ "groups": { "team": "agt_main", "admins": "human.one" } });
    let (mock, environment) =
        create_environment(|config| config["jwt"] = provider.build_config(groups)).await;
    (provider, mock, environment)
}

fn issue_member_token(provider: &Provider, name: &str) -> String {
    provider.issue_token(json!({ "sub": name, "groups": ["team"] }))
}

#[tokio::test]
async fn subject_cannot_read_or_use_the_locks_and_records_of_another() {
    let (provider, mock, environment) = create_team_environment().await;
    let gateway = environment.serve().await;
    let [alice, bob] =
        ["alice", "bob"].map(|name| gateway.client(&issue_member_token(&provider, name)));
    let lock_id = request_approval(&alice, json!({})).await;
    approve(&gateway, &lock_id).await;
    alice.get(&format!("/v1/locks/{lock_id}")).await.expect_status(200);

    for other_client in [bob, gateway.agent()] {
        assert_ne!(request_approval(&other_client, json!({})).await, lock_id);
        other_client.get("/v1/audit?subject=alice").await.expect_status(403);
        for path in ["/v1/locks", "/v1/audit", "/v1/audit?actor=agt_main"] {
            let body = other_client.get(path).await.expect_status(200).to_string();
            assert!(
                body.contains("agt_main") && !body.contains("alice") && !body.contains(&lock_id),
                "{body}"
            );
        }
        other_client.get(&format!("/v1/locks/{lock_id}")).await.expect_status(404);
    }
    assert_eq!(mock.call_count(), 0);
    alice.call_tool("up__write", json!({})).await.output();
    let body = alice.get("/v1/audit").await.expect_status(200);
    assert!(get_column(&body["records"], "subject").iter().all(|subject| *subject == "alice"));
    assert_eq!(body["records"], gateway.fetch_records("subject=alice").await);
}

#[tokio::test]
async fn no_token_carries_a_role() {
    let (provider, _mock, environment) = create_team_environment().await;
    let gateway = environment.serve().await;
    let decision = json!({ "lockId": request_approval(&gateway.client(&issue_member_token(&provider, "bob")), json!({})).await, "decision": "approve" });
    let tokens = [
        obtain_access_token(&gateway, HUMAN_KEY, "agt_main").await,
        provider.issue_token(json!({ "sub": "human.one", "roles": ["admin", "approver"] })),
        provider.issue_token(json!({ "sub": "alice", "groups": ["admins"] })),
        provider.issue_token(json!({ "sub": "alice", "groups": ["admins", "team"] })),
    ];
    for client in tokens.map(|token| gateway.client(&token)) {
        client.post("/v1/locks", &decision).await.expect_status(403);
        for path in ["/v1/grants", "/v1/credentials", "/v1/audit/export"] {
            client.get(path).await.expect_status(403);
        }
    }
}

#[tokio::test]
async fn independent_approver_cannot_be_the_delegating_human() {
    for (independent, status) in [(true, 403), (false, 200)] {
        let (_mock, environment) =
            create_environment(|config| config["rules"][0]["independent"] = json!(independent))
                .await;
        let gateway = environment.serve().await;
        let client = gateway.client(&obtain_access_token(&gateway, HUMAN_KEY, "agt_main").await);
        let decision =
            json!({ "lockId": request_approval(&client, json!({})).await, "decision": "approve" });
        gateway.human().post("/v1/locks", &decision).await.expect_status(status);
        if independent {
            gateway.client(SECOND_HUMAN_KEY).post("/v1/locks", &decision).await.expect_status(200);
        }
        client.call_tool("up__write", json!({})).await.output();
    }
}

#[tokio::test]
async fn suspending_a_subject_blocks_only_that_subject() {
    let (provider, mock, environment) = create_team_environment().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let [alice, bob] =
        ["alice", "bob"].map(|name| second_gateway.client(&issue_member_token(&provider, name)));
    approve(&first_gateway, &request_approval(&alice, json!({})).await).await;
    let suspension = first_gateway
        .human()
        .post("/v1/suspensions", json!({ "subject": "alice" }))
        .await
        .expect_status(200);

    alice.call_tool("up__write", json!({})).await.expect_refusal_code("denied", "suspended");
    alice.get("/v1/audit").await.expect_status(403);
    assert_eq!(mock.call_count(), 0);
    bob.call_tool("echo_ping", json!({})).await.output();
    first_gateway
        .human()
        .delete(&format!("/v1/suspensions/{}", suspension["id"].as_str().unwrap()))
        .await
        .expect_status(200);
    alice.call_tool("up__write", json!({})).await.output();
}

#[tokio::test]
async fn suspending_a_human_blocks_their_clients() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let client =
        gateway.client(&obtain_access_token(&gateway, SECOND_HUMAN_KEY, "agt_other").await);
    gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "human.two" }))
        .await
        .expect_status(200);
    client.call_tool("up__echo", json!({})).await.expect_refusal_code("denied", "suspended");
    gateway
        .anonymous()
        .post("/oauth/sign-in", format!("key={SECOND_HUMAN_KEY}"))
        .await
        .expect_status(403);
}
