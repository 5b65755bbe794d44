//! JWTs issued by an external identity provider.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::provider::{AUDIENCE, Key, Provider, encode_signing_input, get_unix_time};
use crate::support::upstream::create_response;
use crate::support::{
    GatewayProcess, MockServer, ProtocolMode, TestEnvironment, TestResponse, assert_contains,
    build_config, config_with_upstream, wait_until,
};

async fn serve_with_provider(jwt_options: Value) -> (Provider, GatewayProcess) {
    let provider = Provider::new().await;
    let gateway =
        TestEnvironment::new(&build_config(json!({ "jwt": provider.build_config(jwt_options) })))
            .serve()
            .await;
    (provider, gateway)
}

/// Starts a gateway with a scope for each upstream tool, and with groups that map to a reader, a
/// writer and a principal of another organisation.
async fn serve_with_groups() -> (Provider, MockServer, GatewayProcess) {
    let provider = Provider::new().await;
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["orgs"] = json!(["org_a"]);
    config["scopes"] = json!({ "read": ["up:echo"], "write": ["up:write"] });
    config["principals"].as_array_mut().unwrap().extend([
        json!({ "id": "agt_reader", "kind": "agent", "orgId": "org_a", "scopes": ["read"] }),
        json!({ "id": "agt_writer", "kind": "agent", "orgId": "org_a", "allow": ["up:write"] }),
        json!({ "id": "agt_far", "kind": "agent", "orgId": "org_b", "allow": ["*"] }),
    ]);
    let groups = json!({ "readers": "agt_reader", "writers": "agt_writer", "far": "agt_far" });
    config["jwt"] = provider.build_config(json!({ "groups": groups }));
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    (provider, mock, gateway)
}

async fn call_ping(gateway: &GatewayProcess, token: &str) -> TestResponse {
    gateway.client(token).call_tool("echo_ping", json!({})).await
}

async fn assert_refused(gateway: &GatewayProcess, token: &str, reason: &str) {
    let response = call_ping(gateway, token).await;
    assert_eq!(
        (response.status, &response.json["reason"]),
        (401, &json!(reason)),
        "{token}: {response:?}"
    );
    assert_contains(
        response.header("www-authenticate").unwrap(),
        r#"error="invalid_token", resource_metadata="#,
    );
}

#[tokio::test]
async fn keys_are_discovered_once_and_sub_names_a_principal() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    let tokens: Vec<_> = (0..10)
        .map(|id| provider.issue_token(json!({ "jti": id, "aud": ["other", AUDIENCE] })))
        .collect();
    for response in join_all(tokens.iter().map(|token| call_ping(&gateway, token))).await {
        assert_eq!(response.governed_meta()["principal"]["id"], "agt_main");
    }
    assert_eq!(provider.count_key_fetches(), 1);

    let metadata = gateway.anonymous().get("/.well-known/oauth-protected-resource/mcp").await;
    assert_eq!(metadata.expect_status(200)["authorization_servers"][0], provider.mock.origin());
}

#[tokio::test]
async fn unsigned_and_altered_tokens_are_refused() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    let claims = provider.build_claims(json!({}));
    let valid_token = provider.issue_token(json!({ "sub": "agt_other" }));
    for algorithm in ["none", "None", "ES256"] {
        let signing_input =
            encode_signing_input(&json!({ "alg": algorithm, "kid": "first" }), &claims);
        for signature in ["", valid_token.rsplit('.').next().unwrap()] {
            assert_refused(&gateway, &format!("{signing_input}.{signature}"), "invalid").await;
        }
    }
    assert_refused(&gateway, &Key::generate_es256().sign("first", &claims), "invalid").await;
    call_ping(&gateway, &valid_token).await.output();
}

#[tokio::test]
async fn jwks_key_is_never_used_as_a_shared_secret() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    let jwk = provider.key.to_jwk("first");
    let shared_key = Key::Hs256(vec![7; 32]);
    provider.publish_keys(&[jwk.clone(), shared_key.to_jwk("first")]);
    for key in [
        Key::Hs256(provider.key.public_bytes().into()),
        Key::Hs256(jwk.to_string().into()),
        shared_key,
    ] {
        assert_refused(&gateway, &key.sign("first", &provider.build_claims(json!({}))), "invalid")
            .await;
    }
    call_ping(&gateway, &provider.issue_token(json!({}))).await.output();
}

#[tokio::test]
async fn only_configured_algorithms_are_accepted() {
    let (provider, gateway) = serve_with_provider(json!({ "algorithms": ["EdDSA"] })).await;
    let ed_dsa_key = Key::generate_ed_dsa();
    provider.publish_keys(&[provider.key.to_jwk("first"), ed_dsa_key.to_jwk("second")]);
    call_ping(&gateway, &ed_dsa_key.sign("second", &provider.build_claims(json!({}))))
        .await
        .output();
    assert_refused(&gateway, &provider.issue_token(json!({})), "invalid").await;
}

#[tokio::test]
async fn shared_secret_mode_rejects_public_key_tokens_and_fetches_no_keys() {
    let provider = Provider::new().await;
    let secret = "s".repeat(32);
    let environment = TestEnvironment::new(&build_config(
        json!({ "jwt": provider.build_config(json!({ "secretEnv": "JWT_SECRET" })) }),
    ));
    let environment = environment.with_variable("JWT_SECRET", &secret);
    let gateway = environment.serve().await;
    let claims = provider.build_claims(json!({}));
    call_ping(&gateway, &Key::Hs256(secret.into()).sign("any", &claims)).await.output();
    assert_refused(&gateway, &Key::Hs256(vec![7; 32]).sign("any", &claims), "invalid").await;
    assert_refused(&gateway, &provider.issue_token(json!({})), "invalid").await;
    assert!(provider.mock.recorded_requests().is_empty());
    assert_contains(
        environment.with_variable("JWT_SECRET", "short").run_cli(&["check"]).await.expect_failure(),
        "JWT_SECRET",
    );
}

#[tokio::test]
async fn audience_issuer_expiry_and_a_known_subject_are_required() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    let cases = [
        (json!({ "aud": "another" }), "wrong_aud"),
        (json!({ "aud": [] }), "wrong_aud"),
        (json!({ "aud": null }), "invalid"),
        (json!({ "aud": 1 }), "invalid"),
        (json!({ "iss": "https://another.example" }), "invalid"),
        (json!({ "iss": null }), "invalid"),
        (json!({ "exp": get_unix_time() - 1 }), "expired"),
        (json!({ "exp": get_unix_time() - 3600 }), "expired"),
        (json!({ "exp": null }), "invalid"),
        (json!({ "exp": "never" }), "invalid"),
        (json!({ "nbf": get_unix_time() + 1800 }), "expired"),
        (json!({ "sub": "nobody" }), "invalid"),
        (json!({ "sub": null }), "invalid"),
    ];
    for (changes, reason) in cases {
        assert_refused(&gateway, &provider.issue_token(changes), reason).await;
    }
    assert_eq!(provider.count_key_fetches(), 1);
}

#[tokio::test]
async fn cached_token_is_rejected_after_it_expires() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    // Fetch the provider's keys first, so that the fetch does not use up the token's lifetime.
    call_ping(&gateway, &provider.issue_token(json!({}))).await.output();
    let token = provider.issue_token(json!({ "exp": get_unix_time() + 5 }));
    assert_eq!(call_ping(&gateway, &token).await.output()["pong"], true);
    wait_until(async || {
        (call_ping(&gateway, &token).await.json["reason"] == "expired").then_some(())
    })
    .await;
}

#[tokio::test]
async fn token_is_rejected_over_stdio_after_it_expires() {
    let provider = Provider::new().await;
    let token = provider.issue_token(json!({ "exp": get_unix_time() + 10 }));
    let mut config = build_config(json!({ "jwt": provider.build_config(json!({})) }));
    // Otherwise the token would be that principal's configured key, which never expires.
    config["principals"][0]["keyEnv"] = json!("UNSET_KEY");
    let environment = TestEnvironment::new(&config).with_variable("GATEWAY_AGENT_KEY", &token);
    let mut stdio = environment.spawn_cli(&["stdio"]);
    let params = json!({ "name": "echo_ping" });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    stdio.send(&request).await;
    assert_eq!(stdio.receive().await["result"]["structuredContent"]["pong"], true);
    let error = wait_until(async || {
        stdio.send(&request).await;
        stdio.receive().await.get("error").cloned()
    })
    .await;
    assert_contains(&error["message"], "expired");
}

#[tokio::test]
async fn rotated_keys_are_fetched_without_a_fetch_per_invalid_token() {
    let (provider, gateway) = serve_with_provider(json!({})).await;
    call_ping(&gateway, &provider.issue_token(json!({}))).await.output();
    let new_key = Key::generate_ed_dsa();
    let claims = provider.build_claims(json!({}));
    provider.publish_keys(&[new_key.to_jwk("second")]);
    call_ping(&gateway, &new_key.sign("second", &claims)).await.output();
    assert_eq!(provider.count_key_fetches(), 2);

    assert_refused(&gateway, &provider.issue_token(json!({ "jti": "new" })), "invalid").await;
    for id in 0..50 {
        assert_refused(&gateway, &new_key.sign(&format!("unknown-{id}"), &claims), "invalid").await;
    }
    assert!(provider.count_key_fetches() < 10, "{} fetches", provider.count_key_fetches());
}

#[tokio::test]
async fn provider_outage_affects_only_instances_without_cached_keys() {
    let provider = Provider::new().await;
    let jwt =
        provider.build_config(json!({ "jwksUrl": format!("{}/keys", provider.mock.origin()) }));
    let environment = TestEnvironment::new(&build_config(json!({ "jwt": jwt })));
    let warm = environment.serve().await;
    let cold = environment.serve().await;
    call_ping(&warm, &provider.issue_token(json!({}))).await.output();
    assert_eq!(provider.mock.recorded_requests().len(), 1);

    provider.mock.intercept(|_| Some(create_response(500, "text/plain", "")));
    assert_refused(
        &warm,
        &Key::generate_es256().sign("unknown", &provider.build_claims(json!({}))),
        "invalid",
    )
    .await;
    let token = provider.issue_token(json!({ "jti": "new" }));
    call_ping(&warm, &token).await.output();
    call_ping(&cold, &token).await.expect_status(503);
    cold.agent().call_tool("echo_ping", json!({})).await.output();
}

#[tokio::test]
async fn group_templates_are_merged_and_every_record_has_the_subject() {
    let (provider, mock, gateway) = serve_with_groups().await;
    let issue_token =
        |groups: Value| provider.issue_token(json!({ "sub": "alice", "groups": groups }));
    let reader = gateway.client(&issue_token(json!("readers")));
    reader.call_tool("up__echo", json!({})).await.output();
    assert_eq!(reader.call_tool("up__write", json!({})).await.error_codes().1, -32602);

    let multi_group_token = issue_token(json!(["writers", "unmapped", "readers", "far"]));
    for tool in ["up__echo", "up__write"] {
        let response = gateway.client(&multi_group_token).call_tool(tool, json!({})).await;
        response.output();
        assert_eq!(response.governed_meta()["principal"]["subject"], "alice");
    }
    // Only the other organisation's template allows `echo_ping`.
    assert_eq!(call_ping(&gateway, &multi_group_token).await.error_codes().1, -32602);
    assert_refused(&gateway, &issue_token(json!(["unmapped"])), "invalid").await;
    assert!(!format!("{:?}", mock.recorded_requests()).contains(&multi_group_token));

    let mut records = gateway.stop().await.parse_records();
    records.retain(|record| record["event"].as_str().unwrap().starts_with("tool."));
    assert!(records.len() >= 5, "{records:?}");
    for record in records {
        assert_eq!((&record["actor"], &record["subject"]), (&json!("agt_reader"), &json!("alice")));
    }
}

#[tokio::test]
async fn groups_claim_may_be_nested() {
    let jwt = json!({ "claim": "realm_access.roles", "groups": { "dev": "agt_other" } });
    let (provider, gateway) = serve_with_provider(jwt).await;
    let token =
        provider.issue_token(json!({ "sub": "alice", "realm_access": { "roles": ["dev"] } }));
    assert_eq!(call_ping(&gateway, &token).await.governed_meta()["principal"]["id"], "agt_other");
    assert_refused(
        &gateway,
        &provider.issue_token(json!({ "sub": "alice", "groups": ["dev"] })),
        "invalid",
    )
    .await;
}

#[tokio::test]
async fn token_scopes_only_restrict_permissions() {
    let (provider, mock, gateway) = serve_with_groups().await;
    let read_scoped = gateway.client(&provider.issue_token(json!({ "scope": "openid read" })));
    read_scoped.call_tool("up__echo", json!({})).await.output();
    assert!(
        !read_scoped.list_tools(json!({ "pack": "up" })).await.tool_names().contains(&"up__write")
    );
    let response = read_scoped.call_tool("up__write", json!({})).await;
    assert_eq!(response.status, 403);
    assert_contains(
        response.header("www-authenticate").unwrap(),
        r#"error="insufficient_scope", scope="openid read write", resource_metadata="#,
    );
    read_scoped.call_tool("context_call", json!({ "name": "up__write" })).await;

    // No scope would allow the call, so the response has no scope challenge.
    let write_scoped = gateway
        .client(&provider.issue_token(json!({ "sub": "agt_reader", "scp": ["write", "mcp"] })));
    let response = write_scoped.call_tool("up__write", json!({})).await;
    assert_eq!((response.error_codes().1, response.header("www-authenticate")), (-32602, None));
    for empty_scope in [json!(""), json!([]), json!(1)] {
        let client = gateway.client(&provider.issue_token(json!({ "scope": empty_scope })));
        assert_eq!(client.call_tool("up__echo", json!({})).await.status, 403);
    }
    assert_eq!(mock.call_count(), 1);
}

#[tokio::test]
async fn unsafe_or_invalid_jwt_config_is_rejected() {
    let provider = Provider::new().await;
    let cases = [
        (json!({ "algorithms": ["HS256"] }), "secretEnv"),
        (json!({ "algorithms": ["none"] }), "expected one of"),
        (json!({ "algorithms": [] }), "at least one"),
        (json!({ "audience": "" }), "cannot be empty"),
        (json!({ "issuer": "http://provider.invalid" }), "https://"),
        (json!({ "jwksUrl": "http://provider.invalid/keys" }), "https://"),
        (json!({ "secretEnv": "SECRET", "signIn": { "clientId": "c" } }), "cannot go with"),
        (json!({ "groups": { "dev": "agt_mian" } }), "agt_main"),
    ];
    for (jwt, expected) in cases {
        let environment =
            TestEnvironment::new(&build_config(json!({ "jwt": provider.build_config(jwt) })));
        assert_contains(environment.run_cli(&["check"]).await.expect_failure(), expected);
    }
}
