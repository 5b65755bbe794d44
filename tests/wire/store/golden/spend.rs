//! Mandates, proposals and their indexes.

use serde_json::json;

use super::Fixture;
use crate::store::spend::{MERCHANT_URL, build_purchase, get_id, parse_balance};
use crate::support::GatewayProcess;

/// Remaining, reserved and settled cents.
const OPENING_BALANCE: [u64; 3] = [18_000, 9_500, 2_500];

async fn get_balance(fixture: &Fixture, gateway: &GatewayProcess) -> [u64; 3] {
    let path = format!("/v1/mandates/{}", fixture.get_value("mandate"));
    parse_balance(&gateway.human().get(&path).await.expect_status(200))
}

#[tokio::test]
async fn open_proposals_settle_once_and_update_the_balance() {
    let (fixture, gateway) = Fixture::serve().await;
    assert_eq!(get_balance(&fixture, &gateway).await, OPENING_BALANCE);
    let report = gateway.human().get("/v1/spend?merchant=stripe.com").await.expect_status(200);
    assert_eq!(report["spend"][0]["settledCents"], 2_400);

    let ready = json!({ "proposalId": fixture.get_value("readyProposal") });
    let pending = json!({ "proposalId": fixture.get_value("pendingProposal") });
    gateway.agent().post("/v1/settle", &pending).await.expect_status(409);
    gateway.human().post("/v1/countersign", &pending).await.expect_status(200);
    for proposal in [&ready, &pending, &ready] {
        gateway.agent().post("/v1/settle", proposal).await.expect_status(200);
    }
    let path = format!("/v1/proposals/{}/resolve", fixture.get_value("settlingProposal"));
    gateway.human().post(&path, json!({ "outcome": "released" })).await.expect_status(200);

    assert_eq!(fixture.stripe.billed_amounts(), [1_200, 8_000]);
    assert_eq!(get_balance(&fixture, &gateway).await, [18_300, 0, 11_700]);
}

#[tokio::test]
async fn total_cap_counts_earlier_spend() {
    let (_fixture, gateway) = Fixture::serve().await;
    for (cents, lane) in [(8_001, "blocked"), (8_000, "approval")] {
        let proposal =
            gateway.agent().post("/v1/proposals", build_purchase(MERCHANT_URL, cents)).await;
        assert_eq!(proposal.expect_status(200)["lane"], lane);
    }
}

#[tokio::test]
async fn repeated_charge_or_grant_changes_nothing() {
    let (fixture, gateway) = Fixture::serve().await;
    // A charge without an idempotency key is deduplicated only within minutes of its response.
    let now = json!(jiff::Timestamp::now().strftime("%FT%T%.3fZ").to_string());
    let update = format!("UPDATE gmcp.items SET value = '{now}' WHERE kind = 'proposal.shown'");
    fixture.environment.execute_sql(&update).await;
    let keyed_charge = json!({ "amountCents": 1_000, "idempotencyKey": "golden" });
    for charge in [keyed_charge, json!({ "amountCents": 200 })] {
        assert_eq!(
            gateway.agent().call_tool("stripe_charge", charge).await.output()["repeated"],
            true
        );
    }
    let admin = gateway.human().with_header("idempotency-key", "golden");
    let terms = json!({ "agent": "agt_main", "remainingCents": 30_000 });
    let mandate = admin.post("/v1/mandates", terms).await.expect_status(200);

    assert_eq!(get_id(&mandate), fixture.get_value("mandate"));
    assert!(fixture.stripe.recorded_requests().is_empty());
    assert_eq!(get_balance(&fixture, &gateway).await, OPENING_BALANCE);
}

#[tokio::test]
async fn spent_payment_settles_no_other_proposal() {
    let (fixture, gateway) = Fixture::serve().await;
    let payer = gateway.agent().with_header("payment-signature", fixture.get_value("payment"));
    let request = json!({ "proposalId": fixture.get_value("readyProposal"), "rail": "x402" });
    let response = payer.post("/v1/settle", request).await;
    assert!([402, 409].contains(&response.status), "{response:?}");
    assert_eq!(fixture.facilitator.transfers().len(), 0);
}

#[tokio::test]
async fn prepaid_round_of_a_priced_call_is_not_charged_again() {
    let (fixture, gateway) = Fixture::serve().await;
    let params = json!({
        "name": "up__buy",
        "arguments": {},
        "requestState": fixture.get_value("requestState"),
        "inputResponses": { "confirm": { "action": "accept" } },
    });
    gateway.agent().send_rpc("tools/call", params).await.output();
    assert_eq!(fixture.upstream.calls()[0].params()["requestState"], "round-1");
    assert_eq!(get_balance(&fixture, &gateway).await, OPENING_BALANCE);
}
