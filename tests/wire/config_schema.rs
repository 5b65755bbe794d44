//! The JSON Schema of the config.

use serde_json::{Value, json};

use crate::support::TestEnvironment;

const SCHEMA_FILE: &str = "gateway.schema.json";
const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures-embedded");

async fn create_initialized_environment() -> TestEnvironment {
    let environment = TestEnvironment::empty();
    environment.run_cli(&["init"]).await.expect_success();
    environment
}

fn parse_jsonc(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default()).unwrap()
}

#[tokio::test]
async fn committed_schema_is_up_to_date() {
    let current = create_initialized_environment().await.read_file(SCHEMA_FILE);
    let path = format!("{FIXTURES_DIRECTORY}/{SCHEMA_FILE}");
    if std::env::var_os("TEST_UPDATE").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == current;
    assert!(is_current, "{path} is stale; run this test with TEST_UPDATE=1");
}

#[tokio::test]
async fn schema_accepts_valid_configs_and_rejects_invalid_ones() {
    let environment = create_initialized_environment().await;
    let schema =
        jsonschema::validator_for(&parse_jsonc(&environment.read_file(SCHEMA_FILE))).unwrap();
    let embedded_config =
        std::fs::read_to_string(format!("{FIXTURES_DIRECTORY}/gateway.json")).unwrap();
    for config in
        [parse_jsonc(&embedded_config), parse_jsonc(&environment.read_file("gateway.json"))]
    {
        assert_eq!(config["$schema"], SCHEMA_FILE);
        schema.validate(&config).unwrap();
    }
    let client_config = json!({ "mcpServers": {
        "a": { "type": "http", "url": "${URL}", "headers": { "A": "b" }, "autoApprove": ["x"] },
        "b": { "transport": "stdio", "command": "npx", "args": ["-y"], "env": {}, "alwaysAllow": [] },
        "c": { "transportType": "sse", "serverUrl": "${URL}", "disabled": true },
        "d": { "httpUrl": "${URL}", "redact": ["cards", { "name": "n", "pattern": "p" }] },
    } });
    schema.validate(&client_config).unwrap();
    for invalid_config in [
        json!({ "mcpServer": {} }),
        json!({ "mcpServers": { "a": { "ulr": "x" } } }),
        json!({ "principals": [{ "id": "a", "kind": "agent", "orgId": "o", "alow": [] }] }),
        json!({ "rules": [{ "tools": ["*"], "mode": "denied" }] }),
    ] {
        assert!(!schema.is_valid(&invalid_config), "{invalid_config}");
    }
}

#[tokio::test]
async fn init_writes_the_schema_only_if_referenced_and_missing() {
    let environment = TestEnvironment::empty();
    environment.write_file(SCHEMA_FILE, "mine");
    environment.run_cli(&["init"]).await.expect_success();
    assert_eq!(environment.read_file(SCHEMA_FILE), "mine");

    std::fs::remove_file(environment.get_path(SCHEMA_FILE)).unwrap();
    environment.run_cli(&["init"]).await.expect_success();
    assert_eq!(parse_jsonc(&environment.read_file(SCHEMA_FILE))["title"], "gateway.json");

    let without_reference = TestEnvironment::with_default_config();
    without_reference.run_cli(&["init"]).await.expect_success();
    assert!(!without_reference.get_path(SCHEMA_FILE).exists());
}
