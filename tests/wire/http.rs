//! Routes, methods, origins and the event stream.

use http::Method;
use http_body_util::BodyExt;
use serde_json::json;

use crate::support::{TestEnvironment, assert_contains, build_config};

#[tokio::test]
async fn health_needs_no_key_and_reports_the_config_digest() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    let check_output = environment.run_cli(&["check"]).await.expect_success();
    for path in ["/health", "/healthz"] {
        let health = gateway.anonymous().get(path).await.expect_status(200);
        assert_eq!((&health["ok"], &health["mode"]), (&json!(true), &json!("stateless")));
        assert_contains(&check_output, health["configDigest"].as_str().unwrap());
    }
}

#[tokio::test]
async fn mcp_is_served_at_each_path_without_a_session() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    for path in ["/mcp", "/mcp/", "/api"] {
        let response = gateway.agent().with_endpoint(path).call_tool("echo_ping", json!({})).await;
        assert_eq!(response.output()["pong"], true);
        assert_eq!(response.header("mcp-session-id"), None);
    }
}

#[tokio::test]
async fn get_and_delete_are_405_with_or_without_a_key() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    for client in [gateway.agent(), gateway.anonymous()] {
        for method in [Method::GET, Method::DELETE] {
            let response = client.send(method, "/mcp", "").await;
            assert_eq!((response.status, response.header("allow")), (405, Some("POST, OPTIONS")));
        }
    }
}

#[tokio::test]
async fn allows_only_same_origin_loopback_and_configured_origins() {
    let environment = TestEnvironment::new(&build_config(
        json!({ "allowedOrigins": ["https://app.example.com"] }),
    ));
    let gateway = environment.serve_function().await;
    let create_client = |origin| {
        gateway.agent().with_header("host", "gw.example.com").with_header("origin", origin)
    };
    for origin in ["https://app.example.com", "https://gw.example.com", "http://localhost:6274"] {
        let response = create_client(origin).list_tools(json!({})).await;
        assert_eq!(
            (response.status, response.header("access-control-allow-origin")),
            (200, Some(origin))
        );
        assert_eq!(create_client(origin).send(Method::OPTIONS, "/mcp", "").await.status, 204);
    }
    for origin in
        ["https://evil.example", "null", "http://app.example.com", "http://localhost.evil.example"]
    {
        let response = create_client(origin).list_tools(json!({})).await;
        assert_eq!((response.status, response.header("access-control-allow-origin")), (403, None));
    }
}

#[tokio::test]
async fn loopback_server_rejects_a_non_loopback_host_header() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    assert_eq!(
        gateway.agent().with_header("host", "rebound.example").get("/health").await.status,
        403
    );
}

#[tokio::test]
async fn the_event_stream_names_the_principal_and_ends_on_a_function() {
    let environment = TestEnvironment::with_default_config();
    let function = environment.serve_function().await;
    assert_eq!(function.anonymous().get("/mcp/sse").await.status, 401);
    let response = function.agent().get("/mcp/sse").await;
    assert_eq!(response.text.matches("data: ").count(), 1);
    assert_contains(&response.text, r#""id":"agt_main""#);

    let gateway = environment.serve().await;
    let mut stream = gateway.agent().send_streaming(Method::GET, "/mcp/sse", "").await.unwrap();
    assert_eq!(stream.frame().await.unwrap().unwrap().into_data().unwrap(), response.text);
}

#[tokio::test]
async fn serves_the_embedded_index_page_and_no_other_files() {
    let gateway = TestEnvironment::with_default_config().serve_function().await;
    assert_contains(gateway.anonymous().get("/").await.text, "<html");
    for path in ["/gateway.json", "/../Cargo.toml", "/.env"] {
        assert_eq!(gateway.anonymous().get(path).await.status, 404);
    }
}
