//! The ledger on SQLite, with a fixed clock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::verify::{TrustAnchor, VerificationBaseline, Verifier};
use super::*;
use crate::crypto::Keyring;
use crate::store::Store;
use crate::time::Clock;

const CLOCK: Clock = Clock(|| Timestamp::constant(1_000_000_000, 0));

/// Records three calls of `read` and one denial of `write`.
async fn create_ledger(directory: &TempDir) -> &'static TenantLedger {
    let store = Box::leak(Box::new(Store::new_sqlite(directory.path().join("test.db"), CLOCK)));
    let keyring =
        Box::leak(Box::new(Keyring::parse(&"0123456789abcdef".repeat(4).into()).unwrap()));
    let ledger =
        Box::leak(Box::new(TenantLedger::new(store.get_tenant("org"), keyring, "watched", CLOCK)));
    let build_entry =
        |event, tool| LedgerEntry::new(event, &json!({ "tool": tool })).with_tool(tool);
    let entries = (0..3).map(|_| build_entry(Event::TOOL_CALLED, "read")).collect();
    let transactions = [
        Transaction { entries, writes: Vec::new() },
        build_entry(Event::TOOL_DENIED, "write").into(),
    ];
    for transaction in transactions {
        ledger.commit(&Actor::new_gateway(), transaction).await.unwrap();
    }
    ledger
}

#[tokio::test]
async fn a_cursor_resumes_inside_a_segment() {
    let directory = TempDir::new().unwrap();
    let ledger = create_ledger(&directory).await;
    let get_sequence_numbers = |page: &RecordPage| -> Vec<i64> {
        page.records.iter().map(|line| record::Record::parse(line.get()).unwrap().seq).collect()
    };
    let filter =
        RecordFilter { tool: Some("read".to_owned()), limit: Some(2), ..RecordFilter::default() };

    let first_page = ledger.find_records(&filter).await.unwrap();
    assert_eq!(get_sequence_numbers(&first_page), [3, 2]);
    let last_page = ledger
        .find_records(&RecordFilter { cursor: first_page.next_cursor, ..filter })
        .await
        .unwrap();
    assert_eq!(get_sequence_numbers(&last_page), [1]);
    assert_eq!(last_page.next_cursor, None);
}

#[tokio::test]
async fn activity_is_counted_in_the_hour_of_the_injected_clock() {
    let directory = TempDir::new().unwrap();
    let ledger = create_ledger(&directory).await;
    let hour = json!({ "start": "2001-09-09T01:00:00.000Z", "calls": 3, "refusals": 1 });

    // The second count starts from the stored rollup.
    for _ in 0..2 {
        let activity = count_activity(ledger).await.unwrap();
        assert_eq!(json!(activity), json!({ "hours": [hour], "complete": true }));
    }
}

#[tokio::test]
async fn a_pruned_ledger_still_verifies() {
    let directory = TempDir::new().unwrap();
    let ledger = create_ledger(&directory).await;
    let export = Exporter::new(ledger).export_page(None).await.unwrap();
    let mut verifier =
        Verifier::new(TrustAnchor::Secret(ledger.keyring), VerificationBaseline::default());
    let mut archive = Archive::new(CLOCK.now().saturating_add(Duration::from_secs(1)));
    for line in export.lines.lines() {
        verifier.verify_line(line).unwrap();
        archive.add_line(line);
    }
    assert_eq!(verifier.finish().unwrap().records, 4);

    assert_eq!(prune_archived(ledger, archive, &Actor::new_operator()).await.unwrap(), 1);

    let report: Value = json!(verify_partial(ledger).await.unwrap());
    let expected = json!({
        "ok": true, "complete": true, "records": 1, "archived": 4, "chains": 1, "checkpoints": 2,
    });
    assert_eq!(report, expected);
    assert!(ledger.has_actor("gateway").await.unwrap());
}
