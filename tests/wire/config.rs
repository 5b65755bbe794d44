//! Config file encodings and formatting, and errors that name the line.

use serde_json::json;

use crate::support::{TestEnvironment, assert_contains};

const PRINCIPAL_JSON_PREFIX: &str =
    r#"{ "id": "a", "kind": "agent", "orgId": "o", "keyEnv": "GATEWAY_AGENT_KEY""#;

#[tokio::test]
async fn config_errors_name_the_line_and_suggest_a_fix() {
    let environment = TestEnvironment::with_default_config();
    let cases = [
        (r#""mcpServer": {}"#.to_owned(), "did you mean `mcpServers`?"),
        (r#""mcpServers": { "a": { "ulr": "x" } }"#.to_owned(), "did you mean `url`?"),
        (r#""mcpServers": { "a": {} }"#.to_owned(), "needs a `url`"),
        (
            r#""mcpServers": { "a": { "url": "x" }, "a": { "url": "y" } }"#.to_owned(),
            "appears twice",
        ),
        (r#""mcpServers": { "a": { "url": "${" } }"#.to_owned(), "${NAME}"),
        (r#""mcpServers": { "a": { "timeoutMs": "private" } }"#.to_owned(), "expected"),
        (
            format!(r#""principals": [{PRINCIPAL_JSON_PREFIX}, "scopes": ["tools:eho"] }}]"#),
            "did you mean `tools:echo`?",
        ),
        (
            format!(r#""principals": [{PRINCIPAL_JSON_PREFIX}, "roles": ["admin"] }}]"#),
            "only a `human`",
        ),
        (
            format!(r#""principals": [{PRINCIPAL_JSON_PREFIX} }}, {PRINCIPAL_JSON_PREFIX} }}]"#),
            "is taken",
        ),
    ];
    for (member, expected) in cases {
        environment.write_file("gateway.json", format!("{{\n// comment\n{member}\n}}"));
        let error = environment.run_cli(&["check"]).await.expect_failure();
        assert_contains(&error, "gateway.json:3: ");
        assert_contains(&error, expected);
        assert!(!error.contains("private"));
    }
}

#[tokio::test]
async fn formatting_and_encoding_do_not_change_the_config_digest() {
    let environment = TestEnvironment::with_default_config();
    let original = environment.read_file("gateway.json");
    let expected = environment.run_cli(&["check"]).await.expect_success();
    let reformatted =
        format!("\u{feff}/* mine */\n{}", original.replacen("\n  ]", ", // last\n  ],", 1))
            .replace('\n', "\r\n");
    let utf16 = reformatted.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [reformatted.into_bytes(), utf16] {
        environment.write_file("gateway.json", bytes);
        assert_eq!(environment.run_cli(&["check"]).await.expect_success(), expected);
    }
}

#[tokio::test]
async fn client_server_entry_loads_and_unmatched_pattern_is_a_warning() {
    let environment = TestEnvironment::with_default_config();
    let server = r#"{ "type": "http", "url": "https://example.com/mcp", "autoApprove": ["x"], "disabled": true }"#;
    environment.write_file("gateway.json", format!(r#"{{ "mcpServers": {{ "a": {server} }}, "principals": [{PRINCIPAL_JSON_PREFIX}, "allow": ["echo_pong"] }}] }}"#));
    let output = environment.run_cli(&["check"]).await;
    assert_contains(&output.stderr, "matches no tool; did you mean `echo_ping`?");
    output.expect_success();
}

#[tokio::test]
async fn environment_overrides_env_file_and_parse_errors_omit_the_value() {
    let environment = TestEnvironment::with_default_config().without_variable("OTHER_KEY");
    environment.write_file(
        ".env",
        "\u{feff}# keys\r\nexport OTHER_KEY='from $ file'\r\nGATEWAY_AGENT_KEY=ignored\r\n",
    );
    let gateway = environment.serve().await;
    assert_eq!(gateway.client("from $ file").list_tools(json!({})).await.status, 200);
    assert_eq!(gateway.client("ignored").list_tools(json!({})).await.status, 401);

    environment.write_file(".env", "A=1\nB=private value'\n");
    let error = environment.run_cli(&["check"]).await.expect_failure();
    assert_contains(&error, ".env:2");
    assert!(!error.contains("private"));
}

#[tokio::test]
async fn smoke_fails_if_the_deployed_config_digest_differs() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve_function().await;
    assert_contains(
        environment.run_cli(&["smoke", &gateway.origin]).await.expect_success(),
        "ok  echo_ping",
    );
    environment.write_config(&crate::support::build_config(json!({ "packs": { "p": ["*"] } })));
    assert_contains(
        environment.run_cli(&["smoke", &gateway.origin]).await.expect_failure(),
        "digest differs",
    );
}

#[tokio::test]
async fn smoke_accepts_the_url_of_any_endpoint() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve_function().await;
    for path in ["/", "/mcp", "/mcp/", "/mcp/team", "/mcp/mcp-team", "/mcp/mcp"] {
        environment
            .run_cli(&["smoke", &format!("{}{path}", gateway.origin)])
            .await
            .expect_success();
    }
}

#[tokio::test]
async fn ambiguous_or_inapplicable_setting_is_an_error() {
    let environment = TestEnvironment::with_default_config();
    let with_server = |key: &str, value| json!({ "mcpServers": { "a": { "url": "https://a.example", key: value } } });
    for (members, expected) in [
        (json!({ "scopes": { "tools:payments": ["echo_ping"] } }), "`tools:payments` is built in"),
        (with_server("exposeGatewayFiles", json!(true)), "only to a server with a `command`"),
        (with_server("idleTimeoutMs", json!(1000)), "only to a server with a `command`"),
        (with_server("unboundResources", json!(["docs://*"])), "only to a server with `bind`"),
    ] {
        environment.write_config(&crate::support::build_config(members));
        assert_contains(environment.run_cli(&["check"]).await.expect_failure(), expected);
    }
}
