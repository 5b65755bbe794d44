//! Spend lists and totals, with pagination and CSV export.

use serde_json::{Value, json};

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, propose, settle};
use crate::support::{OTHER_AGENT_KEY, assert_contains, fetch_all_pages, get_column};

#[tokio::test]
async fn proposals_are_listed_newest_first_by_page_and_filter() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    for cents in [1, 8_000, 2, 30_000, 3] {
        fixture.propose(cents).await;
    }
    propose(&fixture.gateway.client(OTHER_AGENT_KEY), MERCHANT_URL, 4).await;
    for (query, expected) in [
        ("limit=2", &[4, 3, 30_000, 2, 8_000, 1][..]),
        ("limit=1&state=ready", &[3, 2, 1]),
        ("lane=approval", &[8_000]),
        ("agent=agt_other", &[4]),
        (&format!("mandateId={mandate}"), &[3, 2, 8_000, 1]),
    ] {
        let listed = fetch_all_pages(&fixture.gateway.human(), "proposals", query).await;
        let totals: Vec<_> =
            listed.iter().map(|proposal| proposal["totalCents"].as_u64().unwrap()).collect();
        assert_eq!(totals, expected, "{query}");
    }
}

#[tokio::test]
async fn totals_sum_settled_amounts_by_agent_and_merchant() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    fixture.grant_mandate(json!({ "agent": "agt_other", "remainingCents": 100 })).await;
    let agent = fixture.gateway.agent();
    let other_agent = fixture.gateway.client(OTHER_AGENT_KEY);
    let human = fixture.gateway.human();
    for (client, merchant, cents) in [
        (&agent, MERCHANT_URL, 1),
        (&agent, "https://stripe.com/b", 2),
        (&agent, "https://shop.example", 4),
        (&other_agent, MERCHANT_URL, 8),
    ] {
        settle(client, &get_id(&propose(client, merchant, cents).await)).await.expect_status(200);
    }
    fixture.propose(16).await;
    // Compare sums, because the settlements may fall on two days.
    for (client, query, expected) in [
        (&human, "limit=1", 15),
        (&human, "agent=agt_main&merchant=stripe.com", 3),
        (&human, "merchant=stripe.com&since=2020-01-01", 11),
        (&human, "until=2020-01-01", 0),
        (&human, "since=2999-01-01", 0),
        (&other_agent, "", 8),
    ] {
        let rows = fetch_all_pages(client, "spend", query).await;
        assert_eq!(
            rows.iter().map(|row| row["settledCents"].as_u64().unwrap()).sum::<u64>(),
            expected,
            "{query}"
        );
    }
    let rows = human.get("/v1/spend").await.expect_status(200)["spend"].take();
    let day = get_column(&rows, "day")[0];
    assert_eq!(
        fetch_all_pages(&human, "spend", &format!("since={day}&until={day}")).await[0],
        rows[0]
    );
    assert_contains(
        human.get("/v1/spend?format=csv").await.text,
        &format!("day,agent,merchant,currency,settledCents\n{day},"),
    );
}

#[tokio::test]
async fn csv_escapes_formulas_in_agent_input() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let mut body = build_purchase(MERCHANT_URL, 100);
    body["rationale"] = json!("=1+1");
    let proposal = fixture.gateway.agent().post("/v1/proposals", body).await.expect_status(200);
    let csv = fixture.gateway.human().get("/v1/proposals?format=csv").await.text;
    assert_contains(&csv, &get_id(&proposal));
    assert_contains(&csv, ",'=1+1");
    assert_contains(fixture.gateway.human().get("/v1/mandates?format=csv").await.text, &mandate);
}

#[tokio::test]
async fn other_organisation_cannot_read_or_modify_spend() {
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        config["mcpServers"]["up"]["orgs"] = json!(["org_a"]);
        config["principals"][1] = json!({ "id": "human.other", "kind": "human", "orgId": "org_b", "keyEnv": "OTHER_KEY", "roles": ["admin", "approver", "auditor"] });
    })
    .await;
    fixture.settle(&get_id(&fixture.propose(100).await)).await.expect_status(200);
    let other_org_admin = fixture.gateway.client(OTHER_AGENT_KEY);
    let proposal = get_id(&fixture.propose(8_000).await);
    for collection in ["mandates", "proposals", "spend"] {
        assert_eq!(fetch_all_pages(&other_org_admin, collection, "").await, [Value::Null; 0]);
    }
    other_org_admin
        .post("/v1/mandates", json!({ "agent": "agt_main", "remainingCents": 1 }))
        .await
        .expect_status(422);
    other_org_admin.delete(&format!("/v1/mandates/{mandate}")).await.expect_status(404);
    for path in ["/v1/countersign", "/v1/settle"] {
        other_org_admin.post(path, json!({ "proposalId": proposal })).await.expect_status(404);
    }
}

#[tokio::test]
async fn totals_include_any_host_and_cursors_do_not_leak_other_agents() {
    let (fixture, _) = SpendFixture::with_mandate(|_| {}).await;
    fixture.grant_mandate(json!({ "agent": "agt_other", "remainingCents": 100 })).await;
    let agent = fixture.gateway.agent();
    let other_agent = fixture.gateway.client(OTHER_AGENT_KEY);
    // IDNA normalization expands each of these characters to several.
    let mut rng = fastrand::Rng::with_seed(1);
    let mut generate_label =
        || (0..8).map(|_| rng.char('\u{3300}'..='\u{3357}')).collect::<String>();
    let expanding_host = (0..78).map(|_| generate_label()).collect::<Vec<_>>().join(".");
    for (client, host) in [
        (&agent, "a.example"),
        (&other_agent, "private.example"),
        (&agent, "z.example"),
        (&agent, &expanding_host),
    ] {
        settle(client, &get_id(&propose(client, host, 1).await)).await.expect_status(200);
    }
    for limit in 1..3 {
        let page = agent.get(&format!("/v1/spend?limit={limit}")).await;
        assert!(page.json["nextCursor"].is_string() && !page.text.contains("private"));
    }
    assert_eq!(fetch_all_pages(&agent, "spend", "limit=1").await.len(), 3);
}
