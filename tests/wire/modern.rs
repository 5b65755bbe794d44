//! Relay features of revision 2026-07-28: multi-round-trip requests, mirrored headers and trace
//! context.

use serde_json::json;

use crate::support::upstream::{create_json_response, create_response};
use crate::support::{
    LEGACY_REVISION, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream,
};

#[tokio::test]
async fn request_state_is_bound_to_caller_and_arguments_across_instances() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let input_request = json!({ "resultType": "input_required", "inputRequests": { "q": { "method": "elicitation/create" } }, "requestState": "theirs" });
    mock.intercept(move |request| {
        (request.rpc_method() == "tools/call" && !request.text.contains("requestState"))
            .then(|| create_json_response(request.build_result(&input_request)))
    });
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let first = environment.serve().await;
    let second = environment.serve_function().await;
    let capabilities =
        json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });

    let input_required = first.agent().send_rpc("tools/call", json!({ "name": "up__echo", "_meta": { "io.modelcontextprotocol/clientCapabilities": capabilities } })).await;
    assert_eq!(
        (&input_required.result()["resultType"], &input_required.governed_meta()["status"]),
        (&json!("input_required"), &json!("input_required"))
    );
    assert_eq!(
        mock.calls()[0].params()["_meta"]["io.modelcontextprotocol/clientCapabilities"],
        json!({ "elicitation": {}, "extensions": {} })
    );

    let retry = json!({ "name": "up__echo", "inputResponses": { "q": {} }, "requestState": input_required.result()["requestState"] });
    let modify_retry = |key: &str, value| {
        let mut retry = retry.clone();
        retry[key] = value;
        retry
    };
    for (client, params) in [
        (second.client(OTHER_AGENT_KEY), retry.clone()),
        (second.agent(), modify_retry("requestState", json!("theirs"))),
        (second.agent(), modify_retry("arguments", json!({ "message": "other" }))),
        (second.agent(), modify_retry("name", json!("up__write"))),
    ] {
        assert_eq!(client.send_rpc("tools/call", params).await.error_codes(), (200, -32602));
    }
    second.agent().send_rpc("tools/call", retry).await.output();
    let forwarded = mock.calls()[1].params();
    assert_eq!(
        (&forwarded["requestState"], &forwarded["inputResponses"]),
        (&json!("theirs"), &json!({ "q": {} }))
    );
    let legacy =
        first.agent().with_revision(LEGACY_REVISION).call_tool("up__echo", json!({})).await;
    assert_contains(
        legacy.expect_refusal_code("upstream_error", "input_required_unsupported"),
        "2026-07-28",
    );
}

#[tokio::test]
async fn a_missing_capability_is_relayed_with_its_status() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.on_method("tools/call", |request| {
        create_response(400, "application/json", request.build_error(-32021, "needs sampling"))
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    assert_eq!(gateway.agent().call_tool("up__echo", json!({})).await.error_codes(), (400, -32021));
}

pub(crate) async fn create_mirrored_header_environment() -> (MockServer, TestEnvironment) {
    let build_tool = |name, schema_type| json!({ "name": name, "inputSchema": { "type": "object", "properties": { "city": { "type": schema_type, "x-mcp-header": "City" } } } });
    let mock = MockServer::with_tools(
        ProtocolMode::Modern,
        json!([build_tool("t", "string"), build_tool("bad", "number")]),
    )
    .await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock));
    assert_contains(environment.run_cli(&["lock"]).await.stderr, "`bad` is left out");
    (mock, environment)
}

#[tokio::test]
async fn param_headers_are_validated_inbound_and_regenerated_outbound() {
    let (mock, environment) = create_mirrored_header_environment().await;
    let gateway = environment.serve().await;
    let arguments = json!({ "city": "Åre" });
    let encoded = "=?base64?w4VyZQ==?=";
    let with_city_header = |value| gateway.agent().with_header("mcp-param-city", value);

    for (client, arguments) in [
        (gateway.agent(), &arguments),
        (with_city_header("Oslo"), &arguments),
        (with_city_header("Oslo"), &json!({})),
    ] {
        assert_eq!(client.call_tool("up__t", arguments.clone()).await.error_codes(), (400, -32020));
    }
    with_city_header(encoded)
        .with_header("mcp-param-new", "n")
        .call_tool("up__t", arguments.clone())
        .await
        .output();
    gateway
        .agent()
        .with_revision(LEGACY_REVISION)
        .call_tool("up__t", arguments.clone())
        .await
        .output();
    with_city_header("Oslo")
        .call_tool("context_call", json!({ "name": "up__t", "arguments": arguments }))
        .await
        .output();

    let calls = mock.calls();
    assert!(calls.iter().all(|call| call.header("mcp-param-city") == Some(encoded)
        && call.header("mcp-name") == Some("t")));
    assert_eq!((calls.len(), calls[0].header("mcp-param-new")), (3, Some("n")));
}

#[tokio::test]
async fn trace_context_reaches_the_upstream_from_meta_or_a_header() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let traced = gateway.agent().with_header("traceparent", "from-header");
    traced.call_tool("up__echo", json!({})).await.output();
    traced
        .send_rpc(
            "tools/call",
            json!({ "name": "up__echo", "_meta": { "traceparent": "from-meta" } }),
        )
        .await
        .output();
    let traceparents: Vec<_> =
        mock.calls().iter().map(|call| call.params()["_meta"]["traceparent"].clone()).collect();
    assert_eq!(traceparents, ["from-header", "from-meta"]);
}
