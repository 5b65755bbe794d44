//! Granting, matching and revoking mandates.

use serde_json::json;

use super::{SpendFixture, get_id, propose};
use crate::support::{
    OTHER_AGENT_KEY, TestEnvironment, assert_contains, assert_fields, get_column, wait_until,
};

#[tokio::test]
async fn admin_grants_and_revokes_and_agent_reads_only_its_own_mandates() {
    let fixture = SpendFixture::new(|_| {}).await;
    let human = fixture.gateway.human();
    let agent = fixture.gateway.agent();
    let other_agent = fixture.gateway.client(OTHER_AGENT_KEY);
    let terms = json!({ "agent": "agt_main", "remainingCents": 700 });
    agent.post("/v1/mandates", &terms).await.expect_status(403);
    fixture.gateway.anonymous().post("/v1/mandates", &terms).await.expect_status(401);
    let mandate = human.post("/v1/mandates", &terms).await.expect_status(200);
    assert_fields(
        &mandate,
        &json!({ "merchantUrl": "any", "currency": "USD", "state": "active", "createdBy": "human.one", "grantedCents": 700, "remainingCents": 700 }),
    );

    let path = format!("/v1/mandates/{}", get_id(&mandate));
    assert_eq!(agent.get(&path).await.expect_status(200), mandate);
    assert_eq!(agent.get("/v1/mandates").await.expect_status(200)["mandates"], json!([mandate]));
    other_agent.get(&path).await.expect_status(404);
    assert_eq!(other_agent.get("/v1/mandates").await.expect_status(200)["mandates"], json!([]));

    agent.delete(&path).await.expect_status(403);
    assert_eq!(
        human.post(&format!("{path}/revoke"), "").await.expect_status(200)["state"],
        "revoked"
    );
    assert_eq!(fixture.propose(1).await["reasons"], json!(["no_mandate_match"]));
    assert_eq!(
        fixture.fetch_spend_events().await,
        ["mandate.granted", "mandate.revoked", "proposal.routed"]
    );
}

#[tokio::test]
async fn invalid_terms_are_rejected() {
    let fixture = SpendFixture::new(|_| {}).await;
    let human = fixture.gateway.human();
    for (key, value) in [
        ("agent", json!("agt_mian")),
        ("remainingCents", json!(null)),
        ("remainingCents", json!(-1)),
        ("remainingCents", json!(1.5)),
        ("remainingCents", json!(1_000_000_000_000_000_u64)),
        ("currency", json!("DOLLARS")),
        ("merchantUrl", json!("https://")),
        ("validUntil", json!("2020-01-01")),
        ("merchant", json!("https://stripe.com")),
    ] {
        let mut terms = json!({ "agent": "agt_main", "remainingCents": 700 });
        terms[key] = value;
        let response = human.post("/v1/mandates", &terms).await;
        assert_eq!(response.status, 422, "{terms}: {}", response.text);
    }
    assert_eq!(human.get("/v1/mandates").await.expect_status(200)["mandates"], json!([]));
}

#[tokio::test]
async fn merchant_matches_subdomains_but_not_lookalike_hosts() {
    let fixture = SpendFixture::new(|_| {}).await;
    fixture
        .grant_mandate(json!({ "merchantUrl": "https://shop.example", "remainingCents": 100 }))
        .await;
    for (merchant, lane) in [
        ("https://shop.example/cart", "auto"),
        ("https://API.Shop.Example:8443", "auto"),
        ("https://www.shop.example", "auto"),
        ("https://myshop.example", "blocked"),
        ("https://shop.example.other.example", "blocked"),
        ("https://shop.example@other.example", "blocked"),
        ("https://other.example/shop.example", "blocked"),
        ("https://sh\u{43e}p.example", "blocked"),
    ] {
        assert_eq!(
            propose(&fixture.gateway.agent(), merchant, 1).await["lane"],
            lane,
            "{merchant}"
        );
    }
}

#[tokio::test]
async fn oldest_mandate_with_sufficient_balance_pays_the_full_amount() {
    let fixture = SpendFixture::new(|_| {}).await;
    fixture.grant_mandate(json!({ "agent": "agt_other", "remainingCents": 9_000 })).await;
    fixture.grant_mandate(json!({ "currency": "EUR", "remainingCents": 9_000 })).await;
    let first_mandate = fixture.grant_mandate(json!({ "remainingCents": 100 })).await;
    let second_mandate = fixture.grant_mandate(json!({ "remainingCents": 300 })).await;
    for (cents, mandate) in [
        (301, json!(null)),
        (60, json!(first_mandate)),
        (60, json!(second_mandate)),
        (40, json!(first_mandate)),
    ] {
        assert_eq!(fixture.propose(cents).await["mandateId"], mandate, "{cents}");
    }
    assert_eq!(
        [fixture.fetch_balance(&first_mandate).await, fixture.fetch_balance(&second_mandate).await],
        [[0, 100, 0], [240, 60, 0]]
    );
}

#[tokio::test]
async fn expired_mandate_allows_no_proposal_or_settlement() {
    let fixture = SpendFixture::new(|_| {}).await;
    // Double the lifetime until a proposal is created before the mandate expires.
    let mut lifetime = jiff::SignedDuration::from_millis(250);
    let proposal = wait_until(async || {
        lifetime *= 2;
        let terms = json!({ "agent": "agt_main", "remainingCents": 100, "validUntil": jiff::Timestamp::now() + lifetime });
        fixture.gateway.human().post("/v1/mandates", terms).await;
        Some(fixture.propose(10).await).filter(|proposal| proposal["lane"] == "auto")
    })
    .await;
    wait_until(async || {
        let listed = fixture.gateway.human().get("/v1/mandates").await.expect_status(200);
        get_column(&listed["mandates"], "state")
            .iter()
            .all(|state| *state == "expired")
            .then_some(())
    })
    .await;
    fixture.settle(&get_id(&proposal)).await.expect_status(409);
    assert_eq!(fixture.propose(10).await["reasons"], json!(["no_mandate_match"]));
    assert!(fixture.stripe.recorded_requests().is_empty());
}

#[tokio::test]
async fn error_without_a_store_names_database_url() {
    let gateway = TestEnvironment::with_default_config().serve_function().await;
    let terms = json!({ "agent": "agt_main", "remainingCents": 1 });
    assert_contains(
        gateway.human().post("/v1/mandates", terms).await.expect_error(503, "store_required"),
        "DATABASE_URL",
    );
    let charge = gateway.agent().call_tool("stripe_charge", json!({ "amountCents": 1 })).await;
    assert_contains(charge.expect_refusal_code("unavailable", "store_required"), "DATABASE_URL");
}
