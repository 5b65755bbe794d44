//! Pruning archived records from the ledger.

use serde_json::{Value, json};

use crate::support::{GatewayProcess, ProcessOutput, TestEnvironment, assert_contains, get_column};

async fn ping(gateway: &GatewayProcess) -> Value {
    gateway.agent().call_tool("echo_ping", json!({})).await.receipt()
}

/// Returns a timestamp later than every existing record and earlier than every future one.
async fn get_cutoff_time() -> String {
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let now = format!("{:.3}", jiff::Timestamp::now());
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    now
}

async fn prune(environment: &TestEnvironment, archive: &str, cutoff: &str) -> ProcessOutput {
    environment.write_file("archive.jsonl", archive);
    environment.run_cli(&["audit", "prune", "archive.jsonl", "--before", cutoff]).await
}

async fn verify_against(
    environment: &TestEnvironment,
    file: &str,
    receipt: &Value,
) -> ProcessOutput {
    environment.write_file("file.jsonl", file);
    environment.write_file("kept.json", receipt.to_string());
    environment.run_cli(&["audit", "verify", "file.jsonl", "--against", "kept.json"]).await
}

#[tokio::test]
async fn remaining_and_archived_records_both_verify() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let idle_gateway = environment.serve().await;
    let old_receipt = ping(&gateway).await;
    ping(&gateway).await;
    ping(&idle_gateway).await;
    let cutoff = get_cutoff_time().await;
    let recent_receipt = ping(&gateway).await;
    let archive = environment.export_ledger().await;
    // This record is not in the archive, so it is not pruned with any cutoff.
    let unarchived_receipt = ping(&gateway).await;

    assert_contains(
        prune(&environment, &archive, &cutoff).await.expect_success(),
        "pruned 2 chains",
    );
    assert_contains(
        prune(&environment, &archive, &cutoff).await.expect_success(),
        "pruned 0 chains",
    );
    let remaining = environment.export_ledger().await;
    assert_contains(
        verify_against(&environment, &remaining, &recent_receipt).await.expect_success(),
        "4 earlier records were pruned",
    );
    assert_contains(
        verify_against(&environment, &remaining, &old_receipt).await.expect_failure(),
        "check it against the archive",
    );
    verify_against(&environment, &archive, &old_receipt).await.expect_success();

    prune(&environment, &archive, &get_cutoff_time().await).await.expect_success();
    environment
        .assert_ledger_contains(&[
            unarchived_receipt,
            ping(&gateway).await,
            ping(&idle_gateway).await,
        ])
        .await;
    assert_eq!(get_column(&gateway.fetch_records("event=tool.called").await, "event").len(), 3);
    assert_eq!(
        get_column(&gateway.fetch_records("event=ledger.pruned").await, "actor"),
        ["operator"; 3]
    );
}

#[tokio::test]
async fn pruning_requires_a_complete_export_and_a_forged_archive_marker_fails() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let first_receipt = ping(&gateway).await;
    let archive = environment.export_ledger().await;
    let cutoff = get_cutoff_time().await;
    let truncated = archive.trim_end().rsplit_once('\n').unwrap().0;
    assert_contains(
        prune(&environment, truncated, &cutoff).await.expect_failure(),
        "without its trailer",
    );
    prune(&environment, &archive.replace("echo_ping", "echo_pong"), &cutoff).await.expect_failure();
    environment.assert_ledger_contains(std::slice::from_ref(&first_receipt)).await;

    prune(&environment, &archive, &cutoff).await.expect_success();
    let last_receipt = ping(&gateway).await;
    environment.execute_sql(r#"UPDATE gmcp.segments SET lines = replace(lines, '"seq":2,"hash"', '"seq":3,"hash"') WHERE lines LIKE '%"archived"%'"#).await;
    assert_contains(
        verify_against(&environment, &environment.export_ledger().await, &last_receipt)
            .await
            .expect_failure(),
        "archive marker",
    );
}

#[tokio::test]
async fn pack_is_unchanged_after_its_seal_record_is_pruned() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let claim = gateway
        .agent()
        .post("/v1/claims", json!({ "title": "Kept" }))
        .await
        .expect_status(200)["id"]
        .take();
    let claim = claim.as_str().unwrap();
    gateway
        .agent()
        .post(&format!("/v1/claims/{claim}/documents"), json!({ "content": "terms" }))
        .await
        .expect_status(200);
    gateway.human().post(&format!("/v1/claims/{claim}/lock"), "").await.expect_status(200);
    let pack = gateway.human().get(&format!("/v1/evidence/{claim}")).await.text;

    prune(&environment, &environment.export_ledger().await, &get_cutoff_time().await)
        .await
        .expect_success();
    assert_eq!(gateway.fetch_records(&format!("claim={claim}")).await, json!([]));
    assert_eq!(gateway.human().get(&format!("/v1/evidence/{claim}")).await.text, pack);
}

#[tokio::test]
async fn pruned_actor_id_stays_reserved_and_agents_cannot_read_operator_records() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    ping(&environment.serve().await).await;
    let cutoff = get_cutoff_time().await;
    prune(&environment, &environment.export_ledger().await, &cutoff).await.expect_success();
    environment.write_file(
        "gateway.json",
        environment.read_file("gateway.json").replace("agt_main", "operator"),
    );

    let gateway = environment.serve().await;
    gateway.human().post("/v1/identities", json!({ "id": "agt_main" })).await.expect_status(409);
    gateway.agent().get("/v1/audit").await.expect_status(403);
}

#[tokio::test]
async fn pruning_in_batches_removes_exactly_the_old_rows() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    for _ in 0..7 {
        ping(&gateway).await;
    }
    let cutoff = get_cutoff_time().await;
    let retained = ping(&gateway).await;
    let archive = environment.export_ledger().await;
    // A batch is bounded by segment bytes and by tag rows. Half of the tags belong to a pruned
    // segment.
    environment.execute_sql("UPDATE gmcp.segments SET size = 1000000").await;
    environment.execute_sql(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO gmcp.tags SELECT 'org_a', i % 20 - 10, i, '{}', CASE i / 20 % 2 WHEN 0 THEN 2 ELSE {} END, 0 FROM n",
        retained["chain"].as_str().unwrap(),
        retained["seq"],
    ))
    .await;

    prune(&environment, &archive, &cutoff).await.expect_success();
    let old_segments = environment.execute_sql(
        "SELECT count(*) FROM gmcp.segments WHERE chain <> '#checkpoints' AND seq BETWEEN 2 AND 7",
    );
    assert_eq!(old_segments.await, ["0"]);
    assert_eq!(
        environment.execute_sql("SELECT count(*) FROM gmcp.tags WHERE seq = 2").await,
        ["0"]
    );
    assert_eq!(
        environment.execute_sql("SELECT count(*) FROM gmcp.tags WHERE ts <= 5000").await,
        ["2500"]
    );
    environment.assert_ledger_contains(&[retained]).await;
}
