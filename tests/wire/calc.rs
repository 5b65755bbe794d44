//! The calculator.

use serde_json::json;

use crate::support::{TestEnvironment, assert_contains};

#[tokio::test]
async fn evaluates_expressions_and_flags_inexact_results() {
    let gateway = TestEnvironment::empty().with_variable("GATEWAY_STORE", "log").serve().await;
    let client = gateway.client("mcp_agt_research_demo").with_endpoint("/mcp/ungated-global");
    let cases = [
        ("0.1 + 0.2", "0.3", true),
        ("2^100", "1267650600228229401496703205376", true),
        ("5 ft to cm", "152.4 cm", true),
        ("sqrt(2) to 4 dp", "1.4142", false),
        ("ln(2) to 30 dp", "0.6931471806", false),
        ("sqrt(2)", "1.414213562", false),
        ("1e-20 / 3", "0.000000000000000000003333333333", false),
        ("123456789012.346 to 2 dp", "123456789012.35", false),
        ("12345678901234567890.6 to 0 dp", "12345678901234567891", false),
        ("2000000000000 / 3 to 2 dp", "666666666666.67", false),
        ("1000000000000 / 3", "333333333333.3333333333", false),
        ("sqrt(2) * 1000000000000 to 2 dp", "1414213562000", false),
        ("sin(pi / 2)", "1", true),
    ];
    for (expression, result, exact) in cases {
        let response =
            client.call_tool("calc__evaluate", json!({ "expression": expression })).await;
        assert_eq!(response.output(), &json!({ "result": result, "exact": exact }));
    }
}

#[tokio::test]
async fn rejects_invalid_or_expensive_expressions_without_crashing() {
    let gateway = TestEnvironment::with_default_config().serve_function().await;
    let cases = [
        ("1 / 0".to_owned(), "division by zero"),
        ("round(2.567,2)".to_owned(), "no commas"),
        ("1,5 + 1".to_owned(), "no commas"),
        ("9^9^9".to_owned(), "too long"),
        ("1 << 99999999999".to_owned(), "one expression"),
        ("@2020-01-01 + 99999999999999 days".to_owned(), "one expression"),
        ("floor(12345678901234567890.5)".to_owned(), "0 dp"),
        ("(x: x x)(x: x x)".to_owned(), "one expression"),
        ("99999d99999".to_owned(), "one expression"),
        (format!("{}x", "(".repeat(999)), "unknown identifier 'x'"),
    ];
    for (expression, expected) in cases {
        assert_contains(
            &gateway
                .agent()
                .call_tool("calc:evaluate", json!({ "expression": expression }))
                .await
                .expect_refusal_code("invalid_arguments", "invalid_arguments")["errors"],
            expected,
        );
    }
}
