//! Stateless support for each MCP revision.

use serde_json::{Value, json};

use crate::support::{LEGACY_REVISION, MODERN_REVISION, TestEnvironment};

fn build_request(id: impl Into<Value>, method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

#[tokio::test]
async fn initialize_echoes_a_known_version_and_offers_the_latest_otherwise() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let versions = [
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        (LEGACY_REVISION, LEGACY_REVISION),
        ("1999-01-01", LEGACY_REVISION),
    ];
    for (requested, expected) in versions {
        let initialize = build_request(1, "initialize", &json!({ "protocolVersion": requested }));
        let response = gateway.agent().post("/mcp", initialize).await;
        assert_eq!(response.result()["protocolVersion"], expected);
        assert_eq!(response.header("mcp-session-id"), None);
    }
}

#[tokio::test]
async fn only_modern_results_have_a_result_type() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    for (revision, expected) in
        [(MODERN_REVISION, json!("complete")), (LEGACY_REVISION, Value::Null)]
    {
        let response = gateway.agent().with_revision(revision).list_tools(json!({})).await;
        let result = response.result();
        assert_eq!(result["resultType"], expected);
        assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(0), &json!("private")));
    }
    let discovered = gateway.agent().send_rpc("server/discover", json!({})).await;
    assert_eq!(discovered.result()["supportedVersions"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_method_exists_only_in_its_revisions() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let legacy = gateway.agent().with_revision(LEGACY_REVISION);
    assert_eq!(legacy.send_rpc("ping", json!({})).await.result(), &json!({}));
    assert_eq!(legacy.send_rpc("server/discover", json!({})).await.error_codes(), (200, -32601));
    assert_eq!(gateway.agent().send_rpc("ping", json!({})).await.error_codes(), (404, -32601));
}

#[tokio::test]
async fn modern_headers_must_mirror_the_body() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let (client, body) =
        gateway.agent().prepare_request("tools/call", json!({ "name": "echo_ping" }));
    for (name, value) in [
        ("mcp-name", "other"),
        ("mcp-method", "tools/list"),
        ("mcp-protocol-version", LEGACY_REVISION),
    ] {
        assert_eq!(
            client.clone().with_header(name, value).post("/mcp", &body).await.error_codes(),
            (400, -32020)
        );
    }
    client
        .clone()
        .with_header("mcp-name", "=?base64?ZWNob19waW5n?=")
        .post("/mcp", &body)
        .await
        .output();
    let without_meta = build_request(1, "tools/call", &json!({ "name": "echo_ping" }));
    assert_eq!(client.post("/mcp", without_meta).await.error_codes(), (400, -32602));
}

#[tokio::test]
async fn unknown_version_error_lists_the_supported_versions() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let response = gateway.agent().with_revision("2031-01-01").list_tools(json!({})).await;
    assert_eq!(response.error_codes(), (400, -32022));
    assert_eq!(response.json["error"]["data"]["supported"][0], MODERN_REVISION);
}

#[tokio::test]
async fn notifications_get_202_and_run_nothing() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let call =
        json!({ "jsonrpc": "2.0", "method": "tools/call", "params": { "name": "echo_ping" } });
    for body in [call.clone(), json!([call])] {
        let response = gateway.agent().post("/mcp", body).await;
        assert_eq!((response.status, &*response.text), (202, ""));
    }
    assert_eq!(gateway.stop().await.parse_records(), [] as [serde_json::Value; 0]);
}

#[tokio::test]
async fn only_the_oldest_revision_has_batches() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let batch = json!([
        build_request("a", "tools/call", &json!({ "name": "echo_ping" })),
        { "jsonrpc": "2.0", "method": "notifications/initialized" },
        build_request("b", "initialize", &json!({})),
        7,
    ]);
    let responses = gateway.agent().post("/mcp", &batch).await.expect_status(200);
    assert_eq!(responses[0]["result"]["structuredContent"]["pong"], true);
    assert_eq!(
        (&responses[1]["id"], &responses[1]["error"]["code"]),
        (&json!("b"), &json!(-32600))
    );
    assert_eq!(responses[2]["error"]["code"], -32600);

    let newer_client = gateway.agent().with_header("mcp-protocol-version", "2025-06-18");
    assert_eq!(newer_client.post("/mcp", batch).await.error_codes(), (400, -32600));
}

#[tokio::test]
async fn request_id_is_echoed_verbatim() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    for id in ["123456789012345678901234567890", r#""\u00e9""#, "-0"] {
        let response = gateway
            .agent()
            .post("/mcp", format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#))
            .await;
        assert_eq!(response.text, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}
