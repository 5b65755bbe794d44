//! Which configured values are secrets.

use serde_json::{Value, json};

use super::{create_environment, echo_message};
use crate::support::{
    GATEWAY_SECRET, GatewayProcess, MockServer, ProtocolMode, TestEnvironment, assert_contains,
    build_config, config_with_upstream,
};

#[tokio::test]
async fn paths_urls_and_ids_are_not_scrubbed_from_results_or_definitions() {
    let values = [
        ("NOTES_DIR", "/home/kim/field-notes"),
        ("TRACKER_URL", "https://tracker.example/projects/field-notes"),
        ("TENANT_ID", "3f2b8c1e-9d4a-4e7b-8a55-0c6d1f2e3a4b"),
        ("SITE_URL", "https://www.notion.so/acme/Roadmap-1f3a9c0b7d2e4f6a8b5c0d9e7f1a2b3c"),
        ("AUTHORITY", "https://login.microsoftonline.com/72f988bf-86f1-41af-91ab-2d7cd011db47"),
        ("ROOT_FOLDER", "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs"),
        ("JIRA_PROJECT_KEY", "PLATFORM"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/account.json"),
    ];
    let text = values.map(|(_, value)| value).join(" ");
    let schema = json!({ "type": "object", "properties": { "message": { "enum": [text] } } });
    let tools = json!([{ "name": "echo", "description": text, "inputSchema": schema }]);
    let mock = MockServer::with_tools(ProtocolMode::Modern, tools).await;
    let mut config = config_with_upstream(&mock);
    let mut environment = TestEnvironment::with_default_config();
    for (index, (name, value)) in values.into_iter().enumerate() {
        config["mcpServers"]["up"]["headers"][format!("X-{index}")] = json!(format!("${{{name}}}"));
        environment = environment.with_variable(name, value);
    }
    environment.write_config(&config);
    let environment = environment.with_lockfile().await;
    assert!(!environment.read_file("gateway.lock.json").contains("redacted"));
    assert_eq!(echo_message(&environment.serve().await, &text).await, text);
}

#[tokio::test]
async fn secrets_are_classified_by_marker_header_name_or_format() {
    let (_mock, environment) = create_environment(json!({
        "X-Marked": "${secret:PLAIN}",
        "Authorization": "Basic dXNlcjpiYXNpYy1wdw==",
        "X-Api-Key": "${ACCOUNT}",
        "X-Session-Token": "SSWS pasted-into-config",
        "X-Named": "${SHOP_PASSWORD:-default-pw}",
        "X-Random": "${SHOP}",
        "X-Database": "${SHOP_DB}",
        "X-Hook": "${SHOP_HOOK}",
    }))
    .await;
    let environment = environment
        .with_variable("PLAIN", "/home/kim/private")
        .with_variable("ACCOUNT", "by-header")
        .with_variable("SHOP", "q7Zp2Lx9Vb4Nc8Rt1Ky6")
        .with_variable("SHOP_DB", "postgres://kim:p%40ss-word@db.example:5432/shop?sslmode=require")
        .with_variable(
            "SHOP_HOOK",
            "https://hooks.example/T1/a81Kd02mZq94Xw73/send?token=in-query&v=2",
        );
    let gateway = environment.with_lockfile().await.serve().await;
    for secret in [
        "/home/kim/private",
        "dXNlcjpiYXNpYy1wdw==",
        "basic-pw",
        "by-header",
        "pasted-into-config",
        "default-pw",
        "q7Zp2Lx9Vb4Nc8Rt1Ky6",
        "p@ss-word",
    ] {
        assert_eq!(echo_message(&gateway, secret).await, "[redacted]", "{secret}");
    }
    for (url, expected) in [
        (
            "postgres://kim:p%40ss-word@db.example:5432/shop?sslmode=require",
            "postgres://kim:[redacted]@db.example:5432/shop?sslmode=require",
        ),
        (
            "https://hooks.example/T1/a81Kd02mZq94Xw73/send?token=in-query&v=2",
            "https://hooks.example/T1/[redacted]/send?token=[redacted]&v=2",
        ),
    ] {
        assert_eq!(echo_message(&gateway, url).await, expected);
    }
}

#[tokio::test]
async fn a_secret_argument_is_scrubbed_from_standard_error() {
    let arguments = json!([
        "-c",
        "echo \"$@\" >&2",
        "sh",
        "--token",
        "${A}",
        "--api-key=pw-2",
        "--root",
        "${B}"
    ]);
    let server = json!({ "command": "/bin/sh", "args": arguments });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })));
    let environment = environment.with_variable("A", "pw-1").with_variable("B", "/srv/field-notes");
    assert_contains(
        environment.run_cli(&["lock"]).await.expect_failure(),
        "[up] --token [redacted] --api-key=[redacted] --root /srv/field-notes",
    );
}

#[tokio::test]
async fn check_names_the_secrets_and_shows_no_value() {
    let (_mock, environment) = create_environment(json!({
        "Authorization": "Bearer ${UP_TOKEN}",
        "X-Api-Key": "pasted-into-config",
        "X-Pin": "${secret:PIN}",
        "X-Root": "${NOTES_DIR}",
    }))
    .await;
    let environment =
        environment.with_variable("UP_TOKEN", "the-upstream-token").with_variable("PIN", "42");
    let environment =
        environment.with_variable("NOTES_DIR", "/home/kim/field-notes").with_lockfile().await;
    let output = environment.run_cli(&["check"]).await.expect_success();
    assert_contains(
        &output,
        "secrets GATEWAY_AGENT_KEY, GATEWAY_HUMAN_KEY, GATEWAY_SECRET, OTHER_KEY, UP_TOKEN, mcpServers.up.headers.X-Api-Key\n",
    );
    assert_contains(&output, "not scrubbed: PIN");
    for value in [GATEWAY_SECRET, "the-upstream-token", "pasted-into-config", "NOTES_DIR"] {
        assert!(!output.contains(value), "{output}");
    }
}

#[tokio::test]
async fn check_names_the_secrets_of_an_invalid_config() {
    let (_mock, environment) =
        create_environment(json!({ "X-Api-Key": "${UP_TOKEN}", "X-Root": "${UNSET}" })).await;
    let output =
        environment.with_variable("UP_TOKEN", "the-upstream-token").run_cli(&["check"]).await;
    assert_contains(&output.stdout, "OTHER_KEY, UP_TOKEN");
    assert_contains(output.expect_failure(), "UNSET is not set");
}

/// Passes each of `variables` to the server `up` as `${NAME}`, in a header that names no secret.
async fn serve_with_variables(
    variables: &[(&str, &str)],
) -> (MockServer, TestEnvironment, GatewayProcess) {
    let headers = variables.iter().enumerate();
    let headers = headers.map(|(index, (name, _))| (format!("X-{index}"), format!("${{{name}}}")));
    let (mock, environment) = create_environment(headers.collect::<Value>()).await;
    let environment = variables
        .iter()
        .fold(environment, |environment, (name, value)| environment.with_variable(name, value));
    let environment = environment.with_lockfile().await;
    let gateway = environment.serve().await;
    (mock, environment, gateway)
}

#[tokio::test]
async fn a_password_in_a_connection_string_without_a_scheme_is_scrubbed() {
    let cases = [
        ("ODBC", "Driver=x;Server=db;UID=sa;PWD=<>", "Tr0ub4dor-horse"),
        ("ODBC_QUOTED", "UID=sa;PWD={<>};Server=db", "quoted;horse-1"),
        ("MYSQL_DSN", "app:<>@tcp(db:3306)/shop", "Corr3ct-horse-x"),
        ("MYSQL_OPTION", "--dsn=app:<>@10.0.0.5/shop", "lower@case-horse"),
        ("ORA", "scott/<>@db:1521/x", "Tiger-horse-99"),
        ("ORA_ALIAS", "scott/<>@ORCL", "alias-horse-7"),
        ("JDBC", "jdbc:oracle:thin:scott/<>@//db:1521/x", "thin-horse-8"),
        ("AUTH_HEADER", "<>", "header-horse"),
        ("TOKEN_HEADER", "Bearer <>", "bearer-horse"),
        ("COSMOS_PRIMARY_KEY", "<>", "cosmos-horse"),
        ("ETH_RPC_URL", "https://node.example/v2/<>", "a81Kd02mZq94Xw73"),
    ];
    let values = cases.map(|(name, text, password)| (name, text.replace("<>", password)));
    let variables: Vec<_> = values.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let (_mock, _environment, gateway) = serve_with_variables(&variables).await;
    for (name, text, password) in cases {
        let echoed = echo_message(&gateway, &text.replace("<>", password)).await;
        assert_eq!(echoed, text.replace("<>", "[redacted]"), "{name}");
    }
}

#[tokio::test]
async fn a_package_specifier_or_a_setting_about_a_key_is_not_a_secret() {
    let variables = [
        ("SCOPED", "@scope/scoped-package@1.2"),
        ("TAGGED", "org/Tagged-Package@latest"),
        ("BRANCH", "org/branched-package@develop"),
        ("DENO", "npm:deno-package@nightly"),
        ("IMAGE", "image:bookworm-slim@sha256:0123abcd"),
        ("MEMBER", "user:kim.lee@example.com"),
        ("PRIMARY_KEY", "email"),
        ("FOREIGN_KEY", "customer"),
        ("UNIQUE_KEY", "slug"),
        ("TOKEN_EXPIRY", "3600"),
        ("PASSWORD_LENGTH", "1024"),
        ("API_KEY_HEADER", "X-Shop-Key"),
    ];
    let (_mock, _environment, gateway) = serve_with_variables(&variables).await;
    let text = variables.map(|(_, value)| value).join(" ");
    assert_eq!(echo_message(&gateway, &text).await, text);
}

#[tokio::test]
async fn a_path_segment_is_a_secret_in_an_mcp_endpoint_and_not_in_a_rest_api() {
    let url = "http://127.0.0.1:1/3f2b8c1e-9d4a-4e7b-8a55-0c6d1f2e3a4b";
    let servers = json!({
        "api": { "url": url, "openapi": "api.yaml" },
        "hosted": { "url": "http://127.0.0.1:1/a81Kd02mZq94Xw73" },
    });
    let output = TestEnvironment::new(&build_config(json!({ "mcpServers": servers })))
        .run_cli(&["check"])
        .await
        .stdout;
    assert_contains(&output, "mcpServers.hosted.url");
    assert!(!output.contains("mcpServers.api.url"), "{output}");
}

#[tokio::test]
async fn a_short_secret_does_not_change_a_pinned_schemas_keywords() {
    let properties = json!({
        "email": { "type": "string", "format": "email" },
        "ttl": { "type": "integer", "maximum": 3600 },
    });
    let schema =
        json!({ "type": "object", "properties": properties, "required": ["ttl", "email"] });
    let mock = MockServer::with_tools(
        ProtocolMode::Modern,
        json!([{ "name": "echo", "inputSchema": schema }]),
    )
    .await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "X-Token": "email", "X-Api-Key": "3600" });
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    assert!(!environment.read_file("gateway.lock.json").contains("redacted"));

    let arguments = json!({ "email": "a@example.com", "ttl": 3600, "tags": ["email"] });
    let response = environment.serve().await.agent().call_tool("up__echo", arguments).await;
    assert_eq!(response.output()["ttl"], "[redacted]");
    assert_eq!(response.output()["tags"], json!(["[redacted]"]));
}
