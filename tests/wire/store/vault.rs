//! The vault, and rotation of `GATEWAY_SECRET`.

use serde_json::json;

use crate::support::{
    GATEWAY_SECRET, HUMAN_KEY, MockServer, ProtocolMode, TestEnvironment, assert_contains,
    build_config, config_with_upstream, get_column,
};

const NEW_SECRET: &str = "a-newer-secret-0123456789abcdef012345";

/// Creates an environment in which server `up` uses the vault entry `token`, set to
/// `planted-first-value`.
async fn create_vault_environment() -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "Authorization": "Bearer ${vault:token}" });
    let environment =
        TestEnvironment::new(&config).with_database().await.without_variable("GATEWAY_HUMAN_KEY");
    let environment = environment.with_variable(
        "GATEWAY_HUMAN_KEY",
        &format!("sha256:{}", crate::support::sha256_hex(HUMAN_KEY)),
    );
    assert_contains(environment.run_cli(&["lock"]).await.expect_failure(), "vault put token");
    let mut put = environment.spawn_cli(&["vault", "put", "token"]);
    put.send(format!("{HUMAN_KEY}\nplanted-first-value\r")).await;
    assert_contains(put.wait_for_exit().await.expect_success(), "version 1");
    (mock, environment.with_lockfile().await)
}

fn get_last_credential(mock: &MockServer) -> String {
    mock.recorded_requests().last().unwrap().header("authorization").unwrap().to_owned()
}

#[tokio::test]
async fn rotation_applies_immediately_on_every_instance_and_leaks_no_secret() {
    let (mock, environment) = create_vault_environment().await;
    assert_eq!(get_last_credential(&mock), "Bearer planted-first-value");
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let mut outputs = Vec::new();
    for version in 2..6 {
        let secret = format!("planted-value-number-{version}");
        let admin = first_gateway.human().with_header("idempotency-key", &version.to_string());
        let rotated = admin.post("/v1/credentials/token/rotate", json!({ "secret": secret })).await;
        assert_eq!(rotated.json["version"], version);
        let echoed =
            second_gateway.agent().call_tool("up__echo", json!({ "message": secret })).await;
        assert_eq!(get_last_credential(&mock), format!("Bearer {secret}"));
        outputs.extend([rotated.text, echoed.text]);
    }
    outputs.push(
        first_gateway
            .human()
            .post("/v1/credentials", json!({ "name": "x", "secret": ["planted"] }))
            .await
            .text,
    );
    outputs.push(first_gateway.human().get("/v1/credentials").await.text);
    for output in [first_gateway.stop().await, second_gateway.stop().await] {
        outputs.extend([output.stdout, output.stderr]);
    }
    outputs.extend([
        environment.export_ledger().await,
        environment.dump_store().await,
        environment.read_file("gateway.lock.json"),
    ]);
    for text in outputs {
        assert!(
            ["planted", GATEWAY_SECRET, HUMAN_KEY].iter().all(|secret| !text.contains(secret)),
            "{text}"
        );
    }
}

#[tokio::test]
async fn only_an_admin_puts_lists_verifies_and_deletes_entries() {
    let (_mock, environment) = create_vault_environment().await;
    let gateway = environment.serve().await;
    let admin = gateway.human();
    let verify = async |secret| {
        admin
            .post("/v1/credentials/verify", json!({ "name": "token", "secret": secret }))
            .await
            .expect_status(200)["ok"]
            .clone()
    };

    let generated_secret =
        admin.post("/v1/credentials/token/rotate", "").await.expect_status(200)["secret"].clone();
    assert_eq!(verify(generated_secret).await, json!(true));
    assert_eq!(verify(json!("planted-first-value")).await, json!(false));
    assert_eq!(
        get_column(&admin.get("/v1/credentials").await.expect_status(200)["credentials"], "name"),
        ["token"]
    );
    assert_eq!(admin.post("/v1/credentials/other/rotate", "").await.status, 404);
    assert_contains(
        admin
            .post("/v1/credentials", json!({ "name": "a/b", "secret": "s" }))
            .await
            .expect_error(422, "invalid_field"),
        "`name`",
    );
    assert_eq!(gateway.agent().get("/v1/credentials").await.status, 403);

    gateway.agent().call_tool("up__echo", json!({})).await.output();
    admin.delete("/v1/credentials/token").await.expect_status(200);
    assert_contains(
        gateway
            .agent()
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("unavailable", "vault_entry_missing"),
        "vault put token",
    );
}

#[tokio::test]
async fn ciphertext_decrypts_only_under_its_own_name() {
    let (_mock, environment) = create_vault_environment().await;
    let gateway = environment.serve().await;
    gateway
        .human()
        .post("/v1/credentials", json!({ "name": "other", "secret": "s" }))
        .await
        .expect_status(200);
    environment.execute_sql("UPDATE gmcp.items SET value = (SELECT value FROM gmcp.items WHERE id = 'other') WHERE id = 'token'").await;
    assert_contains(
        gateway
            .agent()
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("unavailable", "vault_unreadable"),
        "changed",
    );
}

#[tokio::test]
async fn old_secret_can_be_removed_and_either_public_key_verifies_the_ledger() {
    let (mock, environment) = create_vault_environment().await;
    let old_gateway = environment.serve().await;
    let old_key = old_gateway.fetch_public_key().await;
    let receipt = old_gateway.agent().call_tool("up__echo", json!({})).await.receipt();

    let environment = environment
        .with_variable("GATEWAY_SECRET", NEW_SECRET)
        .with_variable("GATEWAY_HUMAN_KEY", HUMAN_KEY);
    assert_contains(
        environment
            .serve()
            .await
            .agent()
            .call_tool("up__echo", json!({}))
            .await
            .expect_refusal_code("unavailable", "vault_unreadable"),
        "GATEWAY_SECRET",
    );
    let environment =
        environment.with_variable("GATEWAY_SECRET", &format!("{NEW_SECRET},{GATEWAY_SECRET}"));
    environment.serve().await.agent().call_tool("up__echo", json!({})).await.output();
    assert_contains(
        environment.run_cli(&["vault", "reencrypt"]).await.expect_success(),
        "1 entries",
    );

    let environment = environment.with_variable("GATEWAY_SECRET", NEW_SECRET);
    let new_gateway = environment.serve().await;
    new_gateway.agent().call_tool("up__echo", json!({})).await.output();
    assert_eq!(get_last_credential(&mock), "Bearer planted-first-value");
    environment.assert_ledger_contains(&[receipt]).await;
    for key in [old_key, new_gateway.fetch_public_key().await] {
        environment
            .run_cli(&["audit", "verify", "ledger.jsonl", "--public-key", &key])
            .await
            .expect_success();
    }
}

#[tokio::test]
async fn piped_secret_is_stored_with_all_its_lines() {
    let environment = TestEnvironment::new(&build_config(json!({}))).with_database().await;
    let mut put = environment.spawn_cli(&["vault", "put", "pem"]);
    put.send("first\nsecond").await;
    put.wait_for_exit().await.expect_success();
    let request_body = json!({ "name": "pem", "secret": "first\nsecond" });
    let response = environment
        .serve()
        .await
        .client(HUMAN_KEY)
        .post("/v1/credentials/verify", request_body)
        .await;
    assert_eq!(response.json["ok"], true);
}
