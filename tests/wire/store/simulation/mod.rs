//! Three instances on one store serve approvals, spend, rotations and claims at once, while they are
//! killed, their store fails and their clocks jump. The invariants are then checked from outside.
//!
//! `TEST_SEED` is the first seed, `TEST_SEEDS` how many are run, and `TEST_SCENARIOS` the length of each.
//! A seed determines the scenarios and the faults, but not how the processes interleave.

mod calls;
mod claims;
mod cluster;
mod faults;
mod fixture;
mod invariants;
mod spend;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::ready;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use self::calls::CallAttempt;
use self::cluster::Cluster;
use self::fixture::Fixture;

const CONCURRENCY: usize = 8;
/// A run continues until each of these events has occurred, so that no check passes vacuously.
const REQUIRED_EVENTS: [&str; 10] = [
    "kills",
    "outages: reads and commits",
    "outages: commits",
    "outages: random",
    "secret rotations",
    "vault rotations",
    "approved calls",
    "priced calls",
    "settlements",
    "seals",
];

struct Simulation {
    fixture: Fixture,
    cluster: Cluster,
    observations: RefCell<Observations>,
    is_finished: Cell<bool>,
}

/// The requests that the clients sent and the results that they received.
#[derive(Default)]
struct Observations {
    calls: Vec<CallAttempt>,
    /// Maps each secret stored in the vault to its version.
    secret_versions: BTreeMap<String, u64>,
    /// The path, name and value of each response field that must not change again.
    persistent_fields: Vec<(String, &'static str, Value)>,
    /// The titles of claims whose creation was reported as failed.
    rejected_claim_titles: Vec<String>,
    active_mandates: Vec<String>,
    event_counts: BTreeMap<&'static str, usize>,
}

impl Simulation {
    #[expect(clippy::print_stderr, reason = "a failure must name its seed")]
    async fn run(seed: u64, scenario_count: u64, is_skewed: bool) {
        eprintln!("TEST_SEED={seed}");
        let mut rng = Rng::with_seed(seed);
        let fixture = Fixture::new(seed).await;
        let cluster = Cluster::new(&fixture, rng.fork(), is_skewed).await;
        let simulation = Self {
            fixture,
            cluster,
            observations: RefCell::default(),
            is_finished: Cell::new(false),
        };
        simulation.seed_store().await;
        tokio::join!(
            simulation.inject_crashes(rng.fork()),
            simulation.inject_outages(rng.fork()),
            simulation.rotate_secrets(rng.fork()),
            simulation.run_scenarios(rng, scenario_count),
        );
        simulation.check_invariants().await;
        eprintln!(
            "{} requests, {:?}",
            simulation.cluster.request_count(),
            simulation.observations.borrow().event_counts
        );
    }

    async fn run_scenarios(&self, mut rng: Rng, scenario_count: u64) {
        let should_continue = |&step: &u64| {
            let missing = REQUIRED_EVENTS
                .iter()
                .find(|event| !self.observations.borrow().event_counts.contains_key(*event));
            assert!(step < scenario_count + 2_000, "required event {missing:?} did not occur");
            ready(step < scenario_count || missing.is_some())
        };
        let steps = stream::iter(0..).take_while(should_continue);
        steps
            .for_each_concurrent(CONCURRENCY, |step| Box::pin(self.run_scenario(step, rng.fork())))
            .await;
        self.is_finished.set(true);
    }

    async fn run_scenario(&self, step: u64, mut rng: Rng) {
        self.count_event("scenarios");
        match rng.u8(..20) {
            0..2 => self.run_allowed_call(step, rng).await,
            2 => self.run_forbidden_calls(step, rng).await,
            3 => self.run_limited_calls(step).await,
            4..7 => self.run_approval(step, rng).await,
            7 => self.rotate_vault(step).await,
            8 => self.renew_mandate(step).await,
            9..13 => self.run_purchase(step, rng).await,
            13..15 => self.run_charge(step, rng).await,
            15..18 => self.run_priced_call(step, rng).await,
            _ => self.run_claim(step).await,
        }
    }

    fn count_event(&self, event: &'static str) {
        *self.observations.borrow_mut().event_counts.entry(event).or_default() += 1;
    }

    /// Asserts that `GET path` returns `value` in `field`, now and at the end of the run.
    async fn record_persistent_field(&self, path: String, field: &'static str, value: &Value) {
        self.check_field(&path, field, value).await;
        self.observations.borrow_mut().persistent_fields.push((path, field, value.clone()));
    }
}

async fn run_simulations(is_skewed: bool) {
    let read_setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first_seed: u64 = read_setting("TEST_SEED", 0);
    for seed in first_seed..first_seed + read_setting("TEST_SEEDS", 1) {
        Box::pin(Simulation::run(seed, read_setting("TEST_SCENARIOS", 60), is_skewed)).await;
    }
}

#[tokio::test]
async fn invariants_hold_under_crashes_and_store_errors() {
    run_simulations(false).await;
}

#[tokio::test]
#[ignore = "needs TEST_FAKETIME, the path of libfaketimeMT.so.1"]
async fn invariants_hold_with_skewed_clocks() {
    run_simulations(true).await;
}
