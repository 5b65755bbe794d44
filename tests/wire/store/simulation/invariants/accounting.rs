//! Invariants that compare proposals and balances with the rail's events and the upstream's calls.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Invariant;
use super::audit::Ledger;
use super::upstream::UpstreamCall;
use crate::store::simulation::Simulation;
use crate::store::simulation::fixture::{ADMIN, AUTO_CAP, MAIN_AGENT, is_input_required};
use crate::store::spend::{get_id, parse_balance};
use crate::support::rail::parse_meter_event;
use crate::support::wait_until;

impl Simulation {
    /// Cancels open proposals, and resolves each `settling` one from the rail's and the upstream's
    /// records.
    pub(super) async fn close_open_proposals(&self, upstream_calls: &[UpstreamCall]) -> Vec<Value> {
        let stripe = &self.fixture.stripe;
        let admin = self.cluster.pick_client(ADMIN);
        wait_until(async || stripe.is_idle().then_some(())).await;
        let close = async |proposal: Value| {
            let path = format!("/v1/proposals/{}", get_id(&proposal));
            if proposal["state"] == "settling" {
                let is_spent = stripe
                    .billed_events()
                    .iter()
                    .any(|event| event["identifier"] == build_meter_identifier(&proposal))
                    || upstream_calls
                        .iter()
                        .any(|call| call.arguments["cents"] == proposal["totalCents"]);
                let outcome = json!({ "outcome": if is_spent { "settled" } else { "released" } });
                admin.post(&format!("{path}/resolve"), outcome).await.expect_status(200);
                self.count_event("manual resolutions");
            } else if proposal["state"] == "pending" || proposal["state"] == "ready" {
                admin.post(&format!("{path}/cancel"), "").await;
            }
        };
        join_all(self.fetch_collection("proposals").await.into_iter().map(close)).await;
        self.fetch_collection("proposals").await
    }

    /// Asserts that the proposals match the rail and the upstream, and that nothing was paid twice.
    pub(super) fn check_payments(
        &self,
        upstream_calls: &[UpstreamCall],
        proposals: &[Value],
        ledger: &Ledger,
    ) {
        let stripe = &self.fixture.stripe;
        for event in
            stripe.recorded_requests().iter().map(|request| parse_meter_event(&request.text))
        {
            let proposal =
                json!(event["identifier"].as_str().unwrap().trim_start_matches("evt_meter_"));
            Invariant::RecordedBeforeEffect.assert_holds(
                !ledger.find("proposal.settling", "/proposal", &proposal).is_empty(),
                &event,
            );
        }
        let settled = || proposals.iter().filter(|proposal| proposal["state"] == "settled");
        for proposal in settled() {
            let count_records = |event| ledger.find(event, "/proposal", &proposal["id"]).len();
            Invariant::AtMostOnce.assert_holds(
                count_records("rail.stripe.metered") + count_records("proposal.settled") == 1,
                proposal,
            );
            Invariant::PolicyEnforced.assert_holds(
                get_total_cents(proposal) <= AUTO_CAP
                    || count_records("proposal.countersigned") == 1,
                proposal,
            );
        }

        let mut settled_amounts: Vec<_> =
            settled().filter(|proposal| proposal["kind"] != "call").map(get_total_cents).collect();
        let mut billed_amounts = stripe.billed_amounts();
        settled_amounts.sort_unstable();
        billed_amounts.sort_unstable();
        Invariant::AtMostOnce.assert_holds(
            billed_amounts == settled_amounts
                && billed_amounts.is_sorted_by(|left, right| left < right),
            (&billed_amounts, &settled_amounts),
        );

        let final_rounds = || {
            upstream_calls
                .iter()
                .filter(|call| call.tool == "priced" && !is_input_required(&call.request))
        };
        for price in final_rounds().map(|call| &call.arguments["cents"]) {
            let payment_count =
                settled().filter(|proposal| proposal["totalCents"] == *price).count();
            let purchase_count =
                final_rounds().filter(|call| call.arguments["cents"] == *price).count();
            Invariant::AtMostOnce.assert_holds(
                purchase_count <= payment_count,
                (price, purchase_count, payment_count),
            );
        }
    }

    pub(super) async fn check_balances(&self, proposals: &[Value]) {
        let settled = || proposals.iter().filter(|proposal| proposal["state"] == "settled");
        for mandate in self.fetch_collection("mandates").await {
            let settled_cents = settled()
                .filter(|proposal| proposal["mandateId"] == mandate["id"])
                .map(get_total_cents)
                .sum();
            Invariant::AtMostOnce.assert_holds(
                parse_balance(&mandate)[1..] == [0, settled_cents],
                (settled_cents, &mandate),
            );
        }
        let reported_cents: u64 = self
            .fetch_collection("spend")
            .await
            .iter()
            .map(|day| day["settledCents"].as_u64().unwrap())
            .sum();
        let status =
            self.cluster.pick_client(MAIN_AGENT).call_tool("spend_status", json!({})).await;
        let totals = [reported_cents, status.output()["caps"]["usedCents"].as_u64().unwrap()];
        Invariant::AtMostOnce
            .assert_holds(totals == [settled().map(get_total_cents).sum::<u64>(); 2], totals);
    }
}

fn get_total_cents(proposal: &Value) -> u64 {
    proposal["totalCents"].as_u64().unwrap()
}

fn build_meter_identifier(proposal: &Value) -> String {
    format!("evt_meter_{}", get_id(proposal))
}
