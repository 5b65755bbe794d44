//! A dry run accounts for releasable reservations without releasing them.

use serde_json::{Value, json};

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, get_spend_config};

async fn simulate(fixture: &SpendFixture, cents: u64) -> Value {
    let call = json!({ "name": "spend_propose", "arguments": build_purchase(MERCHANT_URL, cents) });
    let response = fixture.gateway.human().post("/v1/principals/agt_main/simulate", call).await;
    response.expect_status(200)["status"].take()
}

async fn read_spend_rows(fixture: &SpendFixture) -> Vec<String> {
    let kinds = "kind LIKE 'proposal%' OR kind LIKE 'mandate%' OR kind LIKE 'spend%'";
    fixture
        .environment
        .execute_sql(&format!("SELECT * FROM gmcp.items WHERE {kinds} ORDER BY kind, id"))
        .await
}

#[tokio::test]
async fn dry_run_does_not_cancel_a_proposal_with_a_revoked_mandate() {
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        get_spend_config(config)["totalCapCents"] = json!(3_000);
    })
    .await;
    let proposal = fixture
        .gateway
        .agent()
        .call_tool("spend_propose", build_purchase(MERCHANT_URL, 3_000))
        .await;
    fixture.revoke_mandate(&mandate).await;
    assert_eq!(simulate(&fixture, 3_000).await, "denied");
    fixture.grant_mandate(json!({ "remainingCents": 3_000 })).await;

    let rows = read_spend_rows(&fixture).await;
    assert_eq!(simulate(&fixture, 3_000).await, "allowed");
    assert_eq!(read_spend_rows(&fixture).await, rows);
    assert_eq!(fixture.fetch_state(&get_id(proposal.output())).await, "ready");
    let record = &fixture.gateway.fetch_records("event=tool.simulated").await[0];
    assert_eq!(record["inputs"]["forecast"], "allowed");
}

#[tokio::test]
async fn dry_run_treats_an_expired_reservation_as_available_without_releasing_it() {
    let fixture = SpendFixture::new(|_| {}).await;
    fixture.grant_mandate(json!({ "remainingCents": 3_000 })).await;
    fixture.propose(2_000).await;
    assert_eq!(simulate(&fixture, 2_500).await, "denied");
    let edit = r#"replace(value, '"expiresAt":"20', '"expiresAt":"19')"#;
    fixture
        .environment
        .execute_sql(&format!("UPDATE gmcp.items SET value = {edit} WHERE kind LIKE 'proposal%'"))
        .await;

    let rows = read_spend_rows(&fixture).await;
    assert_eq!(simulate(&fixture, 2_500).await, "allowed");
    assert_eq!(simulate(&fixture, 3_001).await, "denied");
    assert_eq!(read_spend_rows(&fixture).await, rows);
}
