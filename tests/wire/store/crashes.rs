//! An acknowledged record survives instance crashes and store failures.

use std::cell::RefCell;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::create_store_environment;
use crate::support::{
    Client, MockServer, TestEnvironment, assert_contains, config_with_upstream, wait_until,
};

/// Calls tools on eight connections until the gateway exits or `should_stop` returns true. Appends
/// to `receipts`.
pub(super) async fn generate_load(
    client: &Client,
    receipts: &RefCell<Vec<Value>>,
    should_stop: impl Fn() -> bool,
) {
    let call_repeatedly = async |tool| {
        while !should_stop() {
            let Some(response) = client.try_call_tool(tool, json!({})).await else { return };
            match response.governed_meta().get("receipt") {
                Some(receipt) => receipts.borrow_mut().push(receipt.clone()),
                None => _ = response.expect_refusal("unavailable"),
            }
        }
    };
    join_all(["up__write", "up__echo"].repeat(4).into_iter().map(call_repeatedly)).await;
}

/// Asserts that the ledger contains `receipts`, and a `tool.started` record for each `write` call
/// that `mock` received.
pub(super) async fn assert_no_record_lost(
    environment: &TestEnvironment,
    mock: &MockServer,
    receipts: &[Value],
) {
    environment.assert_ledger_contains(receipts).await;
    let write_count = mock.calls().iter().filter(|call| call.params()["name"] == "write").count();
    assert!(environment.read_file("ledger.jsonl").matches("tool.started").count() >= write_count);
}

#[tokio::test]
async fn kill_9_under_load_loses_no_receipt() {
    let (mock, environment) = create_store_environment().await;
    let kill_count = std::env::var("TEST_KILLS").map_or(10, |count| count.parse().unwrap());
    let receipts = RefCell::default();
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..kill_count {
        let gateway = environment.serve().await;
        let agent = gateway.agent();
        let kill_threshold = mock.call_count() + rng.usize(..40);
        let kill_task = async {
            wait_until(async || (mock.call_count() >= kill_threshold).then_some(())).await;
            gateway.stop().await
        };
        tokio::join!(generate_load(&agent, &receipts, || false), kill_task);
    }
    assert_no_record_lost(&environment, &mock, &receipts.take()).await;
}

#[tokio::test]
async fn store_failure_blocks_writes_and_withholds_results_until_recovery() {
    let (mock, environment) = create_store_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let first_receipt = agent.call_tool("up__write", json!({})).await.receipt();

    environment.execute_sql("ALTER TABLE gmcp.tags RENAME TO away").await;
    assert_eq!(
        agent
            .call_tool("up__write", json!({}))
            .await
            .expect_refusal("unavailable")
            .get("mayHaveRun"),
        None
    );
    assert_eq!(mock.calls().len(), 1);
    let withheld = agent.call_tool("up__echo", json!({ "message": "the result" })).await;
    assert_eq!(withheld.expect_refusal("unavailable")["mayHaveRun"], true);
    assert!(!withheld.text.contains("the result"));

    environment.execute_sql("ALTER TABLE gmcp.away RENAME TO tags").await;
    environment
        .assert_ledger_contains(&[
            first_receipt,
            agent.call_tool("up__write", json!({})).await.receipt(),
        ])
        .await;
}

#[tokio::test]
async fn unreachable_store_blocks_calls_but_not_lists_and_does_not_leak_the_password() {
    let (mock, _) = create_store_environment().await;
    let closed_address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("postgres://user:private@{closed_address}/db?supa=base-pooler.x");
    let environment = TestEnvironment::new(&config_with_upstream(&mock))
        .with_lockfile()
        .await
        .without_variable("GATEWAY_STORE")
        .with_variable("DATABASE_URL", &url);
    let gateway = environment.serve_function().await;

    let response = gateway.agent().call_tool("up__write", json!({})).await;
    assert_contains(
        response.expect_refusal_code("unavailable", "store_unavailable"),
        "DATABASE_URL",
    );
    assert!(!response.text.contains("private") && mock.calls().is_empty());
    gateway
        .agent()
        .with_revision(crate::support::LEGACY_REVISION)
        .list_tools(json!({}))
        .await
        .result();
}

#[tokio::test]
#[ignore = "needs TEST_SMALL_DISK, a directory on a file system of a few megabytes"]
async fn full_disk_returns_a_clear_error_and_recovers() {
    let (_mock, environment) = create_store_environment().await;
    let disk = std::env::var("TEST_SMALL_DISK").unwrap();
    let environment = environment.with_variable("GATEWAY_DATA_DIR", &format!("{disk}/data"));
    let gateway = environment.serve().await;
    let mut receipts = vec![gateway.agent().call_tool("up__write", json!({})).await.receipt()];

    std::fs::write(format!("{disk}/filler"), vec![0; 64 << 20]).unwrap_err();
    let refusal =
        gateway.agent().call_tool("up__write", json!({})).await.expect_refusal("unavailable");
    // The code depends on whether the refusal's own record still fits on the disk.
    assert!(refusal["code"] == "store_full", "{refusal}");
    assert_contains(refusal, "disk is full");
    std::fs::remove_file(format!("{disk}/filler")).unwrap();
    receipts.push(gateway.agent().call_tool("up__write", json!({})).await.receipt());
    environment.assert_ledger_contains(&receipts).await;
}
