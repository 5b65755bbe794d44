//! Meter events: retries, idempotency and duplicates as Stripe documents them.

use futures_util::future::join_all;
use serde_json::json;

use super::{SpendFixture, get_id, settle};
use crate::support::rail::{MockBehavior, PUBLISHED_SCHEMA, STRIPE_KEY, parse_meter_event};
use crate::support::{assert_contains, assert_fields, wait_until};

async fn create_ready_proposal() -> (SpendFixture, String, String) {
    let (fixture, mandate) = SpendFixture::with_mandate(|_| {}).await;
    let proposal = get_id(&fixture.propose(1_200).await);
    (fixture, mandate, proposal)
}

#[track_caller]
fn assert_identical_requests(fixture: &SpendFixture, expected_count: usize) {
    let requests = fixture.stripe.recorded_requests();
    let sent: Vec<_> =
        requests.iter().map(|request| (request.header("idempotency-key"), &request.text)).collect();
    assert_eq!(sent, vec![sent[0]; expected_count]);
}

#[tokio::test]
async fn concurrent_settlements_send_one_event_and_return_the_same_result() {
    let (fixture, mandate, proposal) = create_ready_proposal().await;
    let second_gateway = fixture.environment.serve().await;
    let agents = [fixture.gateway.agent(), second_gateway.agent()];
    let responses =
        join_all(agents.iter().cycle().take(20).map(|agent| settle(agent, &proposal))).await;
    let bodies: Vec<_> =
        responses.into_iter().map(|response| response.expect_status(200)).collect();
    assert!(bodies.iter().all(|body| *body == bodies[0]));

    let reference = format!("evt_meter_{proposal}");
    assert_fields(
        &bodies[0]["settled"],
        &json!({ "rail": "stripe", "reference": reference, "simulated": null }),
    );
    let [sent] = &fixture.stripe.recorded_requests()[..] else { panic!("not exactly one request") };
    assert_eq!(sent.header("idempotency-key"), Some(&*reference));
    assert_fields(
        &parse_meter_event(&sent.text),
        &json!({ "event_name": "agent_spend", "identifier": reference, "payload": { "stripe_customer_id": "cus_main", "value": "1200" } }),
    );
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 0, 1_200]);
}

#[tokio::test]
#[ignore = "needs TEST_DATA, a directory that contains stripe-meter-events.openapi.json"]
async fn requests_match_the_schema_that_stripe_publishes() {
    let schema = PUBLISHED_SCHEMA.as_ref().expect("TEST_DATA is not set");
    let (fixture, _, proposal) = create_ready_proposal().await;
    fixture.settle(&proposal).await.expect_status(200);
    let sent = &fixture.stripe.recorded_requests()[0].text;
    assert!(schema.is_valid(&parse_meter_event(sent)));
    assert!(!schema.is_valid(&parse_meter_event(&format!("{sent}&amount=1"))));
}

#[tokio::test]
async fn transient_errors_are_retried_with_an_identical_request() {
    for behaviors in [
        [MockBehavior::RateLimit, MockBehavior::Unavailable],
        [MockBehavior::Disconnect, MockBehavior::Disconnect],
    ] {
        let (fixture, _, proposal) = create_ready_proposal().await;
        fixture.stripe.set_behaviors(behaviors);
        assert_eq!(fixture.settle(&proposal).await.expect_status(200)["state"], "settled");
        assert_identical_requests(&fixture, 3);
        assert_eq!(fixture.stripe.billed_amounts(), [1_200]);
    }
}

#[tokio::test]
async fn rejection_reopens_the_proposal_and_does_not_leak_the_key() {
    let (fixture, mandate, proposal) = create_ready_proposal().await;
    fixture.stripe.set_behaviors([MockBehavior::Reject]);
    let refused = fixture.settle(&proposal).await.expect_error(502, "rail_refused");
    assert_fields(&refused, &json!({ "error": "upstream_error", "mayHaveRun": null }));
    assert_contains(&refused, "No meter");
    assert!(!format!("{refused}{}", fixture.environment.dump_store().await).contains(STRIPE_KEY));
    assert_eq!(fixture.fetch_state(&proposal).await, json!("ready"));
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 1_200, 0]);

    fixture.settle(&proposal).await.expect_status(200);
    let [first, second] = &fixture.stripe.recorded_requests()[..] else {
        panic!("not exactly two requests")
    };
    assert_ne!(first.header("idempotency-key"), second.header("idempotency-key"));
    assert_eq!(
        parse_meter_event(&first.text)["identifier"],
        parse_meter_event(&second.text)["identifier"]
    );
    assert_eq!(
        fixture.fetch_spend_events().await[2..],
        ["proposal.settling", "proposal.reopened", "proposal.settling", "rail.stripe.metered"]
    );
}

#[tokio::test]
async fn rejection_after_a_lost_response_leaves_the_outcome_unknown() {
    let (fixture, mandate, proposal) = create_ready_proposal().await;
    fixture.stripe.set_behaviors([
        MockBehavior::Disconnect,
        MockBehavior::Reject,
        MockBehavior::Reject,
    ]);
    for _ in 0..2 {
        assert_eq!(fixture.settle(&proposal).await.expect_status(502)["mayHaveRun"], true);
        assert_eq!(fixture.fetch_state(&proposal).await, "settling");
    }
    fixture.settle(&proposal).await.expect_status(200);
    assert_identical_requests(&fixture, 4);
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 0, 1_200]);
    assert_eq!(fixture.stripe.billed_amounts(), [1_200]);
}

#[tokio::test]
async fn replayed_500_stays_unknown_and_duplicate_counts_as_delivered() {
    let (fixture, mandate, proposal) = create_ready_proposal().await;
    fixture.stripe.set_behaviors([MockBehavior::InternalError]);
    assert_eq!(fixture.settle(&proposal).await.expect_status(502)["mayHaveRun"], true);
    assert_eq!(fixture.reconcile().await["unknown"], json!([proposal]));
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 1_200, 0]);

    fixture.stripe.expire_idempotency_keys();
    fixture.settle(&proposal).await.expect_status(200);
    // One request per attempt, because `Stripe-Should-Retry` was `false`.
    assert_identical_requests(&fixture, 3);
    assert_eq!(fixture.stripe.billed_amounts(), [1_200]);
}

#[tokio::test]
async fn another_instance_completes_a_settlement_after_a_crash() {
    let (fixture, mandate, proposal) = create_ready_proposal().await;
    fixture.stripe.set_behaviors([MockBehavior::Hang, MockBehavior::Reject]);
    let killed_gateway = fixture.environment.serve().await;
    let agent = killed_gateway.agent();
    let kill_task = async {
        wait_until(async || fixture.stripe.billed_events().pop()).await;
        killed_gateway.stop().await
    };
    let body = json!({ "proposalId": proposal }).to_string();
    tokio::join!(agent.try_send(http::Method::POST, "/v1/settle", body), kill_task);

    assert_eq!(fixture.settle(&proposal).await.expect_status(502)["mayHaveRun"], true);
    fixture.settle(&proposal).await.expect_status(200);
    assert_identical_requests(&fixture, 3);
    assert_eq!(fixture.fetch_balance(&mandate).await, [18_800, 0, 1_200]);
    assert_eq!(fixture.stripe.billed_amounts(), [1_200]);
}
