//! Test support: gateway processes, an HTTP client and mock servers.

pub(crate) mod browser;
mod client;
mod database;
mod environment;
mod process;
pub(crate) mod provider;
mod proxy;
pub(crate) mod rail;
pub(crate) mod upstream;
mod vercel;

pub(crate) use browser::{Browser, obtain_access_token};
pub(crate) use client::{Client, LEGACY_REVISION, MODERN_REVISION, TestResponse};
pub(crate) use environment::{
    AGENT_KEY, CLI_PATH, GATEWAY_SECRET, HUMAN_KEY, OTHER_AGENT_KEY, TestEnvironment, build_config,
    config_with_upstream,
};
pub(crate) use process::{GatewayProcess, Process, ProcessOutput};
pub(crate) use proxy::TcpProxy;
pub(crate) use upstream::{MockServer, ProtocolMode};
pub(crate) use vercel::Vercel;

use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Prevents a failing test from hanging. A passing test never reaches it.
pub(crate) const TEST_TIMEOUT: Duration = Duration::from_mins(1);

#[track_caller]
pub(crate) fn assert_contains(text: impl std::fmt::Display, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

/// Asserts that `actual` has each field of `expected`, with an equal value.
#[track_caller]
pub(crate) fn assert_fields(actual: &Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "`{key}` of {actual}");
    }
}

/// Polls `probe` until it returns `Some`. Panics after `TEST_TIMEOUT`.
pub(crate) async fn wait_until<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(value) => break value,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, poll)
        .await
        .unwrap_or_else(|_| panic!("the condition was not met within {TEST_TIMEOUT:?}"))
}

/// Generates `count` values from `strategy`, with a fixed seed.
pub(crate) fn generate_samples<T>(strategy: &impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Returns the string at `key` in each element of the array `items`.
pub(crate) fn get_column<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    let items = items.as_array().unwrap_or_else(|| panic!("not an array: {items}"));
    items.iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// Returns the items of every page of `GET /v1/{collection}?{query}`.
pub(crate) async fn fetch_all_pages(client: &Client, collection: &str, query: &str) -> Vec<Value> {
    let mut items = Vec::new();
    let mut cursor_param = String::new();
    loop {
        let path = format!("/v1/{collection}?{query}{cursor_param}");
        let mut page = client.get(&path).await.expect_status(200);
        items.append(page[collection].as_array_mut().unwrap());
        let Some(cursor) = page["nextCursor"].as_str() else { return items };
        cursor_param = format!("&{}", serde_urlencoded::to_string([("cursor", cursor)]).unwrap());
    }
}

pub(crate) fn sha256_hex(text: &str) -> String {
    faster_hex::hex_string(&Sha256::digest(text))
}
