//! A server's `redact` rules.

use serde_json::json;

use crate::support::upstream::{build_notification, create_response, format_event};
use crate::support::{
    MockServer, ProtocolMode, TestEnvironment, assert_contains, config_with_upstream,
};

async fn create_redacting_environment() -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["redact"] =
        json!(["tokens", "cards", { "name": "ticket", "pattern": "T-[0-9]+" }]);
    (mock, TestEnvironment::new(&config).with_lockfile().await)
}

#[tokio::test]
async fn redacts_only_the_match_and_records_the_rule_name() {
    let (_mock, environment) = create_redacting_environment().await;
    let gateway = environment.serve().await;
    let token = format!("ghp_{}", "a".repeat(36));
    let unredacted =
        r#""kept":[4242424242424241,0.4242424242424242,"1735689600000 task-1 \u00e9"]"#;
    let arguments = format!(
        r#"{{"message":"use {token} for \u0054-12 or T-3","card":"4242 4242 4242 4242",{unredacted}}}"#
    );

    let response = gateway.agent().call_tool_raw("up__echo", &arguments).await;
    assert_eq!(
        response.output()["message"],
        "use [redacted:github_token] for [redacted:ticket] or [redacted:ticket]"
    );
    assert_eq!(response.output()["card"], "[redacted:card]");
    assert_contains(&response.text, unredacted);
    assert_eq!(
        gateway.stop().await.parse_records()[0]["inputs"]["redacted"],
        json!({ "card": 1, "github_token": 1, "ticket": 2 })
    );
}

#[tokio::test]
async fn secret_is_redacted_regardless_of_the_preceding_text() {
    let (_mock, environment) = create_redacting_environment().await;
    let gateway = environment.serve().await;
    let key = format!("AKIA{}", "A".repeat(16));
    for (prefix, secret, name) in [
        (r"keys:\n", &*key, "aws_key"),
        (r"\u00a0", &key, "aws_key"),
        (r"card\t", "4111 1111 1111 1111", "card"),
        ("paid 2024 ", "4111 1111 1111 1111", "card"),
    ] {
        let message = json!({ "message": format!("{prefix}{secret}.") });
        let response = gateway.agent().call_tool("up__echo", message).await;
        assert_eq!(response.output()["message"], format!("{prefix}[redacted:{name}]."));
    }
    let years = (2000..2100).map(|year| year.to_string()).collect::<Vec<_>>().join(" ");
    let response = gateway.agent().call_tool("up__echo", json!({ "message": years })).await;
    assert_eq!(response.output()["message"], years);
}

#[tokio::test]
async fn notifications_and_errors_are_redacted() {
    let (mock, environment) = create_redacting_environment().await;
    let notification =
        format_event(build_notification("message", &json!({ "level": "error", "data": "T-1" })));
    mock.on_method("tools/call", move |request| {
        create_response(
            200,
            "text/event-stream",
            format!("{notification}{}", format_event(request.build_error(1, "T-2"))),
        )
    });
    let gateway = environment.serve().await;
    let client =
        gateway.agent().with_revision("2025-06-18").with_header("accept", "text/event-stream");
    assert_eq!(
        client.call_tool("up__echo", json!({})).await.text.matches("[redacted:ticket]").count(),
        2
    );

    mock.on_method("tools/call", |request| {
        create_response(500, "application/json", request.build_error(1, "T-3"))
    });
    assert_contains(
        client
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("upstream_error", "upstream_rejected"),
        "[redacted:ticket]",
    );
}

#[tokio::test]
async fn invalid_redaction_rule_is_a_config_error() {
    let (mock, environment) = create_redacting_environment().await;
    for (rule, expected) in [
        (json!("card"), r#""cards""#),
        (json!({ "name": "n", "pattern": "(" }), "regular expression"),
    ] {
        let mut config = config_with_upstream(&mock);
        config["mcpServers"]["up"]["redact"] = json!([rule]);
        environment.write_config(&config);
        assert_contains(environment.run_cli(&["check"]).await.expect_failure(), expected);
    }
}
