//! A proposal over the auto-approval cap needs a countersignature from another human.

use serde_json::json;

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, get_spend_config, propose};
use crate::support::upstream::create_json_response;
use crate::support::{MockServer, OTHER_AGENT_KEY, assert_contains, assert_fields};

#[tokio::test]
async fn settlement_requires_one_countersignature_from_an_approver() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(8_000).await);
    fixture.settle(&proposal).await.expect_status(409);
    for client in [fixture.gateway.agent(), fixture.gateway.client(OTHER_AGENT_KEY)] {
        client.post("/v1/countersign", json!({ "proposalId": proposal })).await.expect_status(403);
    }
    fixture.countersign("prp_unknown", "approve").await.expect_status(404);

    let response = fixture
        .gateway
        .human()
        .post("/v1/countersign", json!({ "proposalId": proposal, "notes": "fine" }))
        .await;
    assert_fields(
        &response.expect_status(200),
        &json!({ "lane": "auto", "chpState": "LOCKED", "state": "ready", "countersignedBy": "human.one" }),
    );
    fixture.countersign(&proposal, "reject").await.expect_status(409);
    fixture.settle(&proposal).await.expect_status(200);
    assert_eq!(fixture.fetch_balance(&mandate).await, [12_000, 0, 8_000]);
    assert_eq!(fixture.stripe.billed_amounts(), [8_000]);
    assert_eq!(
        fixture.fetch_spend_events().await[1..],
        ["proposal.routed", "proposal.countersigned", "proposal.settling", "rail.stripe.metered"]
    );
}

#[tokio::test]
async fn approver_cannot_countersign_own_proposal() {
    let fixture = SpendFixture::new(|config| {
        config["principals"][2]["allow"] = json!(["spend_propose"]);
        config["principals"][2]["spend"] = json!({ "totalCapCents": 100 });
    })
    .await;
    fixture.grant_mandate(json!({ "agent": "human.one", "remainingCents": 100 })).await;
    let proposal = propose(&fixture.gateway.human(), MERCHANT_URL, 100).await;
    fixture.countersign(&get_id(&proposal), "approve").await.expect_status(403);
    let decision = json!({ "lockId": proposal["lockId"], "decision": "approve" });
    fixture.gateway.human().post("/v1/locks", decision).await.expect_status(403);
    assert_eq!(fixture.fetch_state(&get_id(&proposal)).await, "pending");
}

#[tokio::test]
async fn countersigning_fails_for_a_closed_proposal_or_a_revoked_mandate() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let blocked = get_id(&fixture.propose(30_000).await);
    let rejected = get_id(&fixture.propose(6_000).await);
    let cancelled = get_id(&fixture.propose(6_000).await);
    let pending = get_id(&fixture.propose(7_000).await);
    assert_fields(
        &fixture.countersign(&rejected, "reject").await.expect_status(200),
        &json!({ "state": "rejected", "chpState": "REJECTED" }),
    );
    fixture.cancel(&cancelled).await.expect_status(200);
    for proposal in [blocked, rejected, cancelled] {
        fixture.countersign(&proposal, "approve").await.expect_status(409);
        fixture.settle(&proposal).await.expect_status(409);
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [13_000, 7_000, 0]);
    fixture.revoke_mandate(&mandate).await;
    fixture.countersign(&pending, "approve").await.expect_status(409);
}

#[tokio::test]
async fn countersigning_uses_the_approval_inbox_and_webhook() {
    let webhook = MockServer::listen(None).await;
    webhook.intercept(|_| Some(create_json_response("ok")));
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        config["approvals"] = json!({ "webhook": webhook.url });
    })
    .await;
    let human = fixture.gateway.human();
    let fetch_pending_locks =
        async || human.get("/v1/locks?state=pending").await.expect_status(200)["locks"].take();
    for (decision, state) in [("approve", "ready"), ("reject", "rejected")] {
        let proposal = fixture.propose(8_000).await;
        let lock = fetch_pending_locks().await[0].take();
        assert_fields(
            &lock,
            &json!({ "kind": "countersign", "lockId": proposal["lockId"], "proposalId": proposal["id"] }),
        );
        assert_contains(&lock["arguments"], "stripe.com");
        assert_contains(
            &webhook.recorded_requests().last().unwrap().text,
            lock["lockId"].as_str().unwrap(),
        );
        human
            .post("/v1/locks", json!({ "lockId": lock["lockId"], "decision": decision }))
            .await
            .expect_status(200);
        assert_eq!(fixture.fetch_state(&get_id(&proposal)).await, state);
    }
    fixture.cancel(&get_id(&fixture.propose(8_000).await)).await.expect_status(200);
    assert_eq!(fetch_pending_locks().await, json!([]));
    assert_eq!(fixture.fetch_balance(&mandate).await, [12_000, 8_000, 0]);
}

#[tokio::test]
async fn pending_proposals_per_agent_are_limited_to_100() {
    let (fixture, mandate) =
        SpendFixture::with_mandate(|config| get_spend_config(config)["autoCapCents"] = json!(0))
            .await;
    let mut last_proposal = String::new();
    for _ in 0..100 {
        last_proposal = get_id(&fixture.propose(1).await);
    }
    fixture
        .gateway
        .agent()
        .post("/v1/proposals", build_purchase(MERCHANT_URL, 1))
        .await
        .expect_status(429);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
    fixture.cancel(&last_proposal).await.expect_status(200);
    assert_eq!(fixture.propose(1).await["state"], "pending");
}
