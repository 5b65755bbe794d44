//! Rules on arguments, and dry runs that explain their decisions.

use serde_json::{Value, json};

use crate::support::{
    MockServer, ProtocolMode, TestEnvironment, assert_contains, config_with_upstream,
};

async fn create_environment(rules: Value, default: &str) -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["rules"] = rules;
    config["default"] = json!(default);
    (mock, TestEnvironment::new(&config).with_lockfile().await)
}

fn build_deny_rules(condition: &str) -> Value {
    json!([{ "tools": ["up:write"], "when": condition, "policy": "too-much", "mode": "deny" }])
}

#[tokio::test]
async fn call_is_denied_if_the_condition_is_true_or_cannot_be_evaluated() {
    let (mock, environment) =
        create_environment(build_deny_rules("args.amount > 100"), "passthrough").await;
    let gateway = environment.serve_function().await;
    for arguments in [
        r#"{"amount":101}"#,
        r#"{"amount":100.5}"#,
        r#"{"amount":1e3}"#,
        "{}",
        r#"{"amount":"50"}"#,
        r#"{"amount":null}"#,
        r#"{"amount":[1]}"#,
        r#"{"amount":100.00000000000000000001}"#,
        r#"{"amount":1,"Amount":999}"#,
    ] {
        let refusal =
            gateway.agent().call_tool_raw("up__write", arguments).await.expect_refusal("denied");
        assert!(refusal["code"] == "rule_matched" || refusal["code"] == "rule_error", "{refusal}");
        assert_contains(refusal, "`too-much`");
    }
    assert_eq!(mock.call_count(), 0);
    for arguments in
        [r#"{"amount":100}"#, r#"{"amount":99.99,"id":123456789012345678901234567890}"#]
    {
        gateway.agent().call_tool_raw("up__write", arguments).await.result();
    }
    assert_eq!(mock.call_count(), 2);
}

const CONDITION_TRUE: &str = "forbids";
const CONDITION_FALSE: &str = r#""allowed""#;
const CONDITION_ERROR: &str = "cannot be evaluated";

/// Runs `explain` for each case: a condition, the arguments and the expected substring of the
/// output.
async fn assert_verdicts(cases: &[(&str, &str, &str)]) {
    let (mock, environment) = create_environment(json!([]), "passthrough").await;
    for (condition, arguments, verdict) in cases {
        let mut config = config_with_upstream(&mock);
        config["rules"] = build_deny_rules(condition);
        environment.write_config(&config);
        let explanation = environment
            .run_cli(&["explain", "agt_main", "up:write", arguments])
            .await
            .expect_success();
        assert!(explanation.contains(verdict), "{condition} of {arguments:.100}: {explanation}");
    }
}

#[tokio::test]
async fn conditions_read_the_principal_the_tool_and_the_clock() {
    let arguments = r#"{"to":["x@a.example","y@b.example"]}"#;
    assert_verdicts(&[
        ("principal.id == 'agt_main' && tool.name == 'up__write'", arguments, CONDITION_TRUE),
        ("now > timestamp('2020-01-01T00:00:00Z')", arguments, CONDITION_TRUE),
        ("has(args.cc) && args.cc != ''", arguments, CONDITION_FALSE),
        ("args.to.exists(address, !address.endsWith('@a.example'))", arguments, CONDITION_TRUE),
        ("args.to.all(address, address.matches('^[a-z]+@'))", arguments, CONDITION_TRUE),
        ("size(args.to) > 2", arguments, CONDITION_FALSE),
    ])
    .await;
}

#[tokio::test]
async fn quoted_value_or_case_variant_key_cannot_bypass_a_rule() {
    assert_verdicts(&[
        ("args.id == 150", r#"{"id":"150"}"#, CONDITION_ERROR),
        ("args.id in [150]", r#"{"id":"150"}"#, CONDITION_ERROR),
        ("args.id in [150, 'root']", r#"{"id":"150"}"#, CONDITION_ERROR),
        ("args.id in [150, 'root']", r#"{"id":"root"}"#, CONDITION_TRUE),
        ("args.id in [null, 'root']", r#"{"id":"guest"}"#, CONDITION_FALSE),
        ("150 in args.ids", r#"{"ids":["150",1]}"#, CONDITION_ERROR),
        ("150 in args.ids", r#"{"ids":[1,2]}"#, CONDITION_FALSE),
        ("'admin' in args.roles", r#"{"roles":[["admin"],"x"]}"#, CONDITION_ERROR),
        ("args.to == {'id': 150}", r#"{"to":{"id":"150"}}"#, CONDITION_ERROR),
        ("args.to == {'id': 150}", r#"{"to":{"id":150.00000000000000000001}}"#, CONDITION_ERROR),
        ("args.to == {'id': 150}", r#"{"to":{"id":150.0}}"#, CONDITION_TRUE),
        ("args.to == {'id': 150}", r#"{"to":{"other":150}}"#, CONDITION_FALSE),
        (
            "has(args.force) || args.mode == 'FORCE'",
            r#"{"FORCE":true,"mode":"x"}"#,
            CONDITION_ERROR,
        ),
        (
            "'force' in args || args.mode == 'FORCE'",
            r#"{"FORCE":true,"mode":"x"}"#,
            CONDITION_ERROR,
        ),
        ("args.mode in ['force', 'FORCE']", r#"{"force":true,"mode":"x"}"#, CONDITION_FALSE),
    ])
    .await;
}

#[tokio::test]
async fn default_block_denies_unmatched_calls_and_still_lists_tools() {
    let rules = json!([{ "tools": ["up:write"], "when": "args.amount < 5", "mode": "autonomous", "record": ["args.amount"] }]);
    let (_mock, environment) = create_environment(rules, "block").await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();

    agent.call_tool("up__echo", json!({})).await.expect_refusal("denied");
    agent.call_tool("up__write", json!({ "amount": 5 })).await.expect_refusal("denied");
    let nested_call =
        json!({ "name": "up__write", "arguments": { "amount": 4.25, "note": "private" } });
    agent.call_tool("context_call", nested_call).await.output();
    assert_contains(agent.list_tools(json!({ "pack": "up" })).await.text, "up__write");

    let ledger = json!(gateway.stop().await.parse_records()).to_string();
    assert_contains(&ledger, r#""args.amount":4.25"#);
    assert!(!ledger.contains("private"));
}

#[tokio::test]
async fn a_dry_run_names_the_rule_and_calls_nothing() {
    let (mock, environment) =
        create_environment(build_deny_rules("args.amount > 100"), "passthrough").await;
    let gateway = environment.serve_function().await;
    for (amount, status, policy) in
        [(1, "allowed", Value::Null), (101, "denied", json!("too-much"))]
    {
        let mut call = json!({ "name": "up__write", "arguments": { "amount": amount } });
        let rest_response = gateway.agent().post("/v1/simulate", &call).await.expect_status(200);
        call["dryRun"] = json!(true);
        let mcp_response = gateway.agent().call_tool("context_call", call).await;
        for explanation in [&rest_response, mcp_response.output()] {
            assert_eq!((&explanation["status"], &explanation["policy"]), (&json!(status), &policy));
        }
    }
    assert_eq!(mock.call_count(), 0);
}

#[tokio::test]
async fn approvals_and_limits_without_a_store_are_unavailable_and_check_warns() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["rules"] = json!([{ "tools": ["up:write"], "mode": "required" }]);
    config["principals"][0]["limits"] = json!([{ "tools": ["up:echo"], "calls": 9, "per": "day" }]);
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    let check_output = environment.run_cli(&["check"]).await;
    assert_contains(check_output.stdout + &check_output.stderr, "store");

    let gateway = environment.serve_function().await;
    for tool in ["up__write", "up__echo"] {
        gateway.agent().call_tool(tool, json!({})).await.expect_refusal("unavailable");
    }
    assert_eq!(mock.call_count(), 0);
}

#[tokio::test]
async fn invalid_rule_fails_check() {
    let (mock, environment) = create_environment(json!([]), "passthrough").await;
    for (rule, expected) in [
        (
            json!({ "tools": ["up:write"], "mode": "deny", "when": "args.amount >" }),
            "not valid CEL",
        ),
        (json!({ "tools": ["up:write"], "mode": "deny", "when": "arg.amount > 1" }), "arg"),
        (json!({ "tools": ["up:write"], "mode": "sampled" }), "sampleRate"),
        (json!({ "tools": ["up:write"], "mode": "requird" }), "required"),
    ] {
        let mut config = config_with_upstream(&mock);
        config["rules"] = json!([rule]);
        environment.write_config(&config);
        assert_contains(environment.run_cli(&["check"]).await.expect_failure(), expected);
    }
}

#[tokio::test]
async fn imported_proxy_policies_become_rules() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::empty();
    let policies = json!([{ "tools": ["write"], "when": "args.amount > 5", "policy": "big", "mode": "required" }]);
    let source_config = json!({ "upstreams": { "up": { "url": mock.url } }, "policies": policies, "default": "block" });
    environment.write_file("proxy.json", source_config.to_string());
    environment.run_cli(&["init", "--from", "proxy.json"]).await.expect_success();

    environment.run_cli(&["lock"]).await.expect_success();
    for (amount, status) in [(6, "pending_human"), (5, "denied")] {
        let arguments = json!({ "amount": amount }).to_string();
        let explanation = environment
            .run_cli(&["explain", "agt_default", "up:write", &arguments])
            .await
            .expect_success();
        assert_contains(explanation, status);
    }
}

#[tokio::test]
async fn rule_evaluation_is_independent_of_fields_read_by_earlier_rules() {
    let build_rule = |when| json!({ "tools": ["up:write"], "when": when, "mode": "deny" });
    let rules = [
        build_rule("size(args.to) > 9"),
        build_rule("has(args.to.cc)"),
        build_rule("has(args.force)"),
    ];
    let (mock, environment) = create_environment(json!(rules), "passthrough").await;
    let gateway = environment.serve_function().await;
    for (arguments, code, expected) in [
        (json!({ "to": { "CC": 1 } }), "rule_error", "`cc`"),
        (json!({ "to": {}, "force": true }), "rule_matched", "rules[2]"),
    ] {
        let response = gateway.agent().call_tool("up__write", arguments).await;
        assert_contains(response.expect_refusal_code("denied", code), expected);
    }
    gateway
        .agent()
        .call_tool("up__write", json!({ "to": {}, "other": { "CC": 1 } }))
        .await
        .output();
    assert_eq!(mock.call_count(), 1);
}
