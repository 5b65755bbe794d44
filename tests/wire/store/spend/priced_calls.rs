//! A rule's `spend` section applies mandates and caps to an upstream call.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{SpendFixture, get_id};
use crate::store::approvals::approve;
use crate::store::held_calls::call_with_meta;
use crate::support::upstream::{create_json_response, create_response, format_event};
use crate::support::{TestResponse, assert_contains, assert_fields};

async fn create_priced_fixture() -> (SpendFixture, String) {
    SpendFixture::with_mandate(|config| {
        let spend =
            json!({ "amountCents": "cents(args.price)", "merchant": "https://shop.example" });
        config["rules"] = json!([{ "tools": ["up:write"], "mode": "autonomous", "spend": spend }]);
    })
    .await
}

async fn call_priced_tool(fixture: &SpendFixture, price: &str) -> TestResponse {
    fixture.gateway.agent().call_tool_raw("up__write", &format!(r#"{{"price":{price}}}"#)).await
}

async fn fetch_newest_proposal(fixture: &SpendFixture) -> Value {
    fixture.gateway.agent().get("/v1/proposals").await.expect_status(200)["proposals"][0].take()
}

#[tokio::test]
async fn price_is_reserved_before_the_call_and_debited_after_the_response() {
    let (fixture, mandate) = create_priced_fixture().await;
    let mut calls = fixture.upstream.stream_calls();
    let upstream_task = async {
        let (request, stream) = calls.recv().await.unwrap();
        assert_eq!(fixture.fetch_balance(&mandate).await, [18_001, 1_999, 0]);
        fixture.cancel(&get_id(&fetch_newest_proposal(&fixture).await)).await.expect_status(409);
        stream.send(format_event(request.build_result(json!({ "content": [] })))).unwrap();
    };
    let receipt = tokio::join!(call_priced_tool(&fixture, "19.99"), upstream_task).0.receipt();
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_001, 0, 1_999]);
    let proposal = fetch_newest_proposal(&fixture).await;
    assert_eq!(proposal["kind"], json!("call"));
    assert_eq!(proposal["settled"]["rail"], json!("upstream"));
    assert_eq!(
        fixture.gateway.fetch_records("event=tool.started").await[0]["inputs"]["proposal"],
        proposal["id"]
    );
    fixture.environment.assert_ledger_contains(&[receipt]).await;
}

#[tokio::test]
async fn concurrent_calls_do_not_exceed_the_mandate() {
    let (fixture, mandate) = create_priced_fixture().await;
    let responses = join_all((0..20).map(|_| call_priced_tool(&fixture, r#""30.00""#))).await;
    let refused: Vec<_> =
        responses.iter().filter(|response| response.result()["isError"] == true).collect();
    for response in &refused {
        assert_contains(
            response.expect_refusal_code("denied", "spend_blocked"),
            "no_mandate_match",
        );
    }
    assert_eq!(fixture.upstream.call_count(), 6);
    assert_eq!(refused.len(), 14);
    assert_eq!(fixture.fetch_balance(&mandate).await, [2_000, 0, 18_000]);
}

#[tokio::test]
async fn invalid_price_denies_the_call_and_dry_run_reserves_nothing() {
    let (fixture, mandate) = create_priced_fixture().await;
    for price in ["-1", "0.001", r#""free""#, "null", "1e30", "1.0000000000000000001"] {
        call_priced_tool(&fixture, price).await.expect_refusal("denied");
    }
    fixture.gateway.agent().call_tool("up__write", json!({})).await.expect_refusal("denied");
    for (price, status) in [(1, "allowed"), (80, "pending_human"), (300, "denied")] {
        let call = json!({ "name": "up__write", "arguments": { "price": price } });
        assert_eq!(
            fixture.gateway.agent().post("/v1/simulate", call).await.expect_status(200)["status"],
            status
        );
    }
    assert_eq!(fixture.upstream.call_count(), 0);
    assert_eq!(fixture.fetch_balance(&mandate).await, [20_000, 0, 0]);
}

#[tokio::test]
async fn reservation_is_released_only_if_the_call_did_not_run() {
    let (fixture, mandate) = create_priced_fixture().await;
    fixture.upstream.on_method("tools/call", |request| {
        create_json_response(request.build_result(json!({ "content": [], "isError": true })))
    });
    call_priced_tool(&fixture, "1").await.result();
    for (status, state) in [(429, "released"), (500, "settling")] {
        fixture
            .upstream
            .on_method("tools/call", move |_| create_response(status, "text/plain", ""));
        call_priced_tool(&fixture, "2").await.expect_refusal("upstream_error");
        assert_eq!(fetch_newest_proposal(&fixture).await["state"], state);
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_700, 200, 100]);

    let unresolved = get_id(&fetch_newest_proposal(&fixture).await);
    fixture.settle(&unresolved).await.expect_status(409);
    assert_eq!(fixture.reconcile().await["unknown"], json!([unresolved]));
    fixture.resolve(&unresolved, "released").await.expect_status(200);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 0, 100]);
    assert_eq!(fixture.upstream.call_count(), 3);
    assert_eq!(fixture.stripe.recorded_requests().len(), 0);
}

#[tokio::test]
async fn countersignature_authorizes_the_exact_call_once() {
    let (fixture, mandate) = create_priced_fixture().await;
    let pending = call_priced_tool(&fixture, "80").await.expect_refusal("pending_human");
    let proposal = pending["proposalId"].as_str().unwrap();
    fixture.countersign(proposal, "approve").await.expect_status(200);
    fixture.settle(proposal).await.expect_status(409);
    let other_call = fixture
        .gateway
        .agent()
        .call_tool("up__write", json!({ "price": 80, "message": "other" }))
        .await;
    fixture
        .cancel(other_call.expect_refusal("pending_human")["proposalId"].as_str().unwrap())
        .await
        .expect_status(200);

    let responses = join_all((0..10).map(|_| call_priced_tool(&fixture, "80"))).await;
    assert_eq!(
        responses.iter().filter(|response| response.governed_meta()["status"] == "ok").count(),
        1
    );
    assert_eq!(fixture.upstream.call_count(), 1);
    assert_eq!(fixture.fetch_state(proposal).await, json!("settled"));
    assert_eq!(fixture.fetch_balance(&mandate).await, [4_000, 8_000, 8_000]);
}

/// Makes the upstream return `input_required` until a request contains `done`. Returns the params
/// of the first round.
fn mock_input_required(fixture: &SpendFixture, price: u64, state: Option<&'static str>) -> Value {
    let mut input_required_result = json!({ "resultType": "input_required", "inputRequests": { "q": { "method": "elicitation/create" } } });
    if let Some(state) = state {
        input_required_result["requestState"] = json!(state);
    }
    fixture.upstream.intercept(move |request| match request.rpc_method() {
        "tools/call" if request.text.contains("busy") => {
            Some(create_response(429, "text/plain", ""))
        }
        "tools/call" if !request.text.contains("done") => {
            Some(create_json_response(request.build_result(&input_required_result)))
        }
        _ => None,
    });
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} } });
    json!({ "name": "up__write", "arguments": { "price": price }, "_meta": meta })
}

async fn send_round(
    fixture: &SpendFixture,
    call: &Value,
    input_required: &TestResponse,
    action: &str,
) -> TestResponse {
    let mut call = call.clone();
    if let Some(state) = input_required.result().get("requestState") {
        call["requestState"] = state.clone();
    }
    call["inputResponses"] = json!({ "q": { "action": action } });
    fixture.gateway.agent().send_rpc("tools/call", call).await
}

#[tokio::test]
async fn multi_round_call_is_charged_once_per_final_result() {
    for state in [Some("theirs"), None] {
        let (fixture, mandate) = create_priced_fixture().await;
        let call = mock_input_required(&fixture, 1, state);
        let input_required = fixture.gateway.agent().send_rpc("tools/call", call.clone()).await;
        let input_required = send_round(&fixture, &call, &input_required, "more").await;
        send_round(&fixture, &call, &input_required, "busy").await.expect_refusal("upstream_error");
        assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 0, 100]);

        for response in
            join_all((0..5).map(|_| send_round(&fixture, &call, &input_required, "done"))).await
        {
            response.output();
        }
        assert_eq!(fixture.fetch_balance(&mandate).await, [19_500, 0, 500]);
    }
}

#[tokio::test]
async fn countersignature_covers_every_round_while_the_mandate_is_active() {
    let (fixture, mandate) = create_priced_fixture().await;
    let agent = fixture.gateway.agent();
    let call = mock_input_required(&fixture, 80, Some("theirs"));
    let pending = agent.send_rpc("tools/call", call.clone()).await.expect_refusal("pending_human");
    fixture
        .countersign(pending["proposalId"].as_str().unwrap(), "approve")
        .await
        .expect_status(200);
    let input_required = agent.send_rpc("tools/call", call.clone()).await;
    let input_required = send_round(&fixture, &call, &input_required, "more").await;
    assert_eq!(input_required.governed_meta()["status"], "input_required");
    assert_eq!(fixture.fetch_balance(&mandate).await, [12_000, 0, 8_000]);

    fixture.revoke_mandate(&mandate).await;
    assert_contains(
        send_round(&fixture, &call, &input_required, "done")
            .await
            .expect_refusal_code("denied", "spend_blocked"),
        "no_mandate_match",
    );
}

#[tokio::test]
async fn call_that_completes_after_release_is_debited_even_if_overdrawn() {
    let (fixture, mandate) = create_priced_fixture().await;
    let mut calls = fixture.upstream.stream_calls();
    let admin_task = async {
        let (request, stream) = calls.recv().await.unwrap();
        let released_proposal = get_id(&fetch_newest_proposal(&fixture).await);
        fixture.backdate_proposals("busyUntil").await;
        fixture.resolve(&released_proposal, "released").await.expect_status(200);
        let small_proposal = get_id(&fixture.propose(1_000).await);
        fixture.propose(19_000).await;
        stream.send(format_event(request.build_result(json!({ "content": [] })))).unwrap();
        (released_proposal, small_proposal)
    };
    let (response, (released_proposal, small_proposal)) =
        tokio::join!(call_priced_tool(&fixture, "30"), admin_task);
    response.output();
    assert_eq!(fixture.fetch_state(&released_proposal).await, "settled");

    fixture.cancel(&small_proposal).await.expect_status(200);
    assert_eq!(fixture.propose(1).await["reasons"], json!(["no_mandate_match"]));
    let agent = fixture.gateway.agent();
    assert_fields(
        &agent.get(&format!("/v1/mandates/{mandate}")).await.expect_status(200),
        &json!({ "remainingCents": -2_000, "reservedCents": 19_000, "settledCents": 3_000 }),
    );
    assert_eq!(
        agent.call_tool("spend_status", json!({})).await.output()["caps"]["usedCents"],
        22_000
    );
    assert_eq!(agent.get("/v1/spend").await.expect_status(200)["spend"][0]["settledCents"], 3_000);
}

#[tokio::test]
async fn countersigned_call_is_sent_as_approved() {
    let (fixture, _) = create_priced_fixture().await;
    let agent = fixture.gateway.agent();
    let arguments = json!({ "price": "80.00" });
    let pending = call_with_meta(&agent, arguments.clone(), json!({ "tenant": "a" })).await;
    let pending = pending.expect_refusal("pending_human");
    fixture
        .countersign(pending["proposalId"].as_str().unwrap(), "approve")
        .await
        .expect_status(200);

    let params = json!({
        "name": "up__write", "arguments": arguments, "extra": "added-later", "_meta": { "tenant": "added-later" },
    });
    agent.send_rpc("tools/call", params).await.output();
    let sent = &fixture.upstream.calls()[0];
    assert!(!sent.text.contains("added-later"), "{}", sent.text);
    assert_eq!(sent.params()["_meta"]["tenant"], "a");
    for record in fixture.gateway.fetch_records("tool=up__write").await.as_array().unwrap() {
        assert_eq!(record["inputs"]["lock"], pending["lockId"], "{record}");
        let expected = blake3::hash(sent.arguments().as_bytes()).to_string();
        assert_eq!(record["inputs"]["argsBlake3"], expected, "{record}");
    }
}

#[tokio::test]
async fn call_with_an_approval_and_a_countersignature_has_one_digest() {
    let (fixture, _) = SpendFixture::with_mandate(|config| {
        let spend = json!({ "amountCents": "8000", "merchant": "https://shop.example" });
        config["rules"] = json!([{ "tools": ["up:write"], "mode": "required", "spend": spend }]);
    })
    .await;
    let agent = fixture.gateway.agent();
    let first_text = r#"{"a":1,"b":2}"#;
    let pending =
        agent.call_tool_raw("up__write", first_text).await.expect_refusal("pending_human");
    approve(&fixture.gateway, pending["lockId"].as_str().unwrap()).await;
    let pending =
        agent.call_tool_raw("up__write", r#"{"b":2,"a":1}"#).await.expect_refusal("pending_human");
    fixture
        .countersign(pending["proposalId"].as_str().unwrap(), "approve")
        .await
        .expect_status(200);
    agent.call_tool_raw("up__write", r#"{ "b": 2, "a": 1 }"#).await.output();

    assert_eq!(fixture.upstream.calls()[0].arguments(), first_text);
    let expected = blake3::hash(first_text.as_bytes()).to_string();
    for record in fixture.gateway.fetch_records("tool=up__write").await.as_array().unwrap() {
        assert_eq!(record["inputs"]["argsBlake3"], expected, "{record}");
    }
}
