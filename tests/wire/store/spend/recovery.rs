//! Retries and settlements after a mandate, a clock or a permission has changed.

use serde_json::json;

use super::{SpendFixture, get_id};
use crate::support::HUMAN_KEY;
use crate::support::assert_contains;
use crate::support::browser::OAuthClient;

#[tokio::test]
async fn charge_is_deduplicated_until_its_settlement_is_reported() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let charge = async || {
        fixture
            .gateway
            .agent()
            .call_tool("stripe_charge", json!({ "amountCents": 700 }))
            .await
            .output()
            .clone()
    };
    let first = charge().await;
    // Simulate a settlement by an old reconciliation, which no caller received.
    fixture.environment.execute_sql("DELETE FROM gmcp.items WHERE kind = 'proposal.shown'").await;
    fixture.backdate_proposals("at").await;
    assert_eq!(get_id(&charge().await), get_id(&first));
    assert_eq!(fixture.stripe.billed_amounts(), [700]);

    fixture.backdate_settlement_responses().await;
    charge().await;
    assert_eq!(fixture.stripe.billed_amounts(), [700, 700]);
}

#[tokio::test]
async fn pending_charge_moves_to_a_replacement_mandate() {
    let (fixture, old_mandate) = SpendFixture::with_mandate(|_| {}).await;
    let charge = async || {
        fixture.gateway.agent().call_tool("stripe_charge", json!({ "amountCents": 8_000 })).await
    };
    charge().await.expect_refusal("pending_human");
    fixture.revoke_mandate(&old_mandate).await;
    let new_mandate = fixture.grant_mandate(json!({ "remainingCents": 9_000 })).await;
    let pending = charge().await.expect_refusal("pending_human");
    fixture
        .countersign(pending["proposalId"].as_str().unwrap(), "approve")
        .await
        .expect_status(200);
    charge().await.output();
    assert_eq!(fixture.fetch_balance(&old_mandate).await, [20_000, 0, 0]);
    assert_eq!(fixture.fetch_balance(&new_mandate).await, [1_000, 0, 8_000]);
}

#[tokio::test]
async fn replaced_charge_cannot_settle_on_an_instance_with_a_slow_clock() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let arguments = json!({ "amountCents": 8_000, "idempotencyKey": "k" });
    let charge = async || {
        let pending = fixture
            .gateway
            .agent()
            .call_tool("stripe_charge", arguments.clone())
            .await
            .expect_refusal("pending_human");
        pending["proposalId"].as_str().unwrap().to_owned()
    };
    let first = charge().await;
    fixture.countersign(&first, "approve").await.expect_status(200);
    fixture.backdate_proposals("expiresAt").await;
    assert_ne!(charge().await, first);

    fixture
        .environment
        .execute_sql(
            r#"UPDATE gmcp.items SET value = replace(value, '"expiresAt":"19', '"expiresAt":"20')"#,
        )
        .await;
    assert_contains(fixture.settle(&first).await.expect_error(409, "proposal_state"), "expired");
    assert!(fixture.stripe.recorded_requests().is_empty());
}

#[tokio::test]
async fn suspending_stripe_charge_blocks_settlement() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(100).await);
    fixture
        .gateway
        .human()
        .post("/v1/suspensions", json!({ "tool": "stripe_charge" }))
        .await
        .expect_status(200);
    fixture.settle(&proposal).await.expect_error(403, "suspended");
    assert!(fixture.stripe.recorded_requests().is_empty());
}

#[tokio::test]
async fn valid_until_without_a_utc_offset_is_rejected() {
    let fixture = SpendFixture::new(|_| {}).await;
    let terms =
        json!({ "agent": "agt_main", "remainingCents": 1, "validUntil": "2999-01-01T09:00:00" });
    assert_contains(
        fixture
            .gateway
            .human()
            .post("/v1/mandates", terms)
            .await
            .expect_error(422, "invalid_field"),
        "validUntil",
    );
}

#[tokio::test]
async fn narrowed_token_cannot_read_spend_or_evidence() {
    let fixture = SpendFixture::new(|_| {}).await;
    let gateway = &fixture.gateway;
    let oauth_client = OAuthClient::register(&fixture.gateway).await;
    let tokens = oauth_client.obtain_tokens(gateway, HUMAN_KEY, "agt_main").await;
    let form = format!(
        "grant_type=refresh_token&scope=tools:echo&client_id={}&refresh_token={}",
        oauth_client.id,
        tokens["refresh_token"].as_str().unwrap()
    );
    let narrowed = gateway.anonymous().post("/oauth/token", form).await.expect_status(200);
    let [full_client, narrowed_client] =
        [&tokens, &narrowed].map(|tokens| gateway.client(tokens["access_token"].as_str().unwrap()));
    for (path, status) in [
        ("mandates", 200),
        ("proposals", 200),
        ("spend", 200),
        ("claims", 200),
        ("evidence/clm_0", 404),
    ] {
        let path = format!("/v1/{path}");
        assert_eq!(
            (full_client.get(&path).await.status, narrowed_client.get(&path).await.status),
            (status, 403),
            "{path}"
        );
    }
}
