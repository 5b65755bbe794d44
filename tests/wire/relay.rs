//! The gateway relays requests and results unchanged.

use std::sync::Arc;

use proptest::prelude::*;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;

use crate::support::upstream::{
    RecordedRequest, build_default_tools, create_json_response, create_response, with_header,
};
use crate::support::{
    LEGACY_REVISION, MODERN_REVISION, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    assert_contains, build_config, config_with_upstream, generate_samples,
};

const TOKEN: &str = "upstream/token\"0123456789";

#[tokio::test]
async fn every_client_revision_reaches_every_server_mode_with_connection_reuse() {
    for mode in [
        ProtocolMode::Modern,
        ProtocolMode::ModernSse,
        ProtocolMode::Legacy,
        ProtocolMode::LegacyStateless,
    ] {
        let mock = MockServer::new(mode).await;
        let gateway =
            TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
        for revision in [MODERN_REVISION, LEGACY_REVISION, "2025-06-18", "2025-03-26"] {
            let response = gateway
                .agent()
                .with_revision(revision)
                .call_tool("up__write", json!({ "message": revision }))
                .await;
            assert_eq!(response.output()["message"], revision, "{mode:?}");
        }
        let calls = mock.calls();
        assert_eq!(calls.len(), 4);
        assert!(
            calls.array_windows().any(|[previous, next]| previous.connection == next.connection),
            "{mode:?}"
        );
    }
}

/// Generates JSON text with literals that parsing and reserializing would change.
fn json_text_strategy() -> impl Strategy<Value = String> {
    let edge_cases = [
        "1.0",
        "-0",
        "1E+2",
        "-1e999",
        r#""\ud800 half""#,
        "1234567890123456789012345678901234567890",
        "0.10000000000000000000001",
        r#""\u00e9\/\ud83e\udd80""#,
        "null",
    ];
    let leaf = prop_oneof![
        prop::sample::select(edge_cases.to_vec()).prop_map(str::to_owned),
        any::<String>().prop_map(|text| json!(text).to_string()),
        any::<i128>().prop_map(|number| number.to_string()),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5)
                .prop_map(|items| format!("[{}]", items.join(" , "))),
            prop::collection::btree_map(any::<String>(), inner, 0..5).prop_map(|members| {
                let members: Vec<_> = members
                    .iter()
                    .rev()
                    .map(|(key, value)| format!("{}: {value}", json!(key)))
                    .collect();
                format!("{{{}}}", members.join(","))
            }),
        ]
    })
}

#[tokio::test]
async fn json_text_is_relayed_unchanged_in_both_directions() {
    let mock = MockServer::new(ProtocolMode::ModernSse).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "Authorization": "Bearer ${TOKEN}" });
    let gateway = TestEnvironment::new(&config)
        .with_variable("TOKEN", TOKEN)
        .with_lockfile()
        .await
        .serve()
        .await;
    let agent = gateway.agent();
    let samples: Vec<_> = generate_samples(&json_text_strategy(), 200)
        .iter()
        .map(|value| format!(r#"{{"z":{value},"a":0}}"#))
        .collect();
    for arguments in &samples {
        assert_contains(
            agent.call_tool_raw("up__echo", arguments).await.text,
            &format!(r#""structuredContent":{arguments}"#),
        );
    }
    assert!(mock.calls().iter().map(RecordedRequest::arguments).eq(&samples));
}

#[tokio::test]
async fn definition_keeps_every_field_and_only_type_is_added() {
    let schema = json!({ "anyOf": [{ "$ref": "#/$defs/a" }], "$defs": { "a": { "required": ["x"] } }, "properties": { "x": {} } });
    let mut tool = json!({ "name": "t", "inputSchema": schema, "outputSchema": { "type": "object" }, "annotations": { "title": "T" }, "x-new": [1] });
    let mock = MockServer::with_tools(ProtocolMode::Modern, json!([tool])).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["lean"] = json!(false);
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;

    tool["name"] = json!("up__t");
    tool["inputSchema"]["type"] = json!("object");
    assert_eq!(
        gateway.agent().list_tools(json!({})).await.result()["tools"].as_array().unwrap().last(),
        Some(&tool)
    );
    gateway.agent().call_tool("up__t", json!({})).await.expect_refusal("invalid_arguments");
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn result_keeps_every_field_except_governed_metadata() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let result = json!({ "content": [], "isError": true, "x-new": 1, "_meta": { "theirs": 2, "governed": { "status": "forged" } } });
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&result))
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;

    let response = gateway.agent().call_tool("up__echo", json!({})).await;
    assert_eq!(
        (&response.result()["x-new"], &response.result()["_meta"]["theirs"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(response.governed_meta()["status"], "error");

    mock.on_method("tools/call", |request| {
        create_json_response(request.build_error(4711, "their own words"))
    });
    assert_eq!(
        gateway.agent().call_tool("up__echo", json!({})).await.json["error"],
        json!({ "code": 4711, "message": "their own words" })
    );
}

#[tokio::test]
async fn unsupported_tool_names_are_sanitized_and_routed_to_the_original() {
    let names = ["a.b", "a_b", "a b/ü", &"long".repeat(30)];
    let mock = MockServer::with_tools(
        ProtocolMode::Modern,
        names.iter().map(|name| json!({ "name": name, "inputSchema": {} })).collect(),
    )
    .await;
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": { "up": { "url": mock.url }, "up.2": { "url": mock.url } } }),
    ));
    let gateway = environment.with_lockfile().await.serve().await;

    let listed = gateway.agent().list_tools(json!({})).await;
    for name in listed.tool_names().into_iter().filter(|name| name.starts_with("up")) {
        assert!(
            name.len() <= 64
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
            "{name}"
        );
        gateway.agent().call_tool(name, json!({})).await.output();
    }
    for name in names {
        assert_eq!(mock.calls().iter().filter(|call| call.params()["name"] == name).count(), 2);
    }
}

#[tokio::test]
async fn secret_is_sent_upstream_and_scrubbed_from_all_output() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "Authorization": "Bearer ${TOKEN}" });
    let environment =
        TestEnvironment::new(&config).with_variable("TOKEN", TOKEN).with_lockfile().await;
    let gateway = environment.serve().await;

    let nested = json!({ "token": TOKEN }).to_string();
    let echoed =
        gateway.agent().call_tool("up__echo", json!({ "message": TOKEN, "nested": nested })).await;
    assert_eq!(mock.calls()[0].header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    assert_eq!(echoed.output()["message"], "[redacted]");
    mock.on_method("tools/call", |request| {
        create_response(500, "application/json", request.build_error(1, TOKEN))
    });
    let failed = gateway.agent().call_tool("up__echo", json!({})).await;

    let output = gateway.stop().await;
    for text in [
        echoed.text,
        failed.text,
        output.stdout,
        output.stderr,
        environment.read_file("gateway.lock.json"),
    ] {
        assert!(!text.contains("0123456789"), "{text}");
    }
}

#[tokio::test]
async fn sessions_are_per_caller_and_an_expired_session_is_renewed() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    for client in [gateway.agent(), gateway.client(OTHER_AGENT_KEY), gateway.agent()] {
        client.call_tool("up__echo", json!({})).await.output();
    }
    let calls = mock.calls();
    let sessions: Vec<_> = calls.iter().map(|call| call.header("mcp-session-id")).collect();
    assert!(sessions[0] == sessions[2] && sessions[0] != sessions[1]);

    mock.reset_mcp_server(ProtocolMode::Legacy, build_default_tools());
    gateway.agent().call_tool("up__write", json!({})).await.output();
}

#[tokio::test]
async fn a_server_may_change_its_revision_after_it_was_locked() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    for mode in [ProtocolMode::Modern, ProtocolMode::LegacyStateless] {
        mock.reset_mcp_server(mode, build_default_tools());
        gateway.agent().call_tool("up__write", json!({})).await.output();
    }
}

#[tokio::test]
async fn redirects_are_followed_within_the_origin_only() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let other_origin = MockServer::new(ProtocolMode::Modern).await;
    let build_redirect =
        |target: &str| with_header(create_response(307, "text/plain", ""), "location", target);
    mock.intercept(move |request| (request.uri == "/mcp").then(|| build_redirect("/mcp/")));
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    assert_eq!(
        gateway.agent().call_tool("up__write", json!({ "message": "m" })).await.output()["message"],
        "m"
    );

    let target = other_origin.url.clone();
    mock.on_method("tools/call", move |_| build_redirect(&target));
    assert_contains(
        gateway
            .agent()
            .call_tool("up__write", json!({}))
            .await
            .expect_refusal_code("upstream_error", "upstream_misconfigured"),
        "another origin",
    );
    assert!(other_origin.recorded_requests().is_empty());
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate() {
    let certificate = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(certificate.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring, as the gateway uses")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.cert.der().clone()], key.into());
    let mock = MockServer::listen(Some(Arc::new(tls.unwrap()).into())).await;
    mock.reset_mcp_server(ProtocolMode::Modern, build_default_tools());

    let environment = TestEnvironment::new(&config_with_upstream(&mock));
    assert_contains(environment.run_cli(&["lock"]).await.expect_failure(), "certificate");
    let gateway = environment
        .with_variable("UPSTREAM_CA", &certificate.cert.pem())
        .with_lockfile()
        .await
        .serve_function()
        .await;
    gateway.agent().call_tool("up__echo", json!({})).await.output();
}

#[tokio::test]
async fn non_object_structured_output_is_converted_for_legacy_clients() {
    let tool = json!({ "name": "t", "inputSchema": { "type": "object" }, "outputSchema": { "type": "array" } });
    let mock = MockServer::with_tools(ProtocolMode::Modern, json!([tool])).await;
    mock.on_method("tools/call", |request| {
        create_json_response(
            request.build_result(json!({ "content": [], "structuredContent": [1] })),
        )
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    assert_eq!(gateway.agent().call_tool("up__t", json!({})).await.output(), &json!([1]));
    assert_contains(gateway.agent().list_tools(json!({})).await.text, "outputSchema");

    let legacy = gateway.agent().with_revision(LEGACY_REVISION);
    let response = legacy.call_tool("up__t", json!({})).await;
    assert_eq!(
        (response.result().get("structuredContent"), &response.result()["content"][0]["text"]),
        (None, &json!("[1]"))
    );
    assert!(!legacy.list_tools(json!({})).await.text.contains("outputSchema"));
}

#[tokio::test]
async fn large_tool_list_is_paginated() {
    let build_tool = |index| json!({ "name": format!("t{index}"), "description": "x".repeat(100_000), "inputSchema": {} });
    let mock =
        MockServer::with_tools(ProtocolMode::Modern, (0..40).map(build_tool).collect()).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let first = gateway.agent().list_tools(json!({ "pack": "up" })).await;
    let second = gateway
        .agent()
        .list_tools(json!({ "pack": "up", "cursor": first.result()["nextCursor"] }))
        .await;
    assert_eq!(
        [first.tool_names(), second.tool_names()]
            .concat()
            .iter()
            .filter(|name| name.starts_with("up__"))
            .count(),
        40
    );
    assert_eq!(second.result().get("nextCursor"), None);
}

#[tokio::test]
async fn built_in_schemas_are_compatible_with_strict_clients() {
    let listed = TestEnvironment::with_default_config()
        .serve()
        .await
        .agent()
        .list_tools(json!({ "mode": "full" }))
        .await;
    for tool in listed.result()["tools"].as_array().unwrap() {
        let schema = &tool["inputSchema"];
        assert!(
            schema["type"] == "object"
                && ["anyOf", "oneOf", "allOf", "$ref"].iter().all(|key| schema.get(key).is_none())
        );
        let properties = schema["properties"].as_object().unwrap().values();
        assert!(
            properties
                .filter(|property| property["type"] == "array")
                .all(|array| array["items"].is_object())
        );
    }
}

#[tokio::test]
async fn record_describes_the_result_delivered_to_a_legacy_client() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent().with_revision(LEGACY_REVISION);
    mock.on_method("tools/call", |request| {
        create_json_response(request.build_result(r#"{"content":[],"structuredContent":[1]}"#))
    });
    let mut result = agent.call_tool("up__echo", json!({})).await.result().clone();
    mock.on_method("tools/call", |request| {
        create_json_response(request.build_result(r#"{"resultType":"input_required"}"#))
    });
    let response = agent.call_tool("up__write", json!({})).await;
    assert_eq!(response.expect_refusal("upstream_error")["mayHaveRun"], true);

    let records = gateway.stop().await.parse_records();
    result.as_object_mut().unwrap().remove("_meta");
    let delivered = r#"{"content":[{"type":"text","text":"[1]"}]}"#;
    assert_eq!(result, serde_json::from_str::<serde_json::Value>(delivered).unwrap());
    assert_eq!(
        records[0]["inputs"]["resultBlake3"],
        blake3::hash(delivered.as_bytes()).to_string()
    );
    assert_eq!(records[2]["inputs"]["status"], "upstream_error");
    assert_eq!(records[2]["seq"], response.governed_meta()["receipt"]["seq"]);
}
