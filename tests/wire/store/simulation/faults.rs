//! Fault injection. It is paced by request count, so a slow machine injects as many faults.

use fastrand::Rng;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::Simulation;
use super::calls::Call;
use super::cluster::{INSTANCE_COUNT, build_gateway_secret, set_clock_offset};
use super::fixture::{ADMIN, MAIN_AGENT, ORG_B_ADMIN};
use super::invariants::Invariant;
use crate::support::wait_until;

/// The maximum clock offset in either direction. Stripe rejects events five minutes in the future.
const SKEW_SECONDS: i32 = 120;
const RANDOM_FAILURE_TRIGGER: &str = "CREATE TRIGGER flaky BEFORE INSERT ON tags WHEN random() % 12 = 0 BEGIN SELECT RAISE(ABORT, 'a fault'); END";

impl Simulation {
    pub(super) async fn inject_crashes(&self, mut rng: Rng) {
        while self.wait_for_requests(rng.usize(10..60)).await {
            if self.cluster.is_skewed {
                set_clock_offset(
                    &self.fixture,
                    rng.usize(..INSTANCE_COUNT),
                    rng.i32(-1..=1) * SKEW_SECONDS,
                );
                self.count_event("clock jumps");
            }
            self.kill_instance(rng.usize(..INSTANCE_COUNT)).await;
        }
    }

    pub(super) async fn inject_outages(&self, mut rng: Rng) {
        let mut step = 0;
        while self.wait_for_requests(rng.usize(20..100)).await {
            step += 1;
            match step % 3 {
                0 => self.hide_table("items", step, "outages: reads and commits").await,
                1 => self.hide_table("tags", step, "outages: commits").await,
                _ => self.inject_random_failures(rng.usize(50..150)).await,
            }
        }
    }

    /// Rotates `GATEWAY_SECRET` by the documented procedure, one instance at a time.
    pub(super) async fn rotate_secrets(&self, mut rng: Rng) {
        let mut generation = 0;
        while self.wait_for_requests(rng.usize(50..300)).await {
            generation += 1;
            self.deploy_secrets(format!(
                "{},{}",
                build_gateway_secret(generation),
                build_gateway_secret(generation - 1)
            ))
            .await;
            for admin in [ADMIN, ORG_B_ADMIN] {
                let body = json!({});
                wait_until(async || {
                    self.cluster.post(admin, "/v1/credentials/reencrypt", &body).await
                })
                .await;
            }
            self.deploy_secrets(build_gateway_secret(generation)).await;
            self.count_event("secret rotations");
        }
    }

    /// Asserts that libfaketime is in effect, then resets every clock offset to 0.
    pub(super) async fn reset_clocks(&self) {
        (0..INSTANCE_COUNT).for_each(|index| set_clock_offset(&self.fixture, index, 24 * 3_600));
        let health = self
            .cluster
            .send(&self.cluster.pick_client(MAIN_AGENT), Method::GET, "/health", String::new())
            .await;
        let reported_time =
            jiff::fmt::rfc2822::parse(health.unwrap().header("date").unwrap()).unwrap();
        assert!(
            reported_time.timestamp().duration_since(Timestamp::now()).as_hours() > 12,
            "no clock was skewed"
        );
        (0..INSTANCE_COUNT).for_each(|index| set_clock_offset(&self.fixture, index, 0));
    }

    pub(super) async fn kill_instance(&self, index: usize) {
        self.cluster.replace(&self.fixture, index).await;
        self.count_event("kills");
    }

    async fn deploy_secrets(&self, secrets: String) {
        self.cluster.secrets.replace(secrets);
        for index in 0..INSTANCE_COUNT {
            self.kill_instance(index).await;
            self.wait_for_requests(20).await;
        }
    }

    /// Renames `table` temporarily. Commits need `items` and `tags`, and reads need `items`.
    async fn hide_table(&self, table: &str, step: u64, event: &'static str) {
        self.fixture
            .environment
            .execute_sql(&format!("ALTER TABLE gmcp.{table} RENAME TO away"))
            .await;
        let probe = Call::new(MAIN_AGENT, "up__write", &format!("outage-{step}"));
        self.call(&probe.with_forbidding_invariant(Invariant::FailClosed)).await;
        self.wait_for_requests(15).await;
        self.fixture
            .environment
            .execute_sql(&format!("ALTER TABLE gmcp.away RENAME TO {table}"))
            .await;
        self.count_event(event);
    }

    /// On Postgres, drops statements and responses. On SQLite, fails commits at their last step.
    async fn inject_random_failures(&self, request_count: usize) {
        if let Some((_, proxy)) = &self.fixture.proxy {
            proxy.set_loss_percent(50);
            self.wait_for_requests(request_count).await;
            proxy.set_loss_percent(0);
        } else {
            self.fixture.environment.execute_sql(RANDOM_FAILURE_TRIGGER).await;
            self.wait_for_requests(request_count).await;
            self.fixture.environment.execute_sql("DROP TRIGGER flaky").await;
        }
        self.count_event("outages: random");
    }

    /// Waits for `request_count` more requests. Returns `false` if the scenarios finish first.
    async fn wait_for_requests(&self, request_count: usize) -> bool {
        let target_count = self.cluster.request_count() + request_count;
        wait_until(async || {
            if self.is_finished.get() {
                return Some(false);
            }
            (self.cluster.request_count() >= target_count).then_some(true)
        })
        .await
    }
}
