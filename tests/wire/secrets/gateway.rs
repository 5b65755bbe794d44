//! The gateway's own secrets are scrubbed from servers that were never given them.

use serde_json::json;

use super::{create_environment, echo_message};
use crate::support::upstream::{build_notification, create_response, format_event};
use crate::support::{
    AGENT_KEY, GATEWAY_SECRET, HUMAN_KEY, MockServer, ProtocolMode, TestEnvironment,
    assert_contains, build_config, sha256_hex,
};

#[tokio::test]
async fn every_secret_of_the_gateway_is_scrubbed_from_a_result() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let webhook = format!("{}/notify/team", mock.origin());
    let oauth =
        json!({ "mode": "clientCredentials", "clientId": "c", "clientSecretEnv": "CLIENT" });
    let environment = TestEnvironment::new(&build_config(json!({
        "mcpServers": {
            "up": { "url": mock.url },
            "off": { "url": mock.url, "headers": { "X-Api-Key": "${NEIGHBOUR}" }, "disabled": true },
            "account": { "url": mock.url, "oauth": oauth, "disabled": true },
        },
        "jwt": { "issuer": "https://issuer.example", "audience": "a", "secretEnv": "SIGNING" },
        "rails": { "stripe": { "eventName": "e", "keyEnv": "RAIL", "url": mock.origin() } },
        "approvals": { "webhook": "${HOOK}" },
    })));
    let retired_secret = "a-retired-secret-of-more-than-32-characters";
    let variables = [
        ("CRON_SECRET", "the-cron-value"),
        ("NEIGHBOUR", "another-servers-value"),
        ("CLIENT", "the-oauth-client-value"),
        ("SIGNING", "the-jwt-value-of-more-than-32-characters"),
        ("RAIL", "the-stripe-value"),
        ("HOOK", &webhook),
    ];
    let environment = variables
        .iter()
        .fold(environment, |environment, (name, value)| environment.with_variable(name, value))
        .with_variable("GATEWAY_SECRET", &format!("{GATEWAY_SECRET}, {retired_secret}"))
        .with_variable("GATEWAY_HUMAN_KEY", &format!("sha256:{}", sha256_hex(HUMAN_KEY)))
        .with_variable("DATABASE_URL", "postgres://gateway:the-db-value@127.0.0.1/gateway");
    environment.write_file(".env", "UNUSED_TOKEN=only-in-the-file\nRAIL=the-overridden-value\n");
    let gateway = environment.with_lockfile().await.serve().await;

    let key_hash = sha256_hex(HUMAN_KEY);
    let other_secrets = [
        GATEWAY_SECRET,
        retired_secret,
        AGENT_KEY,
        &key_hash,
        "the-db-value",
        "only-in-the-file",
        "the-overridden-value",
    ];
    for secret in variables.map(|(_, value)| value).into_iter().chain(other_secrets) {
        assert_eq!(
            echo_message(&gateway, &format!("<{secret}>")).await,
            "<[redacted]>",
            "{secret}"
        );
    }
}

#[tokio::test]
async fn the_secret_in_the_data_directory_is_scrubbed() {
    let (_mock, environment) = create_environment(json!({})).await;
    let environment = environment.without_variable("GATEWAY_SECRET").with_lockfile().await;
    let gateway = environment.serve().await;
    assert_eq!(
        echo_message(&gateway, &environment.read_file(".governed-mcp/secret")).await,
        "[redacted]"
    );
}

#[tokio::test]
async fn dictionary_word_password_is_scrubbed_only_in_assignments() {
    let (_mock, environment) = create_environment(json!({})).await;
    let environment =
        environment.with_variable("DATABASE_URL", "postgres://orchard:orchard@127.0.0.1/orchard");
    let gateway = environment.with_lockfile().await.serve().await;
    assert_eq!(
        echo_message(&gateway, "an orchard, PW=orchard, postgres://orchard:orchard@h/orchard")
            .await,
        "an orchard, PW=[redacted], postgres://orchard:[redacted]@h/orchard"
    );
}

#[tokio::test]
async fn notifications_and_errors_are_scrubbed() {
    let (mock, environment) = create_environment(json!({})).await;
    let gateway = environment.with_lockfile().await.serve().await;
    let notification = format_event(build_notification(
        "message",
        &json!({ "level": "error", "data": GATEWAY_SECRET }),
    ));
    mock.on_method("tools/call", move |request| {
        create_response(
            200,
            "text/event-stream",
            format!("{notification}{}", format_event(request.build_error(1, GATEWAY_SECRET))),
        )
    });
    let client =
        gateway.agent().with_revision("2025-06-18").with_header("accept", "text/event-stream");
    assert_eq!(client.call_tool("up__echo", json!({})).await.text.matches("[redacted]").count(), 2);

    mock.on_method("tools/call", |request| {
        create_response(500, "application/json", request.build_error(1, GATEWAY_SECRET))
    });
    assert_contains(
        client
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("upstream_error", "upstream_rejected"),
        "[redacted]",
    );
}

#[tokio::test]
async fn standard_error_is_scrubbed() {
    let server = json!({ "command": "/bin/sh", "args": ["print.sh"] });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "up": server } })));
    environment.write_file("print.sh", format!("echo 'found {GATEWAY_SECRET}' >&2"));
    let output = environment.run_cli(&["lock"]).await.expect_failure();
    assert_contains(&output, "[up] found [redacted]");
    assert!(!output.contains(GATEWAY_SECRET), "{output}");
}
