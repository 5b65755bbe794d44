//! A slow, unreachable or misbehaving upstream fails only its own calls.

use serde_json::{Value, json};

use crate::support::upstream::{
    build_default_tools, create_json_response, create_response, with_header,
};
use crate::support::{
    MODERN_REVISION, MockServer, ProtocolMode, TestEnvironment, assert_contains, build_config,
    config_with_upstream, get_column,
};

#[tokio::test]
async fn unreachable_server_is_named_and_other_servers_still_work() {
    let unreachable = MockServer::new(ProtocolMode::Modern).await;
    let healthy = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": { "dead": { "url": unreachable.url }, "alive": { "url": healthy.url } } }),
    ));
    let environment = environment.with_lockfile().await;
    drop(unreachable);
    let gateway = environment.serve().await;

    assert!(gateway.agent().list_tools(json!({})).await.tool_names().contains(&"dead__write"));
    let refusal =
        gateway.agent().call_tool("dead__write", json!({})).await.expect_refusal("upstream_error");
    assert_eq!((&refusal["server"], refusal.get("mayHaveRun")), (&json!("dead"), None));
    gateway.agent().call_tool("alive__write", json!({})).await.output();
}

#[tokio::test]
async fn timeout_reports_may_have_run_and_is_not_retried() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    config["mcpServers"]["up"]["timeoutMs"] = json!(300);
    environment.write_config(&config);
    let gateway = environment.serve().await;

    let refusal = gateway
        .agent()
        .call_tool("up__stall", json!({}))
        .await
        .expect_refusal_code("upstream_error", "upstream_timeout");
    assert_contains(&refusal, "300 ms");
    assert_eq!(refusal["mayHaveRun"], true);
    assert!(mock.calls().len() <= 1);
}

#[tokio::test]
async fn invalid_response_is_an_error_and_is_not_retried() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway = TestEnvironment::new(&config_with_upstream(&mock))
        .with_lockfile()
        .await
        .serve_function()
        .await;
    let cases = [
        (
            200,
            "text/html",
            "<html>".to_owned(),
            "upstream_invalid_response",
            "JSON-RPC",
            json!(true),
        ),
        (
            200,
            "text/event-stream",
            ": nothing\n\n".to_owned(),
            "upstream_invalid_response",
            "event stream",
            json!(true),
        ),
        (
            200,
            "application/json",
            "x".repeat(5_000_000),
            "result_too_large",
            "4480000",
            json!(true),
        ),
        (502, "text/plain", String::new(), "upstream_rejected", "HTTP 502", json!(true)),
        (429, "text/plain", String::new(), "upstream_rejected", "HTTP 429", Value::Null),
        (401, "text/plain", String::new(), "upstream_unauthorized", "HTTP 401", Value::Null),
    ];
    for (call_count, (status, content_type, body, code, expected, may_have_run)) in (1..).zip(cases)
    {
        mock.on_method("tools/call", move |_| create_response(status, content_type, body.clone()));
        let response = gateway.agent().call_tool("up__write", json!({})).await;
        let refusal = response.expect_refusal_code("upstream_error", code);
        assert_contains(&refusal, expected);
        assert_eq!(
            (response.status, &refusal["mayHaveRun"], mock.calls().len()),
            (200, &may_have_run, call_count)
        );
    }
}

#[tokio::test]
async fn response_with_a_mismatched_id_is_rejected() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.on_method("tools/call", |_| {
        create_json_response(r#"{"jsonrpc":"2.0","id":999,"result":{"content":[]}}"#)
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    gateway.agent().call_tool("up__echo", json!({})).await.expect_refusal("upstream_error");
}

#[tokio::test]
async fn a_missing_secret_disables_only_its_server() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let servers = json!({ "open": { "url": mock.url }, "keyed": { "url": mock.url, "headers": { "X-Key": "${THE_KEY}" } } });
    let environment = TestEnvironment::new(&build_config(json!({ "mcpServers": servers })))
        .with_variable("THE_KEY", "k")
        .with_lockfile()
        .await
        .without_variable("THE_KEY");
    let gateway = environment.serve_function().await;
    assert_contains(
        gateway
            .agent()
            .call_tool("keyed__echo", json!({}))
            .await
            .expect_refusal_code("unavailable", "server_disabled"),
        "THE_KEY",
    );
    gateway.agent().call_tool("open__echo", json!({})).await.output();
    assert_contains(environment.run_cli(&["check"]).await.expect_failure(), "THE_KEY");
}

#[tokio::test]
async fn plain_http_to_a_remote_host_requires_opt_in() {
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": { "far": { "url": "http://far.invalid/mcp" } } }),
    ));
    assert_contains(environment.run_cli(&["check"]).await.expect_failure(), "allowHttp");
}

#[tokio::test]
async fn compressed_or_mislabelled_response_is_an_error() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock));
    mock.on_method("tools/list", |_| {
        with_header(create_json_response("\u{1f}"), "content-encoding", "gzip")
    });
    assert_contains(environment.run_cli(&["lock"]).await.expect_failure(), "compressed");
    assert_eq!(mock.recorded_requests()[0].header("accept-encoding"), Some("identity"));
    mock.on_method("tools/list", |request| {
        create_response(200, "text/event-stream", request.build_result(json!({ "tools": [] })))
    });
    assert_contains(environment.run_cli(&["lock"]).await.expect_failure(), "without the response");
}

#[tokio::test]
async fn upstream_report_shows_health_and_drift_to_admins_only() {
    let unchanged = MockServer::new(ProtocolMode::Legacy).await;
    let drifted = MockServer::new(ProtocolMode::Modern).await;
    let unreachable = MockServer::new(ProtocolMode::Modern).await;
    let servers = json!({ "a": { "url": unchanged.url }, "b": { "url": drifted.url }, "c": { "url": unreachable.url } });
    let gateway = TestEnvironment::new(&build_config(json!({ "mcpServers": servers })))
        .with_lockfile()
        .await
        .serve_function()
        .await;
    drifted.reset_mcp_server(
        ProtocolMode::Modern,
        json!([{ "name": "echo" }, { "name": "new" }, build_default_tools()[1]]),
    );
    drop(unreachable);

    let report = gateway.human().get("/v1/upstreams").await.expect_status(200);
    assert_eq!(get_column(&report["upstreams"], "status"), ["ok", "drifted", "down"]);
    assert_eq!(
        report["upstreams"][1]["drift"],
        json!({ "added": ["new"], "changed": ["echo"], "removed": ["stall"] })
    );
    gateway.agent().get("/v1/upstreams").await.expect_status(403);
}

#[tokio::test]
async fn an_error_response_with_a_4xx_status_keeps_its_message_and_is_sent_once() {
    for mode in [ProtocolMode::Legacy, ProtocolMode::LegacyStateless, ProtocolMode::Modern] {
        let mock = MockServer::new(mode).await;
        let gateway =
            TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
        let cases = [(400, "disk full"), (404, "no such row"), (400, "checkout session expired")];
        for (call_count, (status, message)) in (1..).zip(cases) {
            mock.on_method("tools/call", move |request| {
                create_response(status, "application/json", request.build_error(-32000, message))
            });
            let refusal = gateway
                .agent()
                .call_tool("up__write", json!({}))
                .await
                .expect_refusal_code("upstream_error", "upstream_rejected");
            assert_contains(&refusal, message);
            assert_eq!(refusal["mayHaveRun"], true);
            assert_eq!(mock.call_count(), call_count);
        }
    }
}

#[tokio::test]
async fn failed_call_is_not_retried_with_a_newly_supported_revision() {
    let mock = MockServer::new(ProtocolMode::LegacyStateless).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    mock.on_method("server/discover", |request| {
        create_json_response(
            request.build_result(json!({ "supportedVersions": [MODERN_REVISION] })),
        )
    });
    mock.on_method("tools/call", |request| {
        create_response(400, "application/json", request.build_error(-32000, "disk full"))
    });
    gateway.agent().call_tool("up__write", json!({})).await.expect_refusal("upstream_error");
    assert_eq!(mock.call_count(), 1);
}

#[tokio::test]
async fn a_session_that_the_server_rejects_with_400_is_renewed() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    gateway.agent().call_tool("up__write", json!({})).await.output();
    let expired_session_id = mock.calls()[0].header("mcp-session-id").unwrap().to_owned();
    mock.intercept(move |request| {
        (request.header("mcp-session-id") == Some(&expired_session_id)).then(|| {
            create_response(
                400,
                "application/json",
                request.build_error(-32000, "No valid session ID"),
            )
        })
    });
    gateway.agent().call_tool("up__write", json!({})).await.output();
}

#[tokio::test]
async fn failed_handshake_does_not_report_may_have_run() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    mock.on_method("initialize", |_| create_response(502, "text/plain", ""));
    let refusal = gateway
        .agent()
        .call_tool("up__write", json!({}))
        .await
        .expect_refusal_code("upstream_error", "upstream_unreachable");
    assert_contains(&refusal, "HTTP 502");
    assert_eq!(refusal.get("mayHaveRun"), None);
}

#[tokio::test]
async fn call_specific_400_reports_may_have_run_unless_it_is_a_protocol_error() {
    let format_error = |code: i64| {
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": "failed" } })
            .to_string()
    };
    for mode in [ProtocolMode::Legacy, ProtocolMode::LegacyStateless, ProtocolMode::Modern] {
        let mock = MockServer::new(mode).await;
        let gateway =
            TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
        let cases = [
            ("text/plain", "an exception".to_owned(), json!(true)),
            ("application/json", format_error(-32000), json!(true)),
            ("application/json", format_error(-32700), Value::Null),
            ("application/json", format_error(-32020), Value::Null),
            ("application/json", format_error(-32022), Value::Null),
        ];
        for (call_count, (content_type, body, expected)) in (1..).zip(cases) {
            mock.on_method("tools/call", move |_| create_response(400, content_type, body.clone()));
            let refusal = gateway
                .agent()
                .call_tool("up__write", json!({}))
                .await
                .expect_refusal("upstream_error");
            assert_eq!((&refusal["mayHaveRun"], mock.call_count()), (&expected, call_count));
        }
    }
}

#[tokio::test]
async fn a_server_that_drops_its_legacy_revision_is_renegotiated() {
    for mode in [ProtocolMode::Legacy, ProtocolMode::LegacyStateless] {
        let mock = MockServer::new(mode).await;
        let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
        let with_session = environment.serve().await;
        let without_session = environment.serve().await;
        with_session.agent().call_tool("up__write", json!({})).await.output();
        mock.reset_mcp_server(ProtocolMode::Modern, build_default_tools());
        mock.intercept(|request| match request.rpc_method() {
            "ping" | "initialize" => Some(create_response(
                404,
                "application/json",
                request.build_error(-32601, "no such method"),
            )),
            _ if request.header("mcp-protocol-version") == Some(MODERN_REVISION) => None,
            _ => Some(create_response(
                400,
                "application/json",
                request.build_error(-32022, "unsupported version"),
            )),
        });
        for gateway in [with_session, without_session] {
            gateway.agent().call_tool("up__write", json!({})).await.output();
        }
    }
}
