//! Machine identities.

use serde_json::json;

use crate::support::{
    MockServer, ProtocolMode, TestEnvironment, assert_contains, config_with_upstream, get_column,
};

async fn create_environment() -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["scopes"] = json!({ "read": ["up:@readOnly"] });
    (mock, TestEnvironment::new(&config).with_database().await.with_lockfile().await)
}

#[tokio::test]
async fn minted_key_has_its_scopes_and_only_its_hash_is_stored() {
    let (_mock, environment) = create_environment().await;
    let key = environment
        .run_cli(&["identities", "mint", "agt_new", "--scope", "read"])
        .await
        .expect_success();
    let gateway = environment.serve().await;
    let minted = gateway.client(&key);

    assert_eq!(
        minted.call_tool("up__echo", json!({})).await.governed_meta()["principal"]["id"],
        "agt_new"
    );
    assert_eq!(minted.call_tool("up__write", json!({})).await.error_codes(), (200, -32602));
    let capabilities = minted.get("/v1/capabilities").await.expect_status(200);
    assert_eq!(capabilities["scopes"], json!(["read"]));
    assert_eq!(capabilities["roles"], json!([]));
    assert_eq!(minted.post("/v1/identities", json!({ "id": "more" })).await.status, 403);
    assert_contains(
        environment
            .run_cli(&["identities", "list", "--remote", &gateway.origin])
            .await
            .expect_success(),
        "agt_new",
    );
    assert!(!environment.dump_store().await.contains(&key));
}

#[tokio::test]
async fn revocation_blocks_every_request_type_on_a_warm_instance() {
    let (mock, environment) = create_environment().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    for (index, request) in
        ["up__echo", "up__write", "echo_ping", "list", "rest", "sse"].into_iter().enumerate()
    {
        let minted = first_gateway
            .human()
            .post(
                "/v1/identities",
                json!({ "id": format!("a{index}"), "scopes": ["read", "tools:echo"] }),
            )
            .await;
        let client = second_gateway.client(minted.expect_status(200)["key"].as_str().unwrap());
        client.call_tool("up__echo", json!({})).await.output();
        first_gateway.human().delete(&format!("/v1/identities/a{index}")).await.expect_status(200);

        let response = match request {
            "list" => client.list_tools(json!({})).await,
            "rest" => client.get("/v1/capabilities").await,
            "sse" => client.get("/mcp/sse?once=1").await,
            tool => client.call_tool(tool, json!({})).await,
        };
        assert!(
            response.status == 401 && response.header("www-authenticate").is_some(),
            "{request}: {response:?}"
        );
        assert_eq!(mock.calls().len(), index + 1);
    }
}

#[tokio::test]
async fn id_is_never_used_twice() {
    let (mock, environment) = create_environment().await;
    let gateway = environment.serve().await;
    gateway.agent().call_tool("echo_ping", json!({})).await.output();
    gateway.human().post("/v1/identities", json!({ "id": "once" })).await.expect_status(200);
    gateway.human().delete("/v1/identities/once").await.expect_status(200);
    let mut config = config_with_upstream(&mock);
    config["principals"].as_array_mut().unwrap().remove(0);
    environment.write_config(&config);

    let admin = environment.serve().await;
    for id in ["once", "agt_other", "agt_main", "operator", "gateway"] {
        assert_eq!(
            admin.human().post("/v1/identities", json!({ "id": id })).await.status,
            409,
            "{id}"
        );
    }
    assert_eq!(
        get_column(
            &admin.human().get("/v1/identities").await.expect_status(200)["identities"],
            "id"
        ),
        ["once"]
    );
}

#[tokio::test]
async fn errors_name_the_invalid_field_or_the_key_expiry() {
    let (_mock, environment) = create_environment().await;
    let gateway = environment.serve().await;
    let cases = [
        (json!({ "id": "a", "scopes": ["raed"] }), "`read`"),
        (json!({ "id": "a", "roles": ["admin"] }), "`roles`"),
        (json!({ "id": "a", "expiresAt": "2001-01-01T00:00:00Z" }), "`expiresAt` has passed"),
        (json!({}), "`id` is missing"),
    ];
    for (body, expected_message) in cases {
        assert_contains(
            gateway.human().post("/v1/identities", body).await.expect_error(422, "invalid_field"),
            expected_message,
        );
    }
    let minted = gateway
        .human()
        .post("/v1/identities", json!({ "id": "a", "expiresAt": "2999-01-01T00:00:00Z" }))
        .await
        .expect_status(200);
    environment.execute_sql(
        "UPDATE gmcp.items SET value = replace(value, '2999-', '2001-') WHERE kind = 'identity'",
    )
    .await;
    assert_eq!(
        gateway
            .client(minted["key"].as_str().unwrap())
            .list_tools(json!({}))
            .await
            .expect_status(401)["reason"],
        "expired"
    );
}
