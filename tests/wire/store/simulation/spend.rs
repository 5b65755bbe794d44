//! Scenarios for spend. Each uses a unique amount, which identifies it at the rail.

use fastrand::Rng;
use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::Simulation;
use super::calls::{Call, get_status, parse_refusal};
use super::fixture::{ADMIN, AUTO_CAP, MAIN_AGENT};
use super::invariants::Invariant;
use crate::store::spend::{MERCHANT_URL, build_purchase, get_id};

/// Returns an amount unique to `step`. One in three exceeds `AUTO_CAP`.
fn generate_amount(step: u64, rng: &mut Rng) -> u64 {
    step + 1 + if rng.u8(..3) == 0 { AUTO_CAP } else { 0 }
}

impl Simulation {
    pub(super) async fn grant_mandate(&self, key: &str) {
        let terms = json!({ "agent": MAIN_AGENT.id, "remainingCents": 4 * AUTO_CAP });
        let mandate = self
            .cluster
            .post_idempotent(ADMIN, "/v1/mandates", &terms, &format!("grant-{key}"))
            .await;
        self.observations.borrow_mut().active_mandates.push(get_id(&mandate));
    }

    /// Grants a mandate and revokes the oldest one, even if it has open proposals.
    pub(super) async fn renew_mandate(&self, step: u64) {
        self.grant_mandate(&step.to_string()).await;
        let path =
            format!("/v1/mandates/{}", self.observations.borrow_mut().active_mandates.remove(0));
        self.cluster
            .post_idempotent(
                ADMIN,
                &format!("{path}/revoke"),
                &json!({}),
                &format!("revoke-{step}"),
            )
            .await;
        self.record_persistent_field(path, "state", &json!("revoked")).await;
    }

    /// Sends a proposal twice, then countersigns, settles and cancels it concurrently.
    pub(super) async fn run_purchase(&self, step: u64, mut rng: Rng) {
        let purchase = build_purchase(MERCHANT_URL, generate_amount(step, &mut rng));
        let key = step.to_string();
        let proposal = get_id(
            &self.cluster.post_idempotent(MAIN_AGENT, "/v1/proposals", &purchase, &key).await,
        );
        let repeated =
            self.cluster.post_idempotent(MAIN_AGENT, "/v1/proposals", &purchase, &key).await;
        Invariant::AtMostOnce.assert_holds(get_id(&repeated) == proposal, (&proposal, &repeated));
        let path = format!("/v1/proposals/{proposal}");
        let request_body = json!({ "proposalId": proposal });
        self.check_hidden_from_other_org(&path).await;
        if repeated["state"] == "pending" {
            tokio::join!(
                self.countersign(&repeated["id"]),
                self.cluster.post(MAIN_AGENT, "/v1/settle", &request_body)
            );
        }

        let cancel_path = format!("{path}/cancel");
        let empty_body = json!({});
        let competing_request = match rng.u8(..4) {
            0 => self.cluster.post(MAIN_AGENT, &cancel_path, &empty_body),
            1 => self.cluster.post(ADMIN, "/v1/reconcile", &empty_body),
            _ => self.cluster.post(ADMIN, "/v1/settle", &request_body),
        };
        let responses = join_all([
            self.cluster.post(MAIN_AGENT, "/v1/settle", &request_body),
            competing_request,
        ])
        .await;
        for state in responses.iter().flatten().filter_map(|response| response.get("state")) {
            self.record_persistent_field(path.clone(), "state", state).await;
        }
        if responses[0].is_some() {
            self.count_event("settlements");
        }
    }

    /// Sends two rounds of two concurrent charges, all with one idempotency key.
    pub(super) async fn run_charge(&self, step: u64, mut rng: Rng) {
        let arguments = json!({ "amountCents": generate_amount(step, &mut rng), "idempotencyKey": step.to_string() });
        let charge = async || {
            let params = json!({ "name": "stripe_charge", "arguments": arguments });
            let (client, body) =
                self.cluster.pick_client(MAIN_AGENT).prepare_request("tools/call", params);
            let response = self.cluster.send(&client, Method::POST, "/mcp", body).await?;
            if get_status(&response) == "ok" {
                self.record_persistent_field(
                    format!("/v1/proposals/{}", get_id(response.output())),
                    "state",
                    &json!("settled"),
                )
                .await;
            }
            self.countersign(parse_refusal(&response).get("proposalId")?).await
        };
        for _ in 0..2 {
            tokio::join!(charge(), charge());
        }
    }

    /// Makes a priced call. If it returns `input_required`, sends the second round twice.
    pub(super) async fn run_priced_call(&self, step: u64, mut rng: Rng) {
        let fields =
            format!(r#""cents":{},"asks":{}"#, generate_amount(step, &mut rng), rng.bool());
        let mut call = Call::new(MAIN_AGENT, "up__priced", &step.to_string()).with_fields(&fields);
        let mut responses = vec![self.call(&call).await];
        if let Some(proposal) = responses[0]
            .as_ref()
            .and_then(|response| parse_refusal(response).get("proposalId").cloned())
        {
            self.countersign(&proposal).await;
            responses = join_all([&call; 2].map(|call| self.call(call))).await;
        }
        call.request_state = responses
            .iter()
            .flatten()
            .find_map(|response| response.json["result"].get("requestState").cloned());
        if call.request_state.is_some() {
            responses = join_all([&call; 2].map(|call| self.call(call))).await;
        }
        if responses.iter().flatten().any(|response| get_status(response) == "ok") {
            self.count_event("priced calls");
        }
    }

    async fn countersign(&self, proposal: &Value) -> Option<Value> {
        self.cluster.post(ADMIN, "/v1/countersign", &json!({ "proposalId": proposal })).await
    }
}
