//! Changes to an export or to the database are detected with only the public key.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use crate::support::{
    GATEWAY_SECRET, ProcessOutput, TestEnvironment, assert_contains, generate_samples, sha256_hex,
};

/// Creates two chains, each with three calls and a checkpoint. Also returns the public key.
async fn create_ledger() -> (TestEnvironment, String) {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let mut key = String::new();
    for _ in 0..2 {
        let gateway = environment.serve().await;
        for _ in 0..3 {
            gateway.agent().call_tool("echo_ping", json!({})).await.output();
        }
        key = gateway.fetch_public_key().await;
        environment.export_ledger().await;
    }
    (environment, key)
}

async fn verify_export(text: &str, key: &str) -> ProcessOutput {
    let auditor = TestEnvironment::empty();
    auditor.write_file("gateway.json", "not even read");
    auditor.write_file("file", text);
    auditor.run_cli(&["audit", "verify", "file", "--public-key", key]).await
}

#[tokio::test]
async fn edits_gaps_reordering_truncation_and_missing_chains_are_detected() {
    let (environment, key) = create_ledger().await;
    let export = environment.read_file("ledger.jsonl");
    verify_export(&format!("\u{feff}{}\r\n\r\n", export.replace('\n', "\r\n")), &key)
        .await
        .expect_success();

    for (mutation, line_sample, offset_sample) in
        generate_samples(&(0..6, any::<Index>(), any::<Index>()), 150)
    {
        let mut lines: Vec<_> = export.lines().map(str::to_owned).collect();
        let line_index = line_sample.index(lines.len());
        let line_count = lines.len();
        match mutation {
            0 => {
                let mut bytes = lines[line_index].clone().into_bytes();
                *offset_sample.get_mut(&mut bytes) ^= 1;
                lines[line_index] = String::from_utf8(bytes).unwrap();
            }
            1 => _ = lines.remove(line_index),
            2 => lines.swap(
                line_index,
                (line_index + 1 + offset_sample.index(line_count - 1)) % line_count,
            ),
            3 => lines.truncate(line_index),
            4 => lines.insert(offset_sample.index(line_count + 1), lines[line_index].clone()),
            _ => {
                let chain_prefix = lines[3 + line_sample.index(line_count - 4)]
                    .split("seq")
                    .next()
                    .unwrap()
                    .to_owned();
                lines.retain(|line| !line.starts_with(&chain_prefix));
            }
        }
        assert!(
            !verify_export(&lines.join("\n"), &key).await.success,
            "change {mutation} at line {line_index} passed"
        );
    }
}

#[tokio::test]
async fn error_names_the_first_invalid_record_and_another_key_is_rejected() {
    let (environment, key) = create_ledger().await;
    let export = environment.read_file("ledger.jsonl");
    let second_record = export.lines().find(|line| line.contains(r#""seq":2,"ts""#)).unwrap();
    assert_contains(
        verify_export(
            &export.replace(second_record, &second_record.replace("agt_main", "agt_else")),
            &key,
        )
        .await
        .expect_failure(),
        "record 2 of chain",
    );

    let other_key = TestEnvironment::with_default_config()
        .with_variable("GATEWAY_SECRET", &format!("{GATEWAY_SECRET}x"))
        .serve()
        .await
        .fetch_public_key()
        .await;
    assert_contains(verify_export(&export, &other_key).await.expect_failure(), "not the given key");

    let records: Vec<_> = export.lines().filter(|line| !line.contains(r#""signer""#)).collect();
    environment.write_file("bare", records.join("\n"));
    environment.run_cli(&["audit", "verify", "bare"]).await.expect_failure();
}

#[tokio::test]
async fn export_of_a_modified_database_fails_verification() {
    let changes = [
        "UPDATE gmcp.segments SET lines = replace(lines, 'agt_main', 'agt_else') WHERE seq = 2",
        "DELETE FROM gmcp.segments WHERE seq = 4",
        "DELETE FROM gmcp.segments WHERE chain = (SELECT max(chain) FROM gmcp.segments)",
        "DELETE FROM gmcp.segments WHERE chain = '#checkpoints' AND seq = 1",
    ];
    for change in changes {
        let (environment, key) = create_ledger().await;
        environment.execute_sql(change).await;
        assert!(!verify_export(&environment.export_ledger().await, &key).await.success, "{change}");
    }
}

#[tokio::test]
async fn gateway_does_not_sign_a_record_forged_before_the_first_checkpoint() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    gateway.agent().call_tool("echo_ping", json!({})).await.output();
    environment.execute_sql("DELETE FROM gmcp.items WHERE kind = 'head'").await;
    environment
        .execute_sql(
            "UPDATE gmcp.segments SET lines = replace(lines, 'tool.called', 'tool.denied')",
        )
        .await;

    assert_contains(
        verify_export(&environment.export_ledger().await, &gateway.fetch_public_key().await)
            .await
            .expect_failure(),
        "HMAC is invalid",
    );
    let extract = gateway.agent().call_tool("evidence_export", json!({})).await;
    assert_eq!(extract.output()["records"], json!([]));
    assert_eq!(extract.output()["unconfirmed"], json!(1));
}

#[tokio::test]
async fn consistent_deletion_is_detected_against_an_earlier_export() {
    let (environment, _) = create_ledger().await;
    environment.write_file("earlier", environment.read_file("ledger.jsonl"));
    environment
        .run_cli(&["audit", "verify", "ledger.jsonl", "--against", "earlier"])
        .await
        .expect_success();
    environment
        .execute_sql("DELETE FROM gmcp.segments WHERE chain = '#checkpoints' OR seq = 4")
        .await;
    environment.export_ledger().await;

    environment.run_cli(&["audit", "verify", "ledger.jsonl"]).await.expect_success();
    assert_contains(
        environment
            .run_cli(&["audit", "verify", "ledger.jsonl", "--against", "earlier"])
            .await
            .expect_failure(),
        "record 4 of chain",
    );
}

#[tokio::test]
async fn conflicting_reference_evidence_fails_verification() {
    let (environment, _) = create_ledger().await;
    let receipt =
        environment.serve().await.agent().call_tool("echo_ping", json!({})).await.receipt();
    let export_before_restore = environment.export_ledger().await;
    environment
        .execute_sql("DELETE FROM gmcp.segments WHERE chain = '#checkpoints' AND seq = 3")
        .await;
    let mut export_after_restore = String::new();
    for _ in 0..2 {
        environment.serve().await.agent().call_tool("echo_ping", json!({})).await.output();
        export_after_restore = environment.export_ledger().await;
    }
    let mut forged_receipt = receipt.clone();
    forged_receipt["hash"] = json!(sha256_hex("another"));
    for (reference, expected_message) in [
        (format!("{forged_receipt}\n{receipt}"), "differs"),
        (export_before_restore + &export_after_restore, "checkpoint 3"),
    ] {
        environment.write_file("kept", reference);
        let verified =
            environment.run_cli(&["audit", "verify", "ledger.jsonl", "--against", "kept"]).await;
        assert_contains(verified.expect_failure(), expected_message);
    }
}

async fn insert_segment(environment: &TestEnvironment, chain: &str, seq: usize, line: &str) {
    let bytes = line.len() + 1;
    environment.execute_sql(&format!("INSERT INTO gmcp.segments (org, chain, seq, ts, size, lines) VALUES ('org_a', '{chain}', {seq}, 0, {bytes}, '{line}\n')")).await;
}

#[tokio::test]
async fn online_check_reports_a_forgery_in_a_ledger_over_its_size_limit() {
    let (environment, _) = create_ledger().await;
    let export = environment.read_file("ledger.jsonl");
    let valid_record = export.lines().find(|line| line.contains("tool.called")).unwrap();
    let key = serde_json::from_str::<serde_json::Value>(valid_record).unwrap()["key"].take();
    let chain = "0".repeat(16);
    let mac = "0".repeat(64);
    let padding = "x".repeat(2 << 20);
    let mut prev = mac.clone();
    for seq in 1..=9 {
        let line = format!(
            r#"{{"v":1,"chain":"{chain}","seq":{seq},"ts":"","org":"org_a","event":"e","actor":"a","inputs":"{padding}","prev":"{prev}","key":{key},"mac":"{mac}"}}"#
        );
        insert_segment(&environment, &chain, seq, &line).await;
        prev = sha256_hex(&line);
    }
    let verified =
        environment.serve().await.human().get("/v1/audit/verify").await.expect_status(200);
    assert_contains(&verified["flaw"], "HMAC is invalid");
}

async fn insert_empty_checkpoints(
    environment: &TestEnvironment,
    checkpoint_count: usize,
    bytes: usize,
) {
    environment.execute_sql(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {checkpoint_count})
        INSERT INTO gmcp.segments SELECT 'org_a', '#checkpoints', 2 + i, 0, {bytes}, '' FROM n"
    ))
    .await;
}

#[tokio::test]
async fn online_check_continues_past_a_record_with_an_unknown_key() {
    let (environment, _) = create_ledger().await;
    insert_empty_checkpoints(&environment, 10_000, 0).await;
    let export = environment.read_file("ledger.jsonl");
    let valid_record = export.lines().find(|line| line.contains("tool.called")).unwrap();
    let key_length = serde_json::from_str::<serde_json::Value>(valid_record).unwrap()["key"]
        .as_str()
        .unwrap()
        .len();
    let chain = "0".repeat(16);
    let key = "0".repeat(key_length);
    let mac = "0".repeat(64);
    let line = format!(
        r#"{{"v":1,"chain":"{chain}","seq":1,"ts":"","org":"org_a","event":"e","actor":"a","inputs":"","prev":"{mac}","key":"{key}","mac":"{mac}"}}"#
    );
    insert_segment(&environment, &chain, 1, &line).await;

    let result = environment.serve().await.human().get("/v1/audit/verify").await.expect_status(200);
    assert_eq!(result["ok"], false);
    assert_eq!(result["unconfirmed"], 1, "{result}");
    assert_eq!(result["records"], 8);
}

#[tokio::test]
async fn online_check_reads_records_despite_excess_checkpoints_and_reports_incomplete() {
    // Test many checkpoints, and one large checkpoint such as many chains produce.
    for (checkpoint_count, size) in [(10_000, 0), (1, 20 << 20)] {
        let (environment, _) = create_ledger().await;
        insert_empty_checkpoints(&environment, checkpoint_count, size).await;
        let gateway = environment.serve().await;
        gateway.agent().call_tool("echo_ping", json!({})).await.output();

        let from_route = gateway.human().get("/v1/audit/verify").await.expect_status(200);
        assert_eq!(from_route["records"], 8, "{from_route}");
        let from_tool = gateway.agent().call_tool("audit_verify", json!({})).await.output().clone();
        for result in [from_route, from_tool] {
            assert_eq!(result["ok"], false, "{result}");
            assert_eq!(result["complete"], false);
            assert_eq!(result.get("flaw"), None);
            assert_contains(&result["message"], "audit verify");
        }
    }
}

#[tokio::test]
async fn online_check_reports_a_deleted_first_checkpoint() {
    let (environment, _) = create_ledger().await;
    environment
        .execute_sql("DELETE FROM gmcp.segments WHERE chain = '#checkpoints' AND seq = 1")
        .await;
    let result = environment.serve().await.human().get("/v1/audit/verify").await.expect_status(200);
    assert_eq!(result["ok"], false);
    assert_contains(&result["flaw"], "checkpoint 1 is missing");
}
