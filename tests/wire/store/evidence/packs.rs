//! Sealing evidence packs, and verifying them with only the public key.

use serde_json::{Value, json};

use super::{attach_document, build_lease_input, create_environment, lock_claim, open_claim};
use crate::support::{
    GATEWAY_SECRET, GatewayProcess, ProcessOutput, TestEnvironment, assert_contains, get_column,
};

const MARKUP: &str = "<script>alert(1)</script>";

/// Creates and locks a claim. Returns the URL path of its evidence pack.
async fn create_sealed_claim(gateway: &GatewayProcess) -> String {
    let agent = gateway.agent();
    let claim = open_claim(&agent, MARKUP).await;
    attach_document(&agent, &claim, "lease.txt", "the lease").await;
    attach_document(&agent, &claim, &format!("../{MARKUP}"), "the annex").await;
    agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(200);
    lock_claim(gateway, &claim).await;
    format!("/v1/evidence/{claim}")
}

/// Runs `evidence verify` in a directory with no config and no secret.
async fn verify_pack(pack: impl AsRef<[u8]>, key: &str) -> ProcessOutput {
    let auditor = TestEnvironment::empty();
    auditor.write_file("pack.json", pack);
    auditor.run_cli(&["evidence", "verify", "pack.json", "--public-key", key]).await
}

#[tokio::test]
async fn pack_is_identical_on_all_instances_and_verifies_after_reencoding() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let other_gateway = environment.serve().await;
    let path = create_sealed_claim(&gateway).await;
    let key = gateway.fetch_public_key().await;
    let pack = gateway.human().get(&path).await;
    assert_eq!(other_gateway.agent().get(&path).await.text, pack.text);
    assert_eq!(pack.json["ledgerOk"], true);
    assert_eq!(pack.json["pack"]["engines"][0]["payload"]["initialLiability"], "22793.90");
    environment.assert_ledger_contains(&[pack.json["receipt"].clone()]).await;
    let records = gateway
        .fetch_records(&format!("claim={}", pack.json["pack"]["claimId"].as_str().unwrap()))
        .await;
    assert_eq!(
        get_column(&records, "event"),
        [
            "evidence.sealed",
            "claim.locked",
            "engine.attached",
            "document.attached",
            "document.attached",
            "claim.opened"
        ]
    );

    assert_contains(
        verify_pack(&pack.text, &key).await.expect_success(),
        "1 of 1 engine runs reproduced",
    );
    let reencoded = format!("\u{feff}{:#}\n", pack.json).replace('\n', "\r\n");
    verify_pack(&reencoded, &key).await.expect_success();
    verify_pack(reencoded.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &key)
        .await
        .expect_success();
    let other_environment = TestEnvironment::with_default_config()
        .with_variable("GATEWAY_SECRET", &GATEWAY_SECRET.repeat(2));
    assert_contains(
        verify_pack(&pack.text, &other_environment.serve().await.fetch_public_key().await)
            .await
            .expect_failure(),
        "not linked to the trusted key",
    );
}

#[tokio::test]
async fn any_changed_byte_fails_verification() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let pack = gateway.human().get(&create_sealed_claim(&gateway).await).await.text;
    let key = gateway.fetch_public_key().await;
    let mut rng = fastrand::Rng::with_seed(8);
    // The schedule is most of the file, so the start and the end are sampled separately.
    for range in [0..1_000, 0..pack.len(), pack.len() - 700..pack.len()] {
        for _ in 0..40 {
            let mut bytes = pack.clone().into_bytes();
            let index = rng.usize(range.clone());
            bytes[index] ^= 1 << rng.u8(..7);
            assert_contains(verify_pack(bytes, &key).await.expect_failure(), "pack.json: ");
        }
    }
    for extra_field in [r#"{"extra":1,"#, r#"{"pack":{},"#] {
        verify_pack(pack.replacen('{', extra_field, 1), &key).await.expect_failure();
    }
}

#[tokio::test]
async fn documents_are_checked_against_their_files() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    environment.write_file(
        "pack.json",
        gateway.human().get(&create_sealed_claim(&gateway).await).await.text,
    );
    std::fs::create_dir_all(environment.get_path("files/deep")).unwrap();
    let verify_documents = async || {
        environment.run_cli(&["evidence", "verify", "pack.json", "--documents", "files"]).await
    };
    environment.write_file("files/lease.txt", "the lease");
    environment.write_file("annex.txt", "the annex");
    assert_contains(verify_documents().await.expect_failure(), "no file in files is ../<script>");
    environment.write_file("files/deep/renamed.txt", "the annex");
    assert_contains(verify_documents().await.expect_success(), "2 documents match their files");
    environment.write_file("files/copy.txt", "the lease");
    environment.write_file("files/lease.txt", "the lease, amended");
    assert_contains(
        verify_documents().await.expect_failure(),
        "lease.txt is not the document that was sealed",
    );
}

#[tokio::test]
async fn either_key_verifies_a_pack_after_a_rotation() {
    let environment = create_environment().await;
    let old_gateway = environment.serve().await;
    let path = create_sealed_claim(&old_gateway).await;
    let old_key = old_gateway.fetch_public_key().await;
    let old_pack = old_gateway.human().get(&path).await;
    let new_secret = "the-next-secret-0123456789abcdef012345";
    let environment =
        environment.with_variable("GATEWAY_SECRET", &format!("{new_secret},{GATEWAY_SECRET}"));
    environment.serve().await.human().get(&path).await.expect_status(200);
    let environment = environment.with_variable("GATEWAY_SECRET", new_secret);
    let new_gateway = environment.serve().await;
    let new_pack = new_gateway.human().get(&path).await;
    let new_key = new_gateway.fetch_public_key().await;

    assert_eq!(new_pack.json["pack"], old_pack.json["pack"]);
    assert_eq!(new_pack.json["sig"], old_pack.json["sig"]);
    for key in [&old_key, &new_key] {
        verify_pack(&new_pack.text, key).await.expect_success();
    }
    assert_contains(
        verify_pack(&old_pack.text, &new_key).await.expect_failure(),
        "fetch the pack again",
    );
}

#[tokio::test]
async fn modified_database_rows_are_not_sealed_and_fail_verification() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let path = create_sealed_claim(&gateway).await;
    let agent = gateway.agent();
    let claim = open_claim(&agent, "Next").await;
    attach_document(&agent, &claim, "a", "one").await;
    agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(200);
    environment.execute_sql("UPDATE gmcp.items SET value = replace(value, '22793.90', '12793.90') WHERE kind IN ('claim.pack', 'claim.run')").await;

    gateway
        .human()
        .post(&format!("/v1/claims/{claim}/lock"), "")
        .await
        .expect_error(409, "claim_corrupt");
    let pack = gateway.human().get(&path).await;
    assert_eq!(pack.json["ledgerOk"], json!(false));
    assert_eq!(pack.json["receipt"], Value::Null);
    assert_contains(
        verify_pack(pack.text, &gateway.fetch_public_key().await).await.expect_failure(),
        "has been changed",
    );
}

#[tokio::test]
async fn html_report_escapes_agent_input() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let report =
        gateway.human().get(&format!("{}?format=html", create_sealed_claim(&gateway).await)).await;
    assert_contains(report.header("content-security-policy").unwrap(), "default-src 'none'");
    assert_contains(&report.text, "<h1>&lt;script&gt;alert(1)&lt;/script&gt;</h1>");
    assert_contains(&report.text, "22793.90");
    assert!(!report.text.contains("<script"));
}

/// A change to an engine's output needs a new engine version, or existing packs fail verification.
#[tokio::test]
async fn pack_of_format_1_still_verifies() {
    let demo_key = "73qTvI2R8OSHHwRRfzuNkvPM1Rir37CVnH0dpsi_XR8";
    assert_contains(
        verify_pack(include_str!("pack.v1.json"), demo_key).await.expect_success(),
        "3 of 3 engine runs",
    );
}
