//! Amounts, lanes, caps and reservations.

use serde_json::json;

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, get_spend_config, propose};
use crate::support::{OTHER_AGENT_KEY, assert_contains, assert_fields, wait_until};

#[tokio::test]
async fn each_lane_reports_reasons_and_only_blocked_reserves_nothing() {
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        get_spend_config(config)["merchants"] = json!(["stripe.com"]);
        get_spend_config(config)["maxCents"] = json!(9_000);
        get_spend_config(config)["totalCapCents"] = json!(19_001);
    })
    .await;
    for (merchant, cents, lane, chp_state, state, reasons) in [
        (MERCHANT_URL, 5_000, "auto", "LOCKED", "ready", json!([])),
        (MERCHANT_URL, 5_001, "approval", "PROVISIONAL", "pending", json!(["over_auto_cap"])),
        (MERCHANT_URL, 9_000, "approval", "PROVISIONAL", "pending", json!(["over_auto_cap"])),
        (MERCHANT_URL, 1, "blocked", "REJECTED", "blocked", json!(["over_spend_cap"])),
    ] {
        let expected = json!({ "agent": "agt_main", "totalCents": cents, "lane": lane, "chpState": chp_state, "state": state, "reasons": reasons });
        assert_fields(&propose(&fixture.gateway.agent(), merchant, cents).await, &expected);
    }
    let blocked = propose(&fixture.gateway.agent(), "https://notstripe.com", 9_001).await;
    assert_eq!(
        blocked["reasons"],
        json!(["merchant_not_allowed", "no_mandate_match", "over_spend_cap", "over_max_amount"])
    );
    assert_eq!(fixture.fetch_balance(&mandate).await, [999, 19_001, 0]);
}

#[tokio::test]
async fn total_is_parsed_exactly_or_rejected() {
    let fixture = SpendFixture::new(|_| {}).await;
    let agent = fixture.gateway.agent();
    let send_proposal = async |total, currency| {
        let body = format!(
            r#"{{"merchant":{{"url":"{MERCHANT_URL}"}},"total":{total},"currency":"{currency}"}}"#
        );
        agent.post("/v1/proposals", body).await
    };
    for (total, currency, cents) in [
        ("19.99", "USD", 1_999_u64),
        ("1.1", "USD", 110),
        (r#""12""#, "USD", 1_200),
        ("9999999999999.99", "USD", 999_999_999_999_999),
        ("500", "JPY", 500),
        (r#""1.234""#, "KWD", 1_234),
    ] {
        assert_eq!(
            send_proposal(total, currency).await.expect_status(200)["totalCents"],
            cents,
            "{total}"
        );
    }
    for total in [
        "-1",
        r#""-0.01""#,
        "1e2",
        r#""1E2""#,
        "0.001",
        "10000000000000",
        "184467440737095516.17",
        r#""""#,
        r#""1,00""#,
        r#""NaN""#,
        "null",
    ] {
        assert_eq!(send_proposal(total, "USD").await.status, 422, "{total}");
    }
    send_proposal("1.5", "JPY").await.expect_status(422);
    send_proposal("1", "ABC").await.expect_status(422);
}

#[tokio::test]
async fn proposer_is_the_authenticated_agent_and_others_have_no_access() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let other_agent = fixture.gateway.client(OTHER_AGENT_KEY);
    let mut body = build_purchase(MERCHANT_URL, 100);
    body["agent"] = json!("agt_main");
    other_agent.post("/v1/proposals", &body).await.expect_status(403);
    fixture
        .gateway
        .human()
        .post("/v1/proposals", build_purchase(MERCHANT_URL, 100))
        .await
        .expect_status(403);
    let proposal =
        get_id(&fixture.gateway.agent().post("/v1/proposals", &body).await.expect_status(200));

    other_agent.get(&format!("/v1/proposals/{proposal}")).await.expect_status(404);
    other_agent.post(&format!("/v1/proposals/{proposal}/cancel"), "").await.expect_status(404);
    assert_eq!(other_agent.get("/v1/proposals").await.expect_status(200)["proposals"], json!([]));
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
}

#[tokio::test]
async fn caps_default_to_zero_and_currencies_are_not_converted() {
    let fixture = SpendFixture::new(|config| {
        _ = config["principals"][1].as_object_mut().unwrap().remove("spend");
    })
    .await;
    fixture.grant_mandate(json!({ "agent": "agt_other", "remainingCents": 100 })).await;
    assert_eq!(
        propose(&fixture.gateway.client(OTHER_AGENT_KEY), MERCHANT_URL, 1).await["reasons"],
        json!(["over_spend_cap"])
    );

    fixture.grant_mandate(json!({ "currency": "EUR", "remainingCents": 100 })).await;
    let mut euro_purchase = build_purchase(MERCHANT_URL, 1);
    euro_purchase["currency"] = json!("EUR");
    let blocked =
        fixture.gateway.agent().post("/v1/proposals", euro_purchase).await.expect_status(200);
    assert_eq!(blocked["lane"], "blocked");
    assert_contains(&blocked["reasons"], "currency_not_allowed");
}

#[tokio::test]
async fn total_cap_resets_only_if_a_period_is_set() {
    for (per, lane) in [(None, "blocked"), (Some("day"), "auto"), (Some("month"), "auto")] {
        let (fixture, _) = SpendFixture::with_mandate(|config| {
            get_spend_config(config)["totalCapCents"] = json!(100);
            get_spend_config(config)["per"] = json!(per);
        })
        .await;
        fixture.settle(&get_id(&fixture.propose(100).await)).await.expect_status(200);
        // The id of a period's counter begins with its date.
        fixture.environment.execute_sql("UPDATE gmcp.items SET id = '19' || substr(id, 3) WHERE kind = 'spend.cap' AND id LIKE '20%'").await;
        assert_eq!(fixture.propose(100).await["lane"], lane);
        assert_eq!(fixture.propose(1).await["reasons"], json!(["over_spend_cap"]));
    }
}

#[tokio::test]
async fn cancelling_releases_mandate_and_cap_once() {
    let (fixture, mandate) =
        SpendFixture::with_mandate(|config| get_spend_config(config)["totalCapCents"] = json!(100))
            .await;
    let proposal = get_id(&fixture.propose(100).await);
    assert_eq!(fixture.cancel(&proposal).await.expect_status(200)["state"], "cancelled");
    fixture.cancel(&proposal).await;
    fixture.settle(&proposal).await.expect_status(409);
    assert_eq!(fixture.fetch_balance(&mandate).await, [20_000, 0, 0]);
    assert_eq!(
        fixture.fetch_spend_events().await,
        ["mandate.granted", "proposal.routed", "proposal.cancelled"]
    );

    let next_proposal = get_id(&fixture.propose(100).await);
    assert_eq!(fixture.propose(1).await["lane"], "blocked");
    fixture
        .gateway
        .human()
        .post(&format!("/v1/proposals/{next_proposal}/cancel"), "")
        .await
        .expect_status(200);
}

#[tokio::test]
async fn expired_reservation_is_released_without_cron() {
    let fixture =
        SpendFixture::new(|config| config["approvals"] = json!({ "ttlSeconds": 1 })).await;
    let mandate = fixture.grant_mandate(json!({ "remainingCents": 6_000 })).await;
    let pending = get_id(&fixture.propose(5_500).await);
    let ready = get_id(&fixture.propose(500).await);
    wait_until(async || (fixture.propose(6_000).await["lane"] == "approval").then_some(())).await;
    assert_eq!(
        [fixture.fetch_state(&pending).await, fixture.fetch_state(&ready).await],
        ["expired", "expired"]
    );
    fixture.countersign(&pending, "approve").await.expect_status(409);
    fixture.settle(&ready).await.expect_status(409);
    wait_until(async || (fixture.fetch_balance(&mandate).await == [6_000, 0, 0]).then_some(()))
        .await;
    assert_eq!(
        fixture.gateway.fetch_records("event=proposal.expired").await.as_array().unwrap().len(),
        3
    );
}

#[tokio::test]
async fn only_an_idempotency_key_deduplicates_proposals() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    assert_ne!(get_id(&fixture.propose(100).await), get_id(&fixture.propose(100).await));
    let idempotent_client = fixture.gateway.agent().with_header("idempotency-key", "k");
    let (first, second) = tokio::join!(
        propose(&idempotent_client, MERCHANT_URL, 100),
        propose(&idempotent_client, MERCHANT_URL, 100)
    );
    assert_eq!(first, second);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_700, 300, 0]);
}

#[tokio::test]
async fn proposals_route_applies_rules_and_limits_of_spend_propose() {
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        config["rules"] =
            json!([{ "tools": ["spend_propose"], "when": "args.total == '6.66'", "mode": "deny" }]);
        config["principals"][0]["limits"] =
            json!([{ "tools": ["spend_propose"], "calls": 1, "per": "day" }]);
    })
    .await;
    for (cents, status) in [(666, 403), (100, 200), (100, 429)] {
        fixture
            .gateway
            .agent()
            .post("/v1/proposals", build_purchase(MERCHANT_URL, cents))
            .await
            .expect_status(status);
    }
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
}

#[tokio::test]
async fn balances_do_not_change_if_the_ledger_write_fails() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(100).await);
    fixture.environment.execute_sql("ALTER TABLE gmcp.segments RENAME TO away").await;
    fixture
        .gateway
        .agent()
        .post("/v1/proposals", build_purchase(MERCHANT_URL, 200))
        .await
        .expect_status(503);
    fixture.cancel(&proposal).await.expect_status(503);
    fixture.settle(&proposal).await.expect_status(503);
    fixture.environment.execute_sql("ALTER TABLE gmcp.away RENAME TO segments").await;
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);
    assert!(fixture.stripe.recorded_requests().is_empty());
}
