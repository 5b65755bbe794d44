//! Spend controls: an agent cannot spend more than a human has authorised.

mod countersigning;
mod demo;
mod denials;
mod dry_runs;
mod lost_commits;
mod mandates;
mod model;
mod priced_calls;
mod proposals;
mod races;
mod recovery;
mod reports;
mod settlement;
mod settlement_policy;
mod stripe;
mod tools;
mod x402;

use serde_json::{Value, json};

use crate::support::rail::{Facilitator, STRIPE_KEY, Stripe};
use crate::support::{
    Client, GatewayProcess, MockServer, ProtocolMode, TestEnvironment, TestResponse,
    config_with_upstream, get_column,
};

const PAY_TO: &str = "0x209693Bc6afc0C5328bA36FaF03C514EF312287C";
pub(super) const MERCHANT_URL: &str = "https://stripe.com";

/// A gateway with both rails and an upstream. Each of its two agents has an auto-approval cap of
/// 50.00 and a total cap of 500.00.
struct SpendFixture {
    gateway: GatewayProcess,
    environment: TestEnvironment,
    stripe: Stripe,
    facilitator: Facilitator,
    upstream: MockServer,
}

impl SpendFixture {
    async fn new(edit: impl FnOnce(&mut Value)) -> Self {
        let stripe = Stripe::new().await;
        let facilitator = Facilitator::new().await;
        let upstream = MockServer::new(ProtocolMode::Modern).await;
        let mut config = config_with_upstream(&upstream);
        config["rails"] = json!({
            "stripe": { "eventName": "agent_spend", "keyEnv": "STRIPE_KEY", "url": stripe.url },
            "x402": { "payTo": PAY_TO, "network": "eip155:84532", "facilitatorUrl": facilitator.url },
        });
        for (index, customer) in ["cus_main", "cus_other"].into_iter().enumerate() {
            let agent = &mut config["principals"][index];
            agent["allow"] = json!(["*"]);
            agent["spend"] = json!({ "autoCapCents": 5_000, "totalCapCents": 50_000, "stripeCustomer": customer });
        }
        edit(&mut config);
        let environment = TestEnvironment::new(&config)
            .with_variable("STRIPE_KEY", STRIPE_KEY)
            .with_database()
            .await
            .with_lockfile()
            .await;
        Self { gateway: environment.serve().await, environment, stripe, facilitator, upstream }
    }

    /// Also returns the id of a mandate of 200.00 for any merchant.
    async fn with_mandate(edit: impl FnOnce(&mut Value)) -> (Self, String) {
        let fixture = Self::new(edit).await;
        let mandate = fixture.grant_mandate(json!({ "remainingCents": 20_000 })).await;
        (fixture, mandate)
    }

    /// Grants a mandate to `terms["agent"]`, by default `agt_main`, and returns its id.
    async fn grant_mandate(&self, mut terms: Value) -> String {
        terms.as_object_mut().unwrap().entry("agent").or_insert(json!("agt_main"));
        get_id(&self.gateway.human().post("/v1/mandates", terms).await.expect_status(200))
    }

    async fn revoke_mandate(&self, mandate: &str) {
        self.gateway.human().delete(&format!("/v1/mandates/{mandate}")).await.expect_status(200);
    }

    async fn fetch_balance(&self, mandate: &str) -> [u64; 3] {
        parse_balance(
            &self.gateway.human().get(&format!("/v1/mandates/{mandate}")).await.expect_status(200),
        )
    }

    async fn propose(&self, cents: u64) -> Value {
        propose(&self.gateway.agent(), MERCHANT_URL, cents).await
    }

    async fn fetch_state(&self, proposal: &str) -> Value {
        let response = self.gateway.human().get(&format!("/v1/proposals/{proposal}")).await;
        response.expect_status(200)["state"].take()
    }

    async fn countersign(&self, proposal: &str, decision: &str) -> TestResponse {
        let body = json!({ "proposalId": proposal, "decision": decision });
        self.gateway.human().post("/v1/countersign", body).await
    }

    async fn cancel(&self, proposal: &str) -> TestResponse {
        self.gateway.agent().post(&format!("/v1/proposals/{proposal}/cancel"), "").await
    }

    async fn settle(&self, proposal: &str) -> TestResponse {
        settle(&self.gateway.agent(), proposal).await
    }

    async fn resolve(&self, proposal: &str, outcome: &str) -> TestResponse {
        let path = format!("/v1/proposals/{proposal}/resolve");
        self.gateway.human().post(&path, json!({ "outcome": outcome })).await
    }

    async fn reconcile(&self) -> Value {
        self.gateway.human().post("/v1/reconcile", "").await.expect_status(200)
    }

    /// Moves the timestamp `field` of every stored proposal a century back.
    async fn backdate_proposals(&self, field: &str) {
        let edit = format!(r#"replace(value, '"{field}":"20', '"{field}":"19')"#);
        self.environment
            .execute_sql(&format!("UPDATE gmcp.items SET value = {edit} WHERE kind = 'proposal'"))
            .await;
    }

    /// Moves the time at which each settlement was reported to its caller a century back.
    async fn backdate_settlement_responses(&self) {
        self.environment.execute_sql(r#"UPDATE gmcp.items SET value = replace(value, '"20', '"19') WHERE kind = 'proposal.shown'"#).await;
    }

    /// Returns the names of the ledger's mandate, proposal and rail events, oldest first.
    async fn fetch_spend_events(&self) -> Vec<String> {
        let records = self.gateway.fetch_records("limit=100").await;
        let is_spend_event = |event: &&str| {
            ["mandate.", "proposal.", "rail."].iter().any(|kind| event.starts_with(kind))
        };
        get_column(&records, "event")
            .into_iter()
            .rev()
            .filter(is_spend_event)
            .map(str::to_owned)
            .collect()
    }
}

/// Returns the `spend` section of `agt_main`.
fn get_spend_config(config: &mut Value) -> &mut Value {
    &mut config["principals"][0]["spend"]
}

/// Returns the remaining, reserved and settled cents, and asserts that their sum is `grantedCents`.
#[track_caller]
pub(super) fn parse_balance(mandate: &Value) -> [u64; 3] {
    let parts = ["remainingCents", "reservedCents", "settledCents"]
        .map(|part| mandate[part].as_u64().unwrap());
    assert_eq!(mandate["grantedCents"], parts.iter().sum::<u64>(), "{mandate}");
    parts
}

pub(super) fn build_purchase(merchant: &str, cents: u64) -> Value {
    json!({ "merchant": { "url": merchant }, "total": format!("{}.{:02}", cents / 100, cents % 100) })
}

async fn propose(client: &Client, merchant: &str, cents: u64) -> Value {
    client.post("/v1/proposals", build_purchase(merchant, cents)).await.expect_status(200)
}

async fn settle(client: &Client, proposal: &str) -> TestResponse {
    client.post("/v1/settle", json!({ "proposalId": proposal })).await
}

#[track_caller]
pub(super) fn get_id(item: &Value) -> String {
    item["id"].as_str().unwrap_or_else(|| panic!("no id: {item}")).to_owned()
}
