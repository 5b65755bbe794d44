//! Invariants of the ledger and the evidence packs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Invariant, assert_no_secret};
use crate::store::simulation::Simulation;
use crate::store::simulation::fixture::{ADMIN, MAIN_AGENT, ORG_B_AGENT};
use crate::store::spend::get_id;
use crate::support::{Process, sha256_hex};

/// The records of both organisations.
pub(super) struct Ledger(Vec<Value>);

impl Ledger {
    /// Returns the records of `event` whose inputs have `value` at `pointer`.
    pub(super) fn find(&self, event: &str, pointer: &str, value: &Value) -> Vec<&Value> {
        let is_match = |record: &&Value| {
            record["event"] == event && record["inputs"].pointer(pointer) == Some(value)
        };
        self.0.iter().filter(is_match).collect()
    }
}

impl Simulation {
    /// Asserts that the exports verify with the initial and the current public key, and contain
    /// every receipt.
    pub(super) async fn verify_ledger(&self) -> Ledger {
        let environment = &self.fixture.environment;
        let mut records = Vec::<Value>::new();
        for org in [MAIN_AGENT.org, ORG_B_AGENT.org] {
            let mut export = environment.build_cli_command();
            export
                .args(["audit", "export", "--org", org])
                .env("GATEWAY_SECRET", &*self.cluster.secrets.borrow());
            let lines = Process::spawn(&mut export).wait_for_exit().await.expect_success();
            assert_no_secret(&lines);
            environment.write_file("ledger.jsonl", &lines);
            self.verify_file("audit", "ledger.jsonl").await;
            records.extend(lines.lines().map(|line| {
                let mut record: Value = serde_json::from_str(line).unwrap();
                record["hash"] = json!(sha256_hex(line));
                record
            }));
        }
        let hashes: BTreeSet<_> = records.iter().map(|record| record["hash"].as_str()).collect();
        for receipt in &*self.cluster.receipts.borrow() {
            Invariant::RecordedBeforeEffect
                .assert_holds(hashes.contains(&receipt["hash"].as_str()), receipt);
        }
        Ledger(records)
    }

    async fn verify_file(&self, command: &str, file: &str) {
        for key in [&self.cluster.initial_public_key, &self.cluster.fetch_public_key().await] {
            let output = self
                .fixture
                .environment
                .run_cli(&[command, "verify", file, &format!("--public-key={key}")])
                .await;
            Invariant::RecordedBeforeEffect
                .assert_holds(output.success, (command, output.stdout, output.stderr));
        }
    }

    pub(super) async fn check_claims(&self, ledger: &Ledger) {
        for claim in self.fetch_collection("claims").await {
            let was_rejected = self
                .observations
                .borrow()
                .rejected_claim_titles
                .iter()
                .any(|title| claim["title"] == *title);
            Invariant::RecordedBeforeEffect.assert_holds(!was_rejected, &claim);
            let is_locked = claim["lockState"] == "LOCKED";
            let seals = ledger.find("evidence.sealed", "/claim", &claim["id"]);
            Invariant::AtMostOnce
                .assert_holds(seals.len() == usize::from(is_locked), (&claim, &seals));
            if is_locked {
                let pack =
                    self.cluster.get(ADMIN, &format!("/v1/evidence/{}", get_id(&claim))).await;
                Invariant::RecordedBeforeEffect.assert_holds(pack.json["ledgerOk"] == true, &pack);
                self.fixture.environment.write_file("pack.json", pack.text);
                self.verify_file("evidence", "pack.json").await;
            }
        }
    }
}
