//! Balances stay exact with three instances, `kill -9` and an unreliable rail.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use super::{MERCHANT_URL, SpendFixture, build_purchase, get_id, get_spend_config, propose};
use crate::support::rail::MockBehavior;
use crate::support::{Client, GatewayProcess, fetch_all_pages, wait_until};

/// Longer than the gateway's timeout for one Stripe request.
const DELAY_PAST_TIMEOUT: Duration = Duration::from_millis(5_500);

fn generate_behaviors() -> impl Iterator<Item = MockBehavior> {
    let mut rng = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(move || match rng.u8(..100) {
        0 => MockBehavior::Hang,
        1 => MockBehavior::Delay(DELAY_PAST_TIMEOUT),
        2..5 => MockBehavior::InternalError,
        5..10 => MockBehavior::Reject,
        10..15 => MockBehavior::RateLimit,
        15..20 => MockBehavior::Unavailable,
        20..25 => MockBehavior::Disconnect,
        25..50 => MockBehavior::Delay(Duration::from_millis(rng.u64(..100))),
        _ => MockBehavior::Succeed,
    })
}

struct Cluster {
    agents: RefCell<Vec<Client>>,
    finished_count: Cell<usize>,
    /// The id and final state of each proposal that an instance reported as settled or cancelled.
    reported_states: RefCell<Vec<(String, Value)>>,
}

impl Cluster {
    /// Returns the body if the status is 200, and `None` on another status or if the instance is
    /// killed.
    async fn post(&self, index: usize, path: &str, body: &Value) -> Option<Value> {
        let agent = self.agents.borrow()[index % 3].clone();
        let response = agent.try_send(Method::POST, path, body.to_string()).await?;
        assert!([200, 409, 502].contains(&response.status), "{path}: {response:?}");
        (response.status == 200).then_some(response.json)
    }

    /// The amount is unique to `index`, so it identifies the proposal at the rail.
    async fn propose_and_settle(&self, index: usize) {
        let purchase = build_purchase(MERCHANT_URL, index as u64 + 1);
        let mut attempt = index;
        let proposal = wait_until(async || {
            attempt += 1;
            self.post(attempt, "/v1/proposals", &purchase).await
        })
        .await;
        let body = json!({ "proposalId": get_id(&proposal) });
        let cancel_path = format!("/v1/proposals/{}/cancel", get_id(&proposal));
        let competing_request = async {
            if index.is_multiple_of(5) {
                self.post(index + 2, &cancel_path, &json!({})).await
            } else {
                self.post(index + 2, "/v1/settle", &body).await
            }
        };
        let responses: [_; 2] =
            tokio::join!(self.post(index, "/v1/settle", &body), competing_request).into();
        let states = responses
            .into_iter()
            .flatten()
            .map(|response| (get_id(&response), response["state"].clone()));
        self.reported_states.borrow_mut().extend(states);
        self.finished_count.set(self.finished_count.get() + 1);
    }
}

/// Runs `count` proposals while killing instances. Returns the reported states.
async fn run_load_with_kills(
    fixture: &SpendFixture,
    mandate: &str,
    count: usize,
) -> Vec<(String, Value)> {
    let mut instances = join_all((0..3).map(|_| fixture.environment.serve())).await;
    let agents = RefCell::new(instances.iter().map(GatewayProcess::agent).collect());
    let cluster =
        Cluster { agents, finished_count: Cell::new(0), reported_states: RefCell::default() };
    let load = stream::iter(0..count)
        .for_each_concurrent((count / 4).min(100), |index| cluster.propose_and_settle(index));
    let kill_task = async {
        let kill_count = (count / 100).max(3);
        for kill_index in 0..kill_count {
            let kill_threshold = count * (kill_index + 1) / (kill_count + 2);
            wait_until(async || (cluster.finished_count.get() >= kill_threshold).then_some(()))
                .await;
            let replacement = fixture.environment.serve().await;
            cluster.agents.borrow_mut()[kill_index % 3] = replacement.agent();
            std::mem::replace(&mut instances[kill_index % 3], replacement).stop().await;
            fixture.fetch_balance(mandate).await;
        }
    };
    tokio::join!(load, kill_task);
    cluster.reported_states.take()
}

/// Asserts that the mandate's balance matches the proposals, and returns them by id.
async fn fetch_checked_proposals(fixture: &SpendFixture, mandate: &str) -> BTreeMap<String, Value> {
    let proposals = fetch_all_pages(&fixture.gateway.human(), "proposals", "limit=100").await;
    let sum_cents = |states: &[&str]| -> u64 {
        let matching = proposals
            .iter()
            .filter(|proposal| states.iter().any(|state| proposal["state"] == *state));
        matching.map(|proposal| proposal["totalCents"].as_u64().unwrap()).sum()
    };
    assert_eq!(
        fixture.fetch_balance(mandate).await[1..],
        [sum_cents(&["ready", "settling"]), sum_cents(&["settled"])]
    );
    proposals.into_iter().map(|proposal| (get_id(&proposal), proposal)).collect()
}

#[tokio::test]
async fn concurrent_proposals_and_settlements_add_up_to_the_cent() {
    let count = std::env::var("TEST_PROPOSALS").map_or(40, |count| count.parse().unwrap());
    let fixture = SpendFixture::new(|config| {
        get_spend_config(config)["autoCapCents"] = json!(count);
        get_spend_config(config)["totalCapCents"] = json!(count * count);
    })
    .await;
    // The mandate is smaller than the sum of the proposals, so the last ones compete for the
    // remainder.
    let mandate = fixture.grant_mandate(json!({ "remainingCents": count * count * 2 / 5 })).await;
    fixture.stripe.set_behaviors(generate_behaviors());
    let reported_states = run_load_with_kills(&fixture, &mandate, count).await;
    fetch_checked_proposals(&fixture, &mandate).await;

    fixture.stripe.set_behaviors([]);
    wait_until(async || fixture.stripe.is_idle().then_some(())).await;
    fixture.reconcile().await;
    let is_billed = |proposal: &Value| {
        fixture.stripe.billed_amounts().contains(&proposal["totalCents"].as_u64().unwrap())
    };
    for unresolved in fetch_all_pages(&fixture.gateway.human(), "proposals", "state=settling").await
    {
        // Only a 500, which Stripe replays, needs manual resolution.
        if fixture.settle(&get_id(&unresolved)).await.status != 200 {
            assert!(is_billed(&unresolved), "{unresolved}");
            fixture.resolve(&get_id(&unresolved), "settled").await.expect_status(200);
        }
    }

    let proposals = fetch_checked_proposals(&fixture, &mandate).await;
    for (proposal, state) in reported_states {
        assert_eq!(proposals[&proposal]["state"], state);
    }
    let settled = proposals.values().filter(|proposal| proposal["state"] == "settled");
    let mut settled_amounts: Vec<_> =
        settled.map(|proposal| proposal["totalCents"].as_u64().unwrap()).collect();
    let mut billed_amounts = fixture.stripe.billed_amounts();
    settled_amounts.sort_unstable();
    billed_amounts.sort_unstable();
    assert_eq!(billed_amounts, settled_amounts);
    assert!(
        settled_amounts.len() > count / 4
            && billed_amounts.windows(2).all(|pair| pair[0] != pair[1])
    );

    let totals = fetch_all_pages(&fixture.gateway.human(), "spend", "").await;
    assert_eq!(
        totals.iter().map(|row| row["settledCents"].as_u64().unwrap()).sum::<u64>(),
        settled_amounts.iter().sum::<u64>()
    );
    let status = fixture.gateway.agent().call_tool("spend_status", json!({})).await;
    assert_eq!(
        status.output()["caps"]["usedCents"],
        fixture.fetch_balance(&mandate).await[1..].iter().sum::<u64>()
    );
    fixture.environment.assert_ledger_contains(&[status.receipt()]).await;
    let ledger = fixture.environment.read_file("ledger.jsonl");
    let count_records = |event: &str| ledger.matches(&format!(r#""event":"{event}""#)).count();
    assert_eq!(count_records("proposal.routed"), proposals.len());
    assert_eq!(
        count_records("rail.stripe.metered") + count_records("proposal.settled"),
        settled_amounts.len()
    );
}

#[tokio::test]
async fn concurrent_proposals_stop_exactly_at_the_cap() {
    let (fixture, first_mandate) = SpendFixture::with_mandate(|config| {
        get_spend_config(config)["totalCapCents"] = json!(30_000);
    })
    .await;
    let second_mandate = fixture.grant_mandate(json!({ "remainingCents": 20_000 })).await;
    let instances = [fixture.environment.serve().await, fixture.environment.serve().await];
    let agents = [fixture.gateway.agent(), instances[0].agent(), instances[1].agent()];
    let proposals =
        join_all(agents.iter().cycle().take(60).map(|agent| propose(agent, MERCHANT_URL, 1_000)))
            .await;
    assert_eq!(proposals.iter().filter(|proposal| proposal["lane"] == "auto").count(), 30);
    assert_eq!(
        [fixture.fetch_balance(&first_mandate).await, fixture.fetch_balance(&second_mandate).await],
        [[0, 20_000, 0], [10_000, 10_000, 0]]
    );
}
