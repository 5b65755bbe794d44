//! Properties that all engines share, and helpers for the tests of each engine.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{Engine, EngineError, lease, revenue, sbc};

fn run_engine(engine: Engine, input: &str) -> Result<String, EngineError> {
    engine.measure_json(input).map(|output| output.get().to_owned())
}

/// Panics if `input` is rejected, so that no property passes vacuously.
#[track_caller]
pub(super) fn measure_input(engine: Engine, input: &Value) -> Value {
    match run_engine(engine, &input.to_string()) {
        Ok(output) => serde_json::from_str(&output).unwrap(),
        Err(error) => panic!("{engine:?} rejected {input}: {error}"),
    }
}

pub(super) fn generate_amount(cents: std::ops::Range<i64>) -> impl Strategy<Value = String> {
    cents.prop_map(|cents| Decimal::new(cents, 2).to_string())
}

#[track_caller]
pub(super) fn parse_decimal(value: &Value) -> Decimal {
    value.as_str().unwrap().parse().unwrap()
}

#[track_caller]
pub(super) fn get_items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

pub(super) fn sum_column(rows: &Value, column: &str) -> Decimal {
    get_items(rows).iter().map(|row| parse_decimal(&row[column])).sum()
}

/// Returns the debits less the credits of `account` over all journal entries.
pub(super) fn sum_account(output: &Value, account: &str) -> Decimal {
    get_items(&output["journalEntries"])
        .iter()
        .flat_map(|entry| get_items(&entry["lines"]))
        .filter(|line| line["account"] == account)
        .map(|line| parse_decimal(&line["debit"]) - parse_decimal(&line["credit"]))
        .sum()
}

fn generate_valid_input() -> impl Strategy<Value = (Engine, Value)> {
    prop_oneof![
        (Just(Engine::Lease), lease::tests::generate_lease()),
        (Just(Engine::Revenue), revenue::tests::generate_contract()),
        (Just(Engine::Sbc), sbc::tests::generate_award()),
    ]
}

fn generate_boundary_value() -> impl Strategy<Value = Value> {
    let values = json!([
        null,
        true,
        0,
        1,
        -1,
        1200,
        u32::MAX,
        1e300,
        "0.000000000000000001",
        "0.01",
        "999999999999999",
        "-999999999999999.99",
        "1900-01-01",
        "9999-12-31",
        "",
        [],
        {},
    ]);
    select(get_items(&values).to_vec())
}

/// Replaces the value at `path`, which is truncated at the first scalar or empty container.
fn replace_value(target: &mut Value, path: &[Index], replacement: Value) {
    let mut children: Vec<_> = match target {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match path.split_first() {
        Some((index, subpath)) if !children.is_empty() => {
            let child_index = index.index(children.len());
            replace_value(children.swap_remove(child_index), subpath, replacement);
        }
        _ => *target = replacement,
    }
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn every_journal_entry_balances((engine, input) in generate_valid_input()) {
        let output = measure_input(engine, &input);
        let entries = get_items(&output["journalEntries"]);
        prop_assert!(!entries.is_empty());
        for entry in entries {
            let debits = sum_column(&entry["lines"], "debit");
            prop_assert!(debits > Decimal::ZERO);
            prop_assert_eq!(debits, sum_column(&entry["lines"], "credit"));
        }
    }

    #[test]
    fn output_is_deterministic_and_ignores_whitespace((engine, input) in generate_valid_input()) {
        let expected = run_engine(engine, &input.to_string()).unwrap();
        prop_assert_eq!(run_engine(engine, &format!("{input:#}")).unwrap(), expected);
    }

    #[test]
    fn boundary_values_never_cause_a_panic(
        (engine, input) in generate_valid_input(),
        mutations in prop::collection::vec((any::<[Index; 3]>(), generate_boundary_value()), 4),
    ) {
        // A mutation is retained only if accepted, so that later ones still reach the arithmetic.
        let mut accepted = input;
        for (path, replacement) in mutations {
            let mut mutated = accepted.clone();
            replace_value(&mut mutated, &path, replacement);
            if run_engine(engine, &mutated.to_string()).is_ok() {
                accepted = mutated;
            }
        }
    }

    #[test]
    fn arbitrary_text_is_rejected(text in any::<String>()) {
        for engine in [Engine::Lease, Engine::Revenue, Engine::Sbc] {
            prop_assert!(run_engine(engine, &text).is_err());
        }
    }

    #[test]
    fn truncated_input_is_malformed((engine, input) in generate_valid_input(), end: Index) {
        let mut text = input.to_string();
        text.truncate(end.index(text.len()));
        prop_assert!(matches!(run_engine(engine, &text), Err(EngineError::Malformed(_))));
    }
}
