//! A commit whose response is lost is never reported as no change.

use std::sync::Arc;

use serde_json::json;

use super::SpendFixture;
use crate::store::denials::list_reasons;
use crate::support::TcpProxy;

/// Postgres applies each commit that contains `marker`, and its response is dropped.
async fn drop_commit_responses(
    fixture: SpendFixture,
    marker: &'static str,
) -> (SpendFixture, Arc<TcpProxy>) {
    let url = fixture.environment.get_variable("DATABASE_URL").expect("TEST_DATABASE_URL is set");
    let (url, proxy) = TcpProxy::start(url).await;
    *proxy.drop_response_marker.lock() = Some(marker);
    let environment = fixture.environment.with_variable("DATABASE_URL", &url);
    (SpendFixture { gateway: environment.serve().await, environment, ..fixture }, proxy)
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn unconfirmed_settling_commit_reports_may_have_run() {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let (fixture, proxy) = drop_commit_responses(fixture, "proposal.settling").await;
    let agent = fixture.gateway.agent();
    let charge = async || agent.call_tool("stripe_charge", json!({ "amountCents": 100 })).await;
    assert_eq!(charge().await.expect_refusal("unavailable")["mayHaveRun"], true);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);

    let proposal = super::get_id(&fixture.propose(200).await);
    assert_eq!(fixture.settle(&proposal).await.expect_status(503)["mayHaveRun"], true);
    *proxy.drop_response_marker.lock() = None;
    assert_eq!(fixture.reconcile().await["settled"].as_array().unwrap().len(), 2);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_700, 0, 300]);
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn unconfirmed_start_commit_with_a_reservation_reports_may_have_run() {
    let (fixture, mandate) = SpendFixture::with_mandate(|config| {
        let spend = json!({ "amountCents": "100", "merchant": "https://shop.example" });
        config["rules"] = json!([{ "tools": ["up:write"], "mode": "autonomous", "spend": spend }]);
    })
    .await;
    let (fixture, _proxy) = drop_commit_responses(fixture, "tool.started").await;
    let refusal = fixture
        .gateway
        .agent()
        .call_tool("up__write", json!({}))
        .await
        .expect_refusal("unavailable");
    assert_eq!(refusal["mayHaveRun"], true);
    assert_eq!(fixture.fetch_balance(&mandate).await, [19_900, 100, 0]);

    // A `tool.started` commit without a reservation has no effect, so `mayHaveRun` is absent.
    let refusal = fixture
        .gateway
        .agent()
        .call_tool("up__stall", json!({}))
        .await
        .expect_refusal("unavailable");
    assert_eq!(refusal.get("mayHaveRun"), None);
    assert_eq!(fixture.upstream.call_count(), 0);
    assert_eq!(fixture.gateway.fetch_records("event=tool.called").await, json!([]));
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn call_whose_lock_is_unconfirmed_is_denied_and_has_not_run() {
    let (fixture, _) = SpendFixture::with_mandate(|config| {
        config["rules"] = json!([{ "tools": ["up:write"], "mode": "required" }]);
    })
    .await;
    let (fixture, _proxy) = drop_commit_responses(fixture, "approval.requested").await;
    let refusal = fixture
        .gateway
        .agent()
        .call_tool("up__write", json!({}))
        .await
        .expect_refusal("unavailable");
    assert_eq!(refusal.get("mayHaveRun"), None);
    assert_eq!(list_reasons(&fixture.gateway, "tool.denied").await, ["unavailable"]);
}
