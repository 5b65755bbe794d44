//! The ledger, its exports, claims and evidence packs.

use serde_json::json;

use super::{Fixture, get_path, read_values};
use crate::support::{TestEnvironment, assert_contains, get_column, sha256_hex};

/// Runs `COMMAND verify` on a golden file, with no config or secret.
async fn verify_file(command: &str, name: &str, key_name: &str) -> String {
    let path = get_path(name);
    let values = read_values("sqlite");
    let key = values[key_name].as_str().unwrap();
    let arguments = [command, "verify", path.to_str().unwrap(), "--public-key", key];
    TestEnvironment::empty().run_cli(&arguments).await.expect_success()
}

#[tokio::test]
async fn exports_and_the_pack_verify_with_the_current_and_the_retired_key() {
    for key_name in ["publicKey", "retiredPublicKey"] {
        assert_contains(
            verify_file("audit", "export.jsonl", key_name).await,
            "76 records on 5 chains",
        );
        assert_contains(
            verify_file("audit", "export.pruned.jsonl", key_name).await,
            "16 earlier records",
        );
        assert_contains(verify_file("evidence", "pack.json", key_name).await, "1 of 1 engine runs");
    }
}

#[tokio::test]
async fn stored_ledger_is_searched_extended_and_verified() {
    let (fixture, gateway) = Fixture::serve().await;
    assert_eq!(gateway.fetch_public_key().await, fixture.get_value("publicKey"));
    assert_eq!(
        get_column(&gateway.fetch_records("event=approval.granted").await, "actor"),
        ["human.one"; 2]
    );
    gateway.human().get("/v1/audit/activity").await.expect_status(200);

    let receipt = gateway.agent().call_tool("echo_ping", json!({})).await.receipt();
    assert_eq!(gateway.human().get("/v1/audit/verify").await.expect_status(200)["ok"], true);
    fixture.environment.assert_ledger_contains(&[fixture.values["receipt"].clone(), receipt]).await;
    let key = fixture.get_value("retiredPublicKey");
    fixture
        .environment
        .run_cli(&["audit", "verify", "ledger.jsonl", "--public-key", key])
        .await
        .expect_success();
}

#[tokio::test]
async fn pruned_seal_and_a_pruned_actor_are_retained() {
    let (fixture, gateway) = Fixture::serve().await;
    let path = format!("/v1/evidence/{}", fixture.get_value("sealedClaim"));
    assert_eq!(sha256_hex(&gateway.human().get(&path).await.text), fixture.get_value("packSha256"));
    gateway.human().post("/v1/identities", json!({ "id": "agt_retired" })).await.expect_status(409);
}

#[tokio::test]
async fn open_claim_is_sealed_with_its_engine_run() {
    let (fixture, gateway) = Fixture::serve().await;
    let claim_id = fixture.get_value("openClaim");
    gateway.human().post(&format!("/v1/claims/{claim_id}/lock"), "").await.expect_status(200);
    let pack = gateway.human().get(&format!("/v1/evidence/{claim_id}")).await;
    fixture.environment.write_file("pack.json", pack.text);
    let report =
        fixture.environment.run_cli(&["evidence", "verify", "pack.json"]).await.expect_success();
    assert_contains(report, "1 of 1 engine runs");
}
