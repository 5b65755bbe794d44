//! An approved call is sent exactly as the approver saw it.

use serde_json::{Value, json};

use super::approvals::{approve, create_environment, request_approval};
use crate::support::upstream::create_json_response;
use crate::support::{Client, LEGACY_REVISION, TestResponse};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const TRACE_PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

pub(super) async fn call_with_meta(client: &Client, arguments: Value, meta: Value) -> TestResponse {
    let params = json!({ "name": "up__write", "arguments": arguments, "_meta": meta });
    client.send_rpc("tools/call", params).await
}

#[tokio::test]
async fn retry_is_sent_with_the_approved_meta() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let meta = json!({ "tenant": "a", "progressToken": 1 });
    let pending =
        call_with_meta(&gateway.agent(), json!({}), meta).await.expect_refusal("pending_human");
    let lock_id = pending["lockId"].as_str().unwrap();
    let lock = gateway.human().get(&format!("/v1/locks/{lock_id}")).await.expect_status(200);
    assert_eq!(lock["params"], json!({ "_meta": { "tenant": "a" } }));
    approve(&gateway, lock_id).await;

    let agent = gateway.agent().with_header("mcp-param-account", "added-later");
    let meta = json!({
        "tenant": "added-later", "other": "added-later", "progressToken": 2, "traceparent": TRACE_PARENT,
    });
    call_with_meta(&agent, json!({}), meta).await.output();
    let sent = &mock.calls()[0];
    assert!(!sent.text.contains("added-later"), "{}", sent.text);
    assert_eq!(sent.header("mcp-param-account"), None);
    let meta = sent.params()["_meta"].take();
    assert_eq!(meta["tenant"], "a");
    assert_eq!(meta["progressToken"], 2);
    assert_eq!(meta["traceparent"], TRACE_PARENT);
}

#[tokio::test]
async fn every_approval_record_has_the_digest_of_the_sent_arguments() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let lock_id = request_approval(&agent, json!({ "a": 1, "b": 2 })).await;
    agent.call_tool_raw("up__write", r#"{"b":2,"a":1}"#).await.expect_refusal("pending_human");
    approve(&gateway, &lock_id).await;
    agent.call_tool_raw("up__write", r#"{ "b": 2, "a": 1 }"#).await.output();

    let expected = blake3::hash(mock.calls()[0].arguments().as_bytes()).to_string();
    let records = gateway.fetch_records("tool=up__write").await;
    assert_eq!(records.as_array().unwrap().len(), 6);
    for record in records.as_array().unwrap() {
        assert_eq!(record["inputs"]["argsBlake3"], expected, "{record}");
        assert_eq!(record["inputs"]["lock"], lock_id);
    }
}

#[tokio::test]
async fn approved_call_that_returns_input_required_has_outcome_ran() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let input_required_result = json!({ "resultType": "input_required", "requestState": "s" });
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&input_required_result))
    });
    let lock_id = request_approval(&gateway.agent(), json!({})).await;
    approve(&gateway, &lock_id).await;
    let response = gateway.agent().call_tool("up__write", json!({})).await;
    assert_eq!(response.governed_meta()["status"], "input_required");
    assert_eq!(
        gateway.human().get(&format!("/v1/locks/{lock_id}")).await.expect_status(200)["outcome"],
        "ran"
    );
}

#[tokio::test]
async fn retry_cannot_add_data_through_capabilities_or_progress_token() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let meta = json!({ CAPABILITIES: { "experimental": { "tenant": "a" }, "roots": {} } });
    let pending =
        call_with_meta(&gateway.agent(), json!({}), meta).await.expect_refusal("pending_human");
    let lock_id = pending["lockId"].as_str().unwrap();
    let lock = gateway.human().get(&format!("/v1/locks/{lock_id}")).await.expect_status(200);
    assert_eq!(lock["params"]["_meta"][CAPABILITIES], json!({ "experimental": { "tenant": "a" } }));
    approve(&gateway, lock_id).await;

    let added = json!({ "tenant": "added-later" });
    let capabilities =
        json!({ "experimental": added, "elicitation": { "form": added, "x": added } });
    let meta = json!({ CAPABILITIES: capabilities, "progressToken": added });
    call_with_meta(&gateway.agent(), json!({}), meta).await.output();
    let sent = &mock.calls()[0];
    assert!(!sent.text.contains("added-later"), "{}", sent.text);
    let expected = json!({ "experimental": { "tenant": "a" }, "elicitation": { "form": {} } });
    assert_eq!(sent.params()["_meta"][CAPABILITIES], expected);
}

#[tokio::test]
async fn approved_call_with_an_undeliverable_result_has_outcome_ran() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let input_required_result = json!({ "resultType": "input_required", "requestState": "s" });
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&input_required_result))
    });
    let agent = gateway.agent().with_revision(LEGACY_REVISION);
    let lock_id = request_approval(&agent, json!({})).await;
    approve(&gateway, &lock_id).await;
    agent.call_tool("up__write", json!({})).await.expect_refusal("upstream_error");
    assert_eq!(
        gateway.human().get(&format!("/v1/locks/{lock_id}")).await.expect_status(200)["outcome"],
        "ran"
    );
}
