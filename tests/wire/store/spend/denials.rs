//! Refused spend is recorded as a denial.

use serde_json::json;

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id};
use crate::store::denials::list_reasons;

#[tokio::test]
async fn blocked_spend_is_a_denied_call() {
    let fixture = SpendFixture::new(|_| {}).await;
    let agent = fixture.gateway.agent();
    assert_eq!(
        agent.call_tool("spend_propose", build_purchase(MERCHANT_URL, 100)).await.output()["lane"],
        "blocked"
    );
    assert_eq!(fixture.propose(200).await["lane"], "blocked");
    agent.call_tool("stripe_charge", json!({ "amountCents": 300 })).await.expect_refusal("denied");

    assert_eq!(list_reasons(&fixture.gateway, "tool.denied").await, ["spend_blocked"; 3]);
    assert_eq!(fixture.gateway.fetch_records("event=tool.called").await, json!([]));
    assert_eq!(fixture.gateway.fetch_records("event=request.denied").await, json!([]));
}

#[tokio::test]
async fn settling_under_a_revoked_mandate_is_a_denied_request() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(100).await);
    fixture.revoke_mandate(&mandate).await;
    fixture.settle(&proposal).await.expect_status(409);

    let records = fixture.gateway.fetch_records("event=request.denied").await;
    let expected = json!({ "request": "POST /v1/settle", "reason": "mandate_inactive" });
    assert_eq!(records.as_array().unwrap().len(), 1);
    assert_eq!(records[0]["inputs"], expected);
    assert_eq!(records[0]["actor"], "agt_main");
}
