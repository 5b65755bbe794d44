//! The tools of the `payments` pack.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, get_spend_config};
use crate::support::rail::MockBehavior;
use crate::support::{OTHER_AGENT_KEY, TestResponse, assert_contains, assert_fields, get_column};

async fn charge(fixture: &SpendFixture, arguments: &Value) -> TestResponse {
    fixture.gateway.agent().call_tool("stripe_charge", arguments.clone()).await
}

#[tokio::test]
async fn no_tool_grants_countersigns_or_settles_directly() {
    let fixture = SpendFixture::new(|_| {}).await;
    let listed = fixture.gateway.agent().list_tools(json!({ "mode": "full" })).await;
    let keywords = ["spend", "stripe", "mandate", "sign", "settle", "resolve", "reconcile"];
    let mut tools = listed.tool_names();
    tools.retain(|name| keywords.iter().any(|word| name.contains(word)));
    tools.sort_unstable();
    assert_eq!(tools, ["spend_cancel", "spend_propose", "spend_status", "stripe_charge"]);
}

#[tokio::test]
async fn concurrent_identical_charges_bill_once_and_mention_idempotency_key() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let second_gateway = fixture.environment.serve().await;
    let agents = [fixture.gateway.agent(), second_gateway.agent()];
    let calls = (0..12)
        .map(|index| agents[index % 2].call_tool("stripe_charge", json!({ "amountCents": 1_200 })));
    let responses = join_all(calls).await;
    let (repeats, originals): (Vec<_>, Vec<_>) =
        responses.iter().map(TestResponse::output).partition(|output| output["repeated"] == true);
    let [first] = originals[..] else { panic!("{originals:?}") };
    assert_fields(first, &json!({ "amountCents": 1_200, "state": "settled", "simulated": null }));
    for repeat in repeats {
        assert_eq!(repeat["settled"], first["settled"]);
        assert_contains(&repeat["note"], "idempotencyKey");
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 0, 1_200]);
    assert_eq!(fixture.stripe.billed_amounts(), [1_200]);
    fixture
        .environment
        .assert_ledger_contains(&responses.iter().map(TestResponse::receipt).collect::<Vec<_>>())
        .await;
}

#[tokio::test]
async fn idempotency_key_identifies_one_charge_per_agent() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    fixture.grant_mandate(json!({ "agent": "agt_other", "remainingCents": 100 })).await;
    let build_arguments = |key, cents| json!({ "amountCents": cents, "idempotencyKey": key });
    for key in ["a", "b", "a"] {
        charge(&fixture, &build_arguments(key, 100)).await.output();
    }
    charge(&fixture, &build_arguments("a", 200)).await.expect_refusal("denied");
    fixture
        .gateway
        .client(OTHER_AGENT_KEY)
        .call_tool("stripe_charge", build_arguments("a", 100))
        .await
        .output();
    let customers: Vec<_> = fixture
        .stripe
        .billed_events()
        .iter()
        .map(|event| event["payload"]["stripe_customer_id"].clone())
        .collect();
    assert_eq!(customers, ["cus_main", "cus_main", "cus_other"]);
}

#[tokio::test]
async fn only_an_idempotency_key_deduplicates_after_the_retry_window() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    for _ in 0..2 {
        charge(&fixture, &json!({ "amountCents": 1 })).await.output();
        charge(&fixture, &json!({ "amountCents": 2, "idempotencyKey": "k" })).await.output();
        fixture.backdate_settlement_responses().await;
    }
    assert_eq!(fixture.stripe.billed_amounts(), [1, 2, 1]);
}

#[tokio::test]
async fn charge_reported_with_a_future_timestamp_does_not_deduplicate_later_charges() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    charge(&fixture, &json!({ "amountCents": 1 })).await.output();
    let move_ahead = r#"UPDATE gmcp.items SET value = replace(value, '"20', '"21') WHERE kind = 'proposal.shown'"#;
    fixture.environment.execute_sql(move_ahead).await;
    charge(&fixture, &json!({ "amountCents": 1 })).await.output();
    assert_eq!(fixture.stripe.billed_amounts(), [1, 1]);
}

#[tokio::test]
async fn large_charge_waits_for_its_countersignature() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    for (cents, decision) in [(8_000, "approve"), (9_000, "reject")] {
        let arguments = json!({ "amountCents": cents });
        let pending = charge(&fixture, &arguments).await.expect_refusal("pending_human");
        assert_eq!(
            charge(&fixture, &arguments).await.expect_refusal("pending_human")["lockId"],
            pending["lockId"]
        );
        fixture
            .countersign(pending["proposalId"].as_str().unwrap(), decision)
            .await
            .expect_status(200);
        let response = charge(&fixture, &arguments).await;
        if decision == "approve" {
            assert_fields(
                response.output(),
                &json!({ "id": pending["proposalId"], "state": "settled", "repeated": null }),
            );
        } else {
            response.expect_refusal("denied");
        }
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [12_000, 0, 8_000]);
    assert_eq!(fixture.stripe.billed_amounts(), [8_000]);
}

#[tokio::test]
async fn charge_requires_an_integer_amount_and_a_mandate() {
    let fixture = SpendFixture::new(|_| {}).await;
    for amount in [json!(-1), json!(1.5), json!("100"), json!(1e18), json!(null)] {
        charge(&fixture, &json!({ "amountCents": amount }))
            .await
            .expect_refusal("invalid_arguments");
    }
    let arguments = json!({ "amountCents": 100 });
    assert_contains(
        charge(&fixture, &arguments).await.expect_refusal_code("denied", "spend_blocked"),
        "no_mandate_match",
    );
    fixture.grant_mandate(json!({ "merchantUrl": MERCHANT_URL, "remainingCents": 100 })).await;
    charge(&fixture, &arguments).await.output();
    assert_eq!(fixture.stripe.billed_amounts(), [100]);
}

#[tokio::test]
async fn rejected_charge_is_released_and_unknown_charge_completes_on_retry() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let arguments = json!({ "amountCents": 100 });
    fixture.stripe.set_behaviors([
        MockBehavior::Reject,
        MockBehavior::Disconnect,
        MockBehavior::Unavailable,
        MockBehavior::Unavailable,
    ]);
    for (may_have_run, balance) in [(json!(null), [20_000, 0, 0]), (json!(true), [19_900, 100, 0])]
    {
        assert_eq!(
            charge(&fixture, &arguments).await.expect_refusal("upstream_error")["mayHaveRun"],
            may_have_run
        );
        assert_eq!(fixture.fetch_balance(&mandate).await, balance);
    }
    charge(&fixture, &arguments).await.output();
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 0, 100]);
    assert_eq!(fixture.stripe.billed_amounts(), [100]);
}

#[tokio::test]
async fn agent_proposes_once_reads_status_and_cancels() {
    let (fixture, mandate) =
        SpendFixture::with_mandate(|config| get_spend_config(config)["per"] = json!("month")).await;
    let agent = fixture.gateway.agent();
    let other_agent = fixture.gateway.client(OTHER_AGENT_KEY);
    let propose = async || {
        agent.call_tool("spend_propose", build_purchase(MERCHANT_URL, 100)).await.output().clone()
    };
    let first = propose().await;
    assert_fields(&propose().await, &json!({ "id": first["id"], "repeated": true }));

    let status = agent.call_tool("spend_status", json!({})).await;
    assert_fields(
        &status.output()["caps"],
        &json!({ "autoCapCents": 5_000, "totalCapCents": 50_000, "per": "month", "usedCents": 100 }),
    );
    assert_eq!(get_column(&status.output()["mandates"], "id"), [&mandate]);

    let request_body = json!({ "proposalId": first["id"] });
    for tool in ["spend_status", "spend_cancel"] {
        assert_eq!(
            other_agent.call_tool(tool, request_body.clone()).await.result()["isError"],
            true
        );
    }
    assert_eq!(
        agent.call_tool("spend_status", request_body.clone()).await.output()["state"],
        "ready"
    );
    assert_eq!(agent.call_tool("spend_cancel", request_body).await.output()["state"], "cancelled");
    assert_ne!(get_id(&propose().await), get_id(&first));
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
}

#[tokio::test]
async fn dry_run_reports_the_lane_and_reserves_nothing() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let agent = fixture.gateway.agent();
    for (cents, status) in [(100, "allowed"), (8_000, "pending_human"), (30_000, "denied")] {
        for (name, arguments) in [
            ("stripe_charge", json!({ "amountCents": cents })),
            ("spend_propose", build_purchase(MERCHANT_URL, cents)),
        ] {
            let mut call = json!({ "name": name, "arguments": arguments });
            assert_eq!(
                agent.post("/v1/simulate", &call).await.expect_status(200)["status"],
                status,
                "{call}"
            );
            call["dryRun"] = json!(true);
            assert_eq!(agent.call_tool("context_call", call).await.output()["status"], status);
        }
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [20_000, 0, 0]);
    assert_eq!(fixture.stripe.recorded_requests().len(), 0);
    assert_eq!(fixture.fetch_spend_events().await, ["mandate.granted"]);
}
