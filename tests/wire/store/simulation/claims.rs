//! The scenario for claims.

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::Simulation;
use super::fixture::{ADMIN, MAIN_AGENT};
use super::invariants::Invariant;
use crate::store::spend::get_id;
use crate::support::{get_column, wait_until};

impl Simulation {
    /// Sends two lock requests and a document attachment concurrently.
    pub(super) async fn run_claim(&self, step: u64) {
        let claim = get_id(&wait_until(async || self.open_claim(step).await).await);
        let path = format!("/v1/claims/{claim}");
        let empty_body = json!({});
        let documents_path = format!("{path}/documents");
        let lock_path = format!("{path}/lock");
        let [first_document, late_document] =
            ["first", "late"].map(|name| json!({ "name": name, "content": name }));
        self.cluster
            .post_idempotent(MAIN_AGENT, &documents_path, &first_document, &step.to_string())
            .await;
        self.check_hidden_from_other_org(&path).await;

        let concurrent_requests = [
            (MAIN_AGENT, &documents_path, &late_document),
            (ADMIN, &lock_path, &empty_body),
            (ADMIN, &lock_path, &empty_body),
        ];
        let responses = join_all(
            concurrent_requests
                .map(|(principal, path, body)| self.cluster.post(principal, path, body)),
        )
        .await;
        for locked in responses[1..].iter().flatten() {
            self.record_persistent_field(path.clone(), "digest", &locked["digest"]).await;
            let pack_path = format!("/v1/evidence/{claim}");
            let pack =
                self.cluster.get(MAIN_AGENT, &pack_path).await.expect_status(200)["pack"].take();
            let names = get_column(&pack["documents"], "name");
            Invariant::InstancesConsistent
                .assert_holds(responses[0].is_none() || names == ["first", "late"], &pack);
            self.record_persistent_field(pack_path, "pack", &pack).await;
            self.count_event("seals");
        }
    }

    /// Sends no `Idempotency-Key`, so only the response shows whether the claim was opened.
    async fn open_claim(&self, step: u64) -> Option<Value> {
        let title = format!("{step}.{}", self.cluster.request_count());
        let body = json!({ "title": title }).to_string();
        let response = self
            .cluster
            .send(&self.cluster.pick_client(MAIN_AGENT), Method::POST, "/v1/claims", body)
            .await?;
        if response.status != 200 && response.json["mayHaveRun"] != true {
            self.observations.borrow_mut().rejected_claim_titles.push(title);
        }
        (response.status == 200).then_some(response.json)
    }
}
