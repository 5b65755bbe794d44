//! The x402 payment challenge and its settlement.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{PAY_TO, SpendFixture, get_id, get_spend_config};
use crate::support::rail::SettlementBehavior;
use crate::support::{Client, TestResponse, assert_contains, assert_fields};

const NONCE: &str = "0xf3746613c2d920b5fdabc0856f2aeb2d4f88ee6037b8cc5d04a71a4462f13480";

async fn settle_with_x402(client: Client, proposal: &str) -> TestResponse {
    client.post("/v1/settle", json!({ "proposalId": proposal, "rail": "x402" })).await
}

async fn send_payment(fixture: &SpendFixture, proposal: &str, payment: &Value) -> TestResponse {
    let header = BASE64_STANDARD.encode(payment.to_string());
    settle_with_x402(fixture.gateway.agent().with_header("payment-signature", &header), proposal)
        .await
}

fn decode_header(response: &TestResponse, header: &str) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(response.header(header).unwrap()).unwrap())
        .unwrap()
}

/// Creates a proposal of 12.00. Returns its id and a payment that satisfies its challenge.
async fn create_proposal_and_payment(fixture: &SpendFixture) -> (String, Value) {
    let proposal = get_id(&fixture.propose(1_200).await);
    let challenge = settle_with_x402(fixture.gateway.agent(), &proposal).await.expect_status(402);
    let offer = &challenge["accepts"][0];
    let authorization = json!({ "from": "0x857b06519E91e3A54538791bDbb0E22373e36b66", "to": offer["payTo"], "value": offer["amount"], "validAfter": "0", "validBefore": "9999999999", "nonce": NONCE });
    (
        proposal,
        json!({ "x402Version": 2, "resource": challenge["resource"], "accepted": offer, "payload": { "signature": "0x2d6a", "authorization": authorization } }),
    )
}

#[tokio::test]
async fn challenge_requests_the_exact_amount_and_settles_nothing() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(1_234).await);
    let response = settle_with_x402(fixture.gateway.agent(), &proposal).await;
    assert_eq!(decode_header(&response, "payment-required"), response.json);
    let challenge = response.expect_status(402);
    assert_eq!(challenge["x402Version"], 2);
    assert_fields(
        &challenge["accepts"][0],
        &json!({
            "scheme": "exact", "network": "eip155:84532", "amount": "12340000", "payTo": PAY_TO,
            "asset": "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "extra": { "name": "USDC", "version": "2" },
        }),
    );
    assert_eq!(fixture.fetch_state(&proposal).await, json!("ready"));
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_766, 1_234, 0]);
    assert_eq!(fixture.fetch_spend_events().await[2..], ["rail.x402.payment_required"]);
    settle_with_x402(fixture.gateway.agent(), &get_id(&fixture.propose(8_000).await))
        .await
        .expect_status(409);
}

#[tokio::test]
async fn payment_settles_one_proposal_once() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let (proposal, payment) = create_proposal_and_payment(&fixture).await;
    let (second_proposal, _) = create_proposal_and_payment(&fixture).await;
    let responses = join_all((0..8).map(|_| send_payment(&fixture, &proposal, &payment))).await;
    for response in responses {
        assert_eq!(response.status, 200, "{}", response.text);
        assert_fields(
            &decode_header(&response, "payment-response"),
            &json!({ "success": true, "transaction": NONCE }),
        );
        assert_fields(&response.json["settled"], &json!({ "rail": "x402", "reference": NONCE }));
    }
    let request = json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": payment["accepted"] });
    assert_eq!(fixture.facilitator.posted_bodies("/verify")[0], request);

    send_payment(&fixture, &second_proposal, &payment).await.expect_status(402);
    assert_eq!(fixture.settle(&proposal).await.expect_status(200)["settled"]["rail"], "x402");
    assert_eq!(fixture.facilitator.posted_bodies("/settle"), [request]);
    assert_eq!(fixture.fetch_balance(&mandate).await, [17_600, 1_200, 1_200]);
    assert_eq!(fixture.stripe.recorded_requests().len(), 0);
}

#[tokio::test]
async fn invalid_payment_settles_nothing_and_can_be_retried() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let (proposal, payment) = create_proposal_and_payment(&fixture).await;
    settle_with_x402(
        fixture.gateway.agent().with_header("payment-signature", "not base64"),
        &proposal,
    )
    .await
    .expect_status(400);
    send_payment(&fixture, &proposal, &json!({ "x402Version": 2 })).await.expect_status(400);
    for pointer in [
        "/accepted/amount",
        "/accepted/payTo",
        "/accepted/network",
        "/accepted/asset",
        "/payload/signature",
    ] {
        let mut modified_payment = payment.clone();
        *modified_payment.pointer_mut(pointer).unwrap() = json!("forged");
        assert_eq!(
            send_payment(&fixture, &proposal, &modified_payment).await.expect_status(402)["accepts"]
                [0],
            payment["accepted"]
        );
    }
    assert_eq!(fixture.facilitator.posted_bodies("/verify").len(), 1);
    assert_eq!(fixture.facilitator.posted_bodies("/settle").len(), 0);

    fixture.facilitator.set_behavior(SettlementBehavior::Fail);
    assert_contains(
        send_payment(&fixture, &proposal, &payment).await.expect_status(402),
        "insufficient_funds",
    );
    assert_eq!(fixture.fetch_state(&proposal).await, "ready");
    fixture.facilitator.set_behavior(SettlementBehavior::Confirm);
    // The facilitator still accepts the payment, so the 409 comes from the gateway.
    send_payment(&fixture, &create_proposal_and_payment(&fixture).await.0, &payment)
        .await
        .expect_status(409);
    send_payment(&fixture, &proposal, &payment).await.expect_status(200);
}

#[tokio::test]
async fn request_that_loses_a_race_returns_the_settlement_without_a_new_challenge() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let (proposal, payment) = create_proposal_and_payment(&fixture).await;
    let mut held_requests = fixture.facilitator.hold_next_request();
    let second_request = async {
        let verify_sender = held_requests.recv().await.unwrap();
        let settled = send_payment(&fixture, &proposal, &payment).await.expect_status(200);
        verify_sender
            .send(json!({ "isValid": false, "invalidReason": "nonce_used" }).to_string())
            .unwrap();
        settled
    };
    let (first_response, settled) =
        tokio::join!(send_payment(&fixture, &proposal, &payment), second_request);
    assert_eq!(first_response.expect_status(200), settled);
}

#[tokio::test]
async fn payment_in_flight_is_resent_without_a_new_challenge() {
    for behavior in [SettlementBehavior::Pending, SettlementBehavior::Disconnect] {
        let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
        let (proposal, payment) = create_proposal_and_payment(&fixture).await;
        let mut other_payment = payment.clone();
        other_payment["payload"]["authorization"]["nonce"] = json!(NONCE.replace('f', "0"));
        fixture.facilitator.set_behavior(behavior);
        for response in [
            send_payment(&fixture, &proposal, &payment).await,
            settle_with_x402(fixture.gateway.agent(), &proposal).await,
            send_payment(&fixture, &proposal, &other_payment).await,
            fixture.settle(&proposal).await,
        ] {
            assert_eq!(response.header("payment-required"), None);
            assert_eq!(response.expect_status(502)["mayHaveRun"], true);
        }
        assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 1_200, 0]);

        fixture.facilitator.set_behavior(SettlementBehavior::Confirm);
        assert_eq!(fixture.reconcile().await["settled"], json!([proposal]));
        assert_eq!(fixture.facilitator.transfers(), [payment["payload"]["authorization"].clone()]);
        assert!(fixture.stripe.recorded_requests().is_empty());
    }
}

#[tokio::test]
async fn non_usd_proposal_is_rejected() {
    let (fixture, _) =
        SpendFixture::with_mandate(|config| get_spend_config(config)["currency"] = json!("EUR"))
            .await;
    let proposal = fixture.propose(100).await;
    assert_fields(&proposal, &json!({ "currency": "EUR", "state": "ready" }));
    settle_with_x402(fixture.gateway.agent(), &get_id(&proposal))
        .await
        .expect_error(409, "rail_currency_unsupported");
}
