//! Properties of conditions, over more inputs than a test through HTTP can send.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use super::error::EvaluationError;
use super::{Activation, EvaluationInput, Expression};
use crate::auth::Caller;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::time::Clock;

const CONFIG: &str = r#"{
    "mcpServers": {"billing": {"url": "https://billing.example/mcp"}},
    "principals": [{"id": "agent", "kind": "agent", "orgId": "org", "allow": ["billing:*"]}]
}"#;
/// Every form of equality test, with `LITERAL` as a placeholder.
const EQUALITY_TESTS: [&str; 8] = [
    "args.x == LITERAL",
    "LITERAL == args['x']",
    "args.x != LITERAL",
    "!(args.x == LITERAL)",
    "args.x in [LITERAL]",
    "!(args.x in [LITERAL])",
    "[0, args.x] == [1, LITERAL]",
    "{'key': args.x} != {'key': LITERAL}",
];

static CALLER: LazyLock<Caller> = LazyLock::new(|| {
    let pin = json!({"name": "refund", "readOnly": false, "bytes": 1, "sha256": "0".repeat(64)});
    let lockfile = format!(
        r#"{{"version": 1, "servers": {{"billing": {{"tools": [{pin}]}}}}, "definitions": {{}}}}"#
    );
    let config = Config::from_json(CONFIG, &lockfile).unwrap();
    let catalog = Arc::new(Catalog::new(Arc::new(config), &[]).unwrap());
    Caller::new(&catalog, catalog.config.settings.find_principal("agent").unwrap())
});

thread_local! {
    /// The time that the injected `Clock` returns.
    static NOW: Cell<Timestamp> = const { Cell::new(Timestamp::UNIX_EPOCH) };
}

fn with_activation<T>(arguments: &str, evaluate: impl FnOnce(&mut Activation<'_>) -> T) -> T {
    evaluate(&mut Activation::new(EvaluationInput {
        caller: &CALLER,
        tool: CALLER.access.catalog.find_tool("billing:refund").unwrap(),
        arguments: serde_json::from_str(arguments).unwrap(),
        clock: Clock(|| NOW.get()),
    }))
}

fn evaluate_bool(source: &str, arguments: &str) -> Result<bool, EvaluationError> {
    let expression = Expression::parse(source).unwrap();
    with_activation(arguments, |activation| expression.evaluate_bool(activation))
}

fn evaluate_cents(source: &str, arguments: &str) -> Result<i64, EvaluationError> {
    let expression = Expression::parse(source).unwrap();
    Ok(with_activation(arguments, |activation| expression.evaluate_cents(activation))?.get())
}

/// Asserts that each operator agrees with `Ord`. The JSON text of `literal` must be valid CEL.
fn assert_comparisons<T: Ord + serde::Serialize>(argument: &T, literal: &T) {
    let ordering = argument.cmp(literal);
    let arguments = json!({"x": argument}).to_string();
    let literal = json!(literal);
    for (source, expected) in [
        (format!("args.x == {literal}"), ordering.is_eq()),
        (format!("args.x != {literal}"), ordering.is_ne()),
        (format!("args.x < {literal}"), ordering.is_lt()),
        (format!("args.x <= {literal}"), ordering.is_le()),
        (format!("args.x > {literal}"), ordering.is_gt()),
        (format!("args.x >= {literal}"), ordering.is_ge()),
        (format!("args.x in [{literal}]"), ordering.is_eq()),
    ] {
        assert_eq!(evaluate_bool(&source, &arguments).unwrap(), expected, "{source} {arguments}");
    }
}

fn generate_scalar() -> impl Strategy<Value = Json> {
    prop_oneof![
        any::<i32>().prop_map(Json::from),
        any::<bool>().prop_map(Json::from),
        "[0-9]{1,3}|true|false|[a-z]{0,4}".prop_map(Json::from),
    ]
}

/// Generates JSON text, including numbers and escapes that `serde_json::Value` cannot hold.
fn generate_json() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        r"null|true|false|-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?",
        r#""([a-z]|\\ud800|\\udc00|\\u0000){0,3}""#,
        any::<String>().prop_map(|text| Json::from(text).to_string()),
    ];
    leaf.prop_recursive(3, 12, 3, |value| {
        let member = (select(&["x", "X", "y", "", r"\ud800"][..]), value.clone())
            .prop_map(|(key, value)| format!(r#""{key}": {value}"#));
        prop_oneof![
            prop::collection::vec(value, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            prop::collection::vec(member, 0..3)
                .prop_map(|items| format!("{{{}}}", items.join(","))),
        ]
    })
}

/// Generates syntactically valid expressions, because random text rarely reaches the evaluator.
fn generate_expression() -> impl Strategy<Value = String> {
    const OPERANDS: &str = "args args.x args['y'] principal tool tool.name now null true 0 -1 1u 1.5 \
        9223372036854775807 -9223372036854775808 'é' '' b'a' [] {} duration('1h')";
    const TEMPLATES: &str = "(A==B) (A!=B) (A<B) (A+B) (A-B) (A*B) (A/B) (A%B) (A&&B) (A||B) !(A) \
        -(A) (A)[B] (A).x has((A).x) [A,B] {A:B} (A?B:A) cents(A) size(A) int(A) uint(A) string(A) \
        type(A) timestamp(A) duration(A) (A).getHours(B) (A).matches(B) (A).all(item,item==B) \
        (A).map(item,B)";
    let mut templates: Vec<_> = TEMPLATES.split(' ').collect();
    templates.push("(A in B)");
    let operand = select(OPERANDS.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned);
    operand.prop_recursive(3, 8, 2, move |inner| {
        (select(templates.clone()), inner.clone(), inner)
            .prop_map(|(template, left, right)| template.replace('A', &left).replace('B', &right))
    })
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    /// Adjacent large integers are equal as doubles, so this detects rounding.
    #[test]
    fn integer_comparisons_agree_with_rust(
        argument: i64,
        offset in prop_oneof![-1..=1_i64, any::<i64>()],
    ) {
        assert_comparisons(&argument, &argument.saturating_add(offset));
    }

    #[test]
    fn string_comparisons_agree_with_rust(
        prefix in r"[ -~\né😀]{0,6}",
        argument in "[aAé😀]?",
        literal in "[aAé😀]?",
    ) {
        assert_comparisons(&format!("{prefix}{argument}"), &format!("{prefix}{literal}"));
    }

    #[test]
    fn boolean_comparisons_agree_with_rust(argument: bool, literal: bool) {
        assert_comparisons(&argument, &literal);
    }

    #[test]
    fn a_missing_argument_is_an_error_unless_guarded(literal in generate_scalar()) {
        let arguments = json!({"y": literal}).to_string();
        for template in EQUALITY_TESTS.into_iter().chain(["args.x > LITERAL", "!args.x"]) {
            let source = template.replace("LITERAL", &literal.to_string());
            prop_assert!(evaluate_bool(&source, &arguments).is_err(), "{source}");
        }
        let guarded = format!("has(args.x) && args.x == {literal}");
        prop_assert!(!evaluate_bool(&guarded, &arguments).unwrap());
    }

    #[test]
    fn a_comparison_is_an_error_exactly_if_the_types_differ(
        argument in prop_oneof![
            4 => generate_scalar(),
            1 => select(vec![Json::Null, json!([1]), json!({"x": 1})]),
        ],
        literal in generate_scalar(),
    ) {
        let is_mismatch = std::mem::discriminant(&argument) != std::mem::discriminant(&literal);
        let arguments = json!({"x": argument}).to_string();
        for template in EQUALITY_TESTS.into_iter().chain(["!(args.x > LITERAL)"]) {
            let source = template.replace("LITERAL", &literal.to_string());
            prop_assert_eq!(evaluate_bool(&source, &arguments).is_err(), is_mismatch, "{}", source);
        }
        prop_assert_eq!(evaluate_bool("!args.x", &arguments).is_ok(), argument.is_boolean());
        prop_assert_eq!(evaluate_bool("args.x == null", &arguments).unwrap(), argument.is_null());
    }

    #[test]
    fn a_match_under_in_ignores_elements_of_other_types(argument in generate_scalar()) {
        let arguments = json!({"x": argument}).to_string();
        let source = format!("args.x in [[], {argument}, {{}}]");
        prop_assert!(evaluate_bool(&source, &arguments).unwrap(), "{source}");
    }

    #[test]
    fn a_key_that_differs_only_in_case_is_an_error(key in "[aA][mM][oO][uU][nN]T") {
        let result = evaluate_bool("has(args.amount)", &json!({key: 1}).to_string());
        let is_misspelled = matches!(result, Err(EvaluationError::MisspelledKey { .. }));
        prop_assert!(is_misspelled, "{result:?}");
    }

    #[test]
    fn amounts_in_cents_are_exact(
        cents in prop_oneof![0..10_000_i64, 0..=999_999_999_999_999_i64],
    ) {
        let decimal = format!("{}.{:02}", cents / 100, cents % 100);
        let arguments = format!(
            r#"{{"number": {decimal}, "text": "{decimal}", "minor": {cents},
                "fraction": {decimal}1, "tiny": {decimal}00000000000000000001}}"#
        );
        for source in ["cents(args.number)", "cents(args.text)", "args.minor"] {
            prop_assert_eq!(evaluate_cents(source, &arguments).unwrap(), cents, "{}", source);
        }
        for source in ["cents(args.fraction)", "cents(args.tiny)", "args.fraction", "args.text"] {
            prop_assert!(evaluate_cents(source, &arguments).is_err(), "{source}");
        }
    }

    #[test]
    fn now_follows_the_injected_clock(millis in 0..4_000_000_000_000_i64) {
        let now = Timestamp::from_millisecond(millis).unwrap();
        NOW.set(now);
        let hour = millis / 3_600_000 % 24;
        let source = format!("now == timestamp('{now}') && now.getHours() == {hour}");
        prop_assert!(evaluate_bool(&source, "{}").unwrap(), "{source}");
    }

    #[test]
    fn arbitrary_text_never_panics(
        source in prop_oneof![any::<String>(), r#"(args|[-(){}\[\].,:?!=<&|'"\\ 0-9bruxé\n]){0,24}"#],
    ) {
        match Expression::parse(&source) {
            Ok(expression) => _ = with_activation("{}", |input| expression.evaluate_bool(input)),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }

    #[test]
    fn arbitrary_expressions_and_json_never_panic(
        source in generate_expression(),
        first in generate_json(),
        second in generate_json(),
    ) {
        for arguments in [format!(r#"{{"x": {first}, "y": {second}}}"#), first] {
            for source in [&source, "args == args", "cents(args.x) > 0"] {
                _ = evaluate_bool(source, &arguments).map_err(|error| error.to_string());
                _ = evaluate_cents(source, &arguments).map_err(|error| error.to_string());
            }
        }
    }
}
