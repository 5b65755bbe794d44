//! Authorization of settlements, and resolution of unknown outcomes.

use serde_json::json;

use super::{SpendFixture, get_id, get_spend_config, settle};
use crate::support::rail::MockBehavior;
use crate::support::{OTHER_AGENT_KEY, assert_contains, assert_fields};

/// Creates a proposal that Stripe has not billed and whose outcome is unknown to the gateway.
async fn create_unresolved_proposal(fixture: &SpendFixture, cents: u64) -> String {
    let proposal = get_id(&fixture.propose(cents).await);
    fixture.stripe.set_behaviors([MockBehavior::Unavailable; 3]);
    assert_eq!(fixture.settle(&proposal).await.expect_status(502)["mayHaveRun"], true);
    proposal
}

#[tokio::test]
async fn proposer_or_approver_settles_while_the_mandate_is_active() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let first_proposal = get_id(&fixture.propose(100).await);
    let second_proposal = get_id(&fixture.propose(200).await);
    settle(&fixture.gateway.anonymous(), &first_proposal).await.expect_status(401);
    settle(&fixture.gateway.client(OTHER_AGENT_KEY), &first_proposal).await.expect_status(404);
    let settled = settle(&fixture.gateway.human(), &first_proposal).await.expect_status(200);
    fixture.cancel(&first_proposal).await.expect_status(409);

    fixture.revoke_mandate(&mandate).await;
    fixture.settle(&second_proposal).await.expect_status(409);
    assert_eq!(fixture.settle(&first_proposal).await.expect_status(200), settled);
    assert_eq!(fixture.stripe.recorded_requests().len(), 1);
    assert_eq!(fixture.stripe.billed_amounts(), [100]);
}

#[tokio::test]
async fn proposal_of_a_suspended_agent_cannot_be_settled() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let ready = get_id(&fixture.propose(100).await);
    let unresolved = create_unresolved_proposal(&fixture, 200).await;
    fixture
        .gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "agt_main" }))
        .await
        .expect_status(200);
    fixture.settle(&ready).await.expect_status(403);
    settle(&fixture.gateway.human(), &ready).await.expect_status(403);
    assert_eq!(fixture.reconcile().await["unknown"], json!([unresolved]));
    assert_eq!(fixture.stripe.billed_events(), [] as [serde_json::Value; 0]);
}

#[tokio::test]
async fn missing_setting_is_named_in_the_error_and_state_is_unchanged() {
    type Edit = fn(&mut serde_json::Value);
    let cases: [(Edit, _, _, _); 4] = [
        (|config| config["rails"] = json!({}), "stripe", "rail_not_configured", "rails.stripe"),
        (|config| config["rails"] = json!({}), "x402", "rail_not_configured", "rails.x402"),
        (
            |config| config["rails"]["stripe"]["keyEnv"] = json!("UNSET_KEY"),
            "stripe",
            "rail_not_configured",
            "UNSET_KEY",
        ),
        (
            |config| *get_spend_config(config) = json!({ "autoCapCents": 1, "totalCapCents": 1 }),
            "stripe",
            "stripe_customer_missing",
            "spend.stripeCustomer",
        ),
    ];
    for (edit, rail, code, setting) in cases {
        let (fixture, _) = SpendFixture::with_mandate(edit).await;
        let proposal = get_id(&fixture.propose(1).await);
        let response = fixture
            .gateway
            .agent()
            .post("/v1/settle", json!({ "proposalId": proposal, "rail": rail }))
            .await;
        assert_contains(response.expect_error(503, code), setting);
        assert_eq!(fixture.fetch_state(&proposal).await, "ready");
    }
}

#[tokio::test]
async fn reconcile_completes_only_started_settlements() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let _ready = fixture.propose(100).await;
    let unresolved = create_unresolved_proposal(&fixture, 200).await;
    fixture.cancel(&unresolved).await.expect_status(409);
    fixture.gateway.agent().post("/v1/reconcile", "").await.expect_status(403);
    assert_eq!(
        fixture.reconcile().await,
        json!({ "expired": 0, "settled": [unresolved], "unknown": [] })
    );
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_700, 100, 200]);
    assert_eq!(fixture.stripe.billed_amounts(), [200]);
}

#[tokio::test]
async fn cron_reconciles_by_get_with_only_the_cron_secret() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let unresolved = create_unresolved_proposal(&fixture, 200).await;
    let secret = "wire-test-cron-secret-0123456789";
    for key in ["", secret] {
        fixture.gateway.client(key).get("/v1/reconcile").await.expect_status(401);
    }
    let environment = fixture.environment.with_variable("CRON_SECRET", secret);
    let gateway = environment.serve().await;
    gateway.client("another").get("/v1/reconcile").await.expect_status(401);
    gateway.client(secret).get("/v1/proposals").await.expect_status(401);
    assert_eq!(
        gateway.client(secret).get("/v1/reconcile").await.expect_status(200)["settled"],
        json!([unresolved])
    );
}

#[tokio::test]
async fn only_an_admin_resolves_an_unknown_outcome_after_revocation() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let paid = create_unresolved_proposal(&fixture, 100).await;
    let unpaid = create_unresolved_proposal(&fixture, 200).await;
    fixture.resolve(&get_id(&fixture.propose(400).await), "settled").await.expect_status(409);
    fixture.revoke_mandate(&mandate).await;
    fixture.settle(&paid).await.expect_status(409);
    assert_eq!(fixture.reconcile().await["unknown"].as_array().unwrap().len(), 2);

    let path = format!("/v1/proposals/{paid}/resolve");
    let decision = json!({ "outcome": "settled", "reference": "seen" });
    fixture.gateway.agent().post(&path, &decision).await.expect_status(403);
    let resolved = fixture.gateway.human().post(&path, &decision).await.expect_status(200);
    assert_fields(&resolved["settled"], &json!({ "rail": "stripe", "reference": "seen" }));
    assert_eq!(fixture.resolve(&unpaid, "released").await.expect_status(200)["state"], "released");
    fixture.resolve(&paid, "released").await.expect_status(409);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_500, 400, 100]);
    assert_eq!(fixture.stripe.billed_amounts(), [0_u64; 0]);
}

#[tokio::test]
async fn event_is_not_resent_after_the_stripe_deduplication_window() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let unresolved = create_unresolved_proposal(&fixture, 100).await;
    fixture.backdate_proposals("beganAt").await;
    fixture.settle(&unresolved).await.expect_error(409, "resend_window_elapsed");
    assert_eq!(fixture.reconcile().await["unknown"], json!([unresolved]));
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
    assert_eq!(fixture.stripe.billed_amounts(), [0_u64; 0]);
}
