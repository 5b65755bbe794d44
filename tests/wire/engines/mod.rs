//! The accounting engines, through `POST /v1/engines/…` on a gateway with no store.

mod lease;
mod revenue;
mod sbc;

use std::path::Path;

use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::{Client, GatewayProcess, TestEnvironment, assert_contains};

struct Engine {
    client: Client,
    path: String,
    _gateway_and_environment: (GatewayProcess, TestEnvironment),
}

impl Engine {
    async fn start(name: &str) -> Self {
        let environment = TestEnvironment::with_default_config();
        let gateway = environment.serve().await;
        Self {
            client: gateway.agent(),
            path: format!("/v1/engines/{name}"),
            _gateway_and_environment: (gateway, environment),
        }
    }

    /// Returns the engine's result, and asserts that each journal entry balances.
    async fn measure(&self, input: &Value) -> Value {
        self.try_measure(input).await.unwrap_or_else(|message| panic!("{message}: {input}"))
    }

    /// Like `measure`, but returns the message and schema errors of a 422 response as `Err`.
    async fn try_measure(&self, input: &Value) -> Result<Value, String> {
        let response = self.client.post(&self.path, input).await;
        if response.status == 422 {
            let codes = ["invalid_arguments", "invalid_field", "invalid_engine_input"];
            assert!(codes.iter().any(|&code| response.json["code"] == code), "{}", response.text);
            return Err(format!(
                "{} {}",
                response.json["message"].as_str().unwrap(),
                response.json["errors"]
            ));
        }
        assert_eq!(response.status, 200, "{}: {input}", response.text);
        for entry in response.json["journalEntries"].as_array().unwrap() {
            assert_eq!(
                sum_column(&entry["lines"], "debit"),
                sum_column(&entry["lines"], "credit"),
                "{input}"
            );
        }
        Ok(response.json)
    }

    async fn assert_rejects(&self, input: &Value, expected: &str) {
        let Err(message) = self.try_measure(input).await else {
            panic!("expected the error {expected:?} for {input}")
        };
        assert_contains(message, expected);
    }

    async fn fetch_csv(&self, input: &Value) -> String {
        let response = self.client.post(&format!("{}?format=csv", self.path), input).await;
        assert_eq!(response.status, 200, "{}", response.text);
        response.text
    }
}

/// Returns `base` merged with `changes`. A null value removes the field.
fn merge_changes(base: &Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { panic!("`changes` is not a JSON object") };
    let mut fields = base.as_object().unwrap().clone();
    fields.extend(changes);
    fields.retain(|_, value| !value.is_null());
    fields.into()
}

#[track_caller]
fn parse_decimal(value: &Value) -> Decimal {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).parse().unwrap()
}

/// Sums the field `key` over the array `rows`.
fn sum_column(rows: &Value, key: &str) -> Decimal {
    rows.as_array().unwrap().iter().map(|row| parse_decimal(&row[key])).sum()
}

/// Loads the published cases of `standard`, such as `asc842`.
fn load_published_cases(standard: &str) -> Vec<Value> {
    let directory = std::env::var_os("TEST_DATA").expect("TEST_DATA is not set");
    let text =
        std::fs::read_to_string(Path::new(&directory).join("accounting-cases.json")).unwrap();
    let file: Value = serde_json::from_str(&text).unwrap();
    let cases = file["cases"].as_array().unwrap();
    cases.iter().filter(|case| case["engine"] == standard).cloned().collect()
}

/// Asserts that `actual` is within `tolerance` of `expected`. Arrays are compared by element,
/// skipping those that are null or missing in `expected`.
#[track_caller]
fn assert_near(actual: &Value, expected: &Value, tolerance: &Value, description: &str) {
    match expected {
        Value::Null => {}
        Value::Array(figures) => {
            for (index, figure) in figures.iter().enumerate() {
                assert_near(&actual[index], figure, tolerance, description);
            }
        }
        _ => assert!(
            (parse_decimal(actual) - parse_decimal(expected)).abs() <= parse_decimal(tolerance),
            "{description}: expected {expected}, got {actual}"
        ),
    }
}
