//! Approvals, limits, lists and search.

use serde_json::json;

use super::Fixture;
use crate::store::approvals::{approve, request_approval};
use crate::support::upstream::create_json_response;
use crate::support::{LEGACY_REVISION, assert_contains};

#[tokio::test]
async fn approval_runs_once() {
    let (fixture, gateway) = Fixture::serve().await;
    let arguments = json!({ "message": "approved" });
    gateway.agent().call_tool("up__write", arguments.clone()).await.output();
    assert_ne!(
        request_approval(&gateway.agent(), arguments).await,
        fixture.get_value("approvedLock")
    );
    assert_eq!(fixture.upstream.call_count(), 1);
}

#[tokio::test]
async fn pending_lock_shows_its_arguments_and_can_be_approved() {
    let (fixture, gateway) = Fixture::serve().await;
    let lock_id = fixture.get_value("pendingLock");
    let arguments = json!({ "message": "pending" });
    let inbox = gateway.human().get("/v1/locks?state=pending").await;
    assert_contains(&inbox.text, lock_id);
    assert_contains(&inbox.json, &arguments.to_string());

    assert_eq!(request_approval(&gateway.agent(), arguments.clone()).await, lock_id);
    approve(&gateway, lock_id).await;
    gateway.agent().call_tool("up__write", arguments).await.output();
}

#[tokio::test]
async fn used_or_rejected_approval_does_not_run_the_call() {
    let (fixture, gateway) = Fixture::serve().await;
    let path = format!("/v1/locks/{}", fixture.get_value("usedLock"));
    assert_eq!(gateway.human().get(&path).await.expect_status(200)["outcome"], "ran");
    gateway
        .agent()
        .call_tool("up__write", json!({ "message": "used" }))
        .await
        .expect_refusal("pending_human");
    gateway
        .agent()
        .call_tool("up__write", json!({ "message": "rejected" }))
        .await
        .expect_refusal("denied");
    assert_eq!(fixture.upstream.call_count(), 0);
}

#[tokio::test]
async fn limit_count_is_preserved() {
    let (fixture, gateway) = Fixture::serve().await;
    // A window that opens in 2100 is treated as a clock jump, so move it to the present.
    let expires = jiff::Timestamp::now().as_millisecond() + 3_600_000;
    fixture
        .environment
        .execute_sql(&format!("UPDATE gmcp.items SET expires = {expires} WHERE kind = 'window'"))
        .await;
    gateway.agent().call_tool("up__deploy", json!({})).await.expect_refusal("rate_limited");
}

#[tokio::test]
async fn session_handle_and_bookmark_extend_the_tool_list() {
    let (fixture, gateway) = Fixture::serve().await;
    assert!(!gateway.agent().list_tools(json!({})).await.tool_names().contains(&"search_web"));
    let session = json!({ "sessionId": fixture.get_value("sessionHandle") });
    assert!(gateway.agent().list_tools(session).await.tool_names().contains(&"search_web"));
    assert!(
        gateway
            .agent()
            .with_revision(LEGACY_REVISION)
            .list_tools(json!({}))
            .await
            .tool_names()
            .contains(&"search_web")
    );
}

#[tokio::test]
async fn embeddings_file_enables_semantic_search() {
    let (fixture, gateway) = Fixture::serve().await;
    fixture
        .upstream
        .intercept(|_| Some(create_json_response(r#"{"data":[{"embedding":[0.9,0.1]}]}"#)));
    let response = gateway.agent().call_tool("context_need", json!({ "query": "go live" })).await;
    assert_eq!(response.output()["ranking"], "lexical and by meaning");
    assert_contains(&response.output()["admitted"], "up__deploy");
}
