//! Replacing the config of a gateway that is serving. In process, since no route does that.

mod fixture;
mod upstream;

use std::alloc::System;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use http::Method;
use serde_json::json;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use self::fixture::{ADMIN_KEY, Fixture, get_granted_tool};
use crate::app::ROUTER;
use crate::runtime::{AuthorizationService, MAX_STATE_AGE, authenticate};

const REPLACEMENT_COUNT: usize = 1_000;
/// By then every buffer and pool has its working size.
const WARM_UP_COUNT: usize = 200;
/// A snapshot takes more than 30 kB, and one that leaked 400 bytes would exceed this.
const MAX_GROWTH_BYTES: usize = 300_000;
const ISOLATED_VARIABLE: &str = "TEST_ISOLATED";

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn replacing_the_snapshot_under_load_fails_no_call_keeps_no_grant_and_leaks_nothing() {
    if rerun_in_subprocess() {
        return;
    }
    let fixture = Arc::new(Fixture::start().await);
    // The first config was read from another directory, which restarts every server.
    fixture.instance.replace_config(fixture.build_config(0)).unwrap();
    let is_stopped = Arc::new(AtomicBool::new(false));
    let load_call_count = Arc::new(AtomicUsize::new(0));
    let load_tasks = fixture.credentials.clone().map(|credential| {
        let fixture = Arc::clone(&fixture);
        let is_stopped = Arc::clone(&is_stopped);
        let call_count = Arc::clone(&load_call_count);
        tokio::spawn(async move {
            while !is_stopped.load(Relaxed) {
                assert_eq!(fixture.call_tool(&credential, "always").await, "ok");
                call_count.fetch_add(1, Relaxed);
            }
        })
    });

    let first_catalog = Arc::downgrade(fixture.instance.create_context().catalog());
    let mut warm_bytes = 0;
    for version in 1..=REPLACEMENT_COUNT {
        fixture.instance.replace_config(fixture.build_config(version)).unwrap();
        // The load has put every credential in the previous snapshot's caches.
        let credential = &fixture.credentials[version / 2 % fixture.credentials.len()];
        assert_eq!(fixture.call_tool(credential, get_granted_tool(version)).await, "ok");
        let revoked_tool = get_granted_tool(version - 1);
        assert_eq!(fixture.call_tool(credential, revoked_tool).await, "unknown_tool");
        if version == WARM_UP_COUNT {
            warm_bytes = get_allocated_bytes();
        }
    }
    is_stopped.store(true, Relaxed);
    for task in load_tasks {
        task.await.unwrap();
    }

    assert!(load_call_count.load(Relaxed) >= REPLACEMENT_COUNT);
    assert_eq!(first_catalog.strong_count(), 0);
    let growth_bytes = get_allocated_bytes().saturating_sub(warm_bytes);
    assert!(growth_bytes < MAX_GROWTH_BYTES, "the heap grew by {growth_bytes} bytes");
    // The server's entry never changed, so each caller still has its first session.
    assert_eq!(fixture.upstream.get_session_count(), fixture.credentials.len());
}

#[tokio::test]
async fn a_request_keeps_its_snapshot_and_an_invalid_config_replaces_nothing() {
    let fixture = Fixture::start().await;
    let in_flight = fixture.instance.create_context();
    let first_digest = *in_flight.catalog().config.get_digest();

    fixture.instance.replace_config(fixture.build_config(1)).unwrap();
    let invalid_rule = json!({ "tools": ["up:always"], "when": "args.(", "mode": "deny" });
    assert!(
        fixture.instance.replace_config(fixture.build_config_with_rule(&invalid_rule)).is_err()
    );

    assert_eq!(*in_flight.catalog().config.get_digest(), first_digest);
    let current = fixture.instance.create_context();
    assert_eq!(current.catalog().config.get_digest(), fixture.build_config(1).get_digest());
    assert_ne!(*current.catalog().config.get_digest(), first_digest);
}

#[tokio::test]
async fn a_call_that_waits_for_approval_does_not_run_under_a_replaced_config() {
    let fixture = Fixture::start().await;
    let replace_rule = |mode: &str| {
        let rule = json!({ "tools": ["up:always"], "mode": mode });
        fixture.instance.replace_config(fixture.build_config_with_rule(&rule)).unwrap();
    };
    replace_rule("required");
    let deny_then_approve = async {
        let lock_id = loop {
            let list = fixture.send_as_admin(Method::GET, "/v1/locks", &json!({})).await;
            if let Some(lock) = list["locks"].as_array().unwrap().first() {
                break lock["lockId"].clone();
            }
        };
        replace_rule("deny");
        let decision = json!({ "lockId": lock_id, "decision": "approve" });
        fixture.send_as_admin(Method::POST, "/v1/locks", &decision).await
    };

    let (status, lock) =
        tokio::join!(fixture.call_tool(&fixture.credentials[0], "always"), deny_then_approve);

    assert_eq!(lock["state"], "LOCKED");
    assert_eq!(status, "unavailable");
    assert_eq!(fixture.upstream.get_session_count(), 0);
}

#[tokio::test]
async fn a_suspension_through_a_replaced_snapshot_reaches_the_current_cache() {
    let fixture = Fixture::start().await;
    let replaced = fixture.instance.create_context();
    let admin = authenticate(&replaced, Some(ADMIN_KEY.as_bytes())).await.unwrap();
    fixture.instance.replace_config(fixture.build_config(1)).unwrap();
    let current = fixture.instance.create_context();
    let service = AuthorizationService::new(&current, "org").unwrap();
    assert!(service.load_state().await.unwrap().suspensions.is_empty());

    let (head, ()) = http::Request::post("/v1/suspensions").body(()).unwrap().into_parts();
    let body = json!({ "principal": "agt_key" }).to_string().into();
    ROUTER.dispatch(replaced, admin, "suspensions", head, body).await.unwrap();

    assert_eq!(service.get_state(MAX_STATE_AGE).await.unwrap().suspensions.len(), 1);
}

/// Other tests allocate too, so a test that measures the heap must be alone in its process. Returns
/// `false` in that process.
fn rerun_in_subprocess() -> bool {
    if std::env::var_os(ISOLATED_VARIABLE).is_some() {
        return false;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .env(ISOLATED_VARIABLE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
    true
}

fn get_allocated_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}
