//! Invalid requests get a specific error, and the gateway keeps serving.

use http::Method;
use proptest::prelude::*;
use serde_json::json;

use crate::support::{LEGACY_REVISION, TestEnvironment, assert_contains, generate_samples};

#[tokio::test]
async fn each_malformed_message_gets_a_specific_error() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let format_ping =
        |params: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{params}}}"#);
    let deep_object = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let cases = [
        (String::new(), -32700, "not valid JSON"),
        ("{\"jsonrpc\":".to_owned(), -32700, "not valid JSON"),
        (r#"{"id":1,"method":"ping"}"#.to_owned(), -32600, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_owned(), -32600, "`id`"),
        (format_ping("[]"), -32600, "`params` is an object"),
        (format_ping(r#"{"a":{"k":1,"\u006b":2}}"#), -32600, "appears twice"),
        (format_ping(&deep_object), -32600, "nested more than 100"),
        ("[]".to_owned(), -32600, "1 to 100"),
        (format!("[{}]", vec![format_ping("{}"); 101].join(",")), -32600, "1 to 100"),
    ];
    for (body, code, expected) in cases {
        let response = gateway.agent().post("/mcp", body).await;
        assert_eq!(response.error_codes(), (400, code));
        assert_contains(response.text, expected);
    }
    assert_eq!(
        gateway.agent().send(Method::POST, "/mcp", &b"\xff\xfe"[..]).await.error_codes(),
        (400, -32700)
    );
    gateway.agent().post("/mcp", format!("\u{feff}{}\r\n", format_ping("{}"))).await.result();
}

#[tokio::test]
async fn accepts_4_mib_and_returns_413_above_the_limit() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let send_ping = async |byte_count| {
        gateway.agent().call_tool("echo_ping", json!({ "message": "x".repeat(byte_count) })).await
    };
    let response = send_ping(4_500_000).await;
    assert_eq!(response.status, 413);
    assert_contains(response.text, "4500000");
    assert_eq!(
        send_ping(4 << 20).await.output()["echo"]["message"].as_str().unwrap().len(),
        4 << 20
    );
}

#[tokio::test]
async fn built_in_schemas_are_closed_and_enforced() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let cases = [
        ("context_need", json!({ "packs": "core" }), "packs"),
        ("stripe_charge", json!({ "amountCents": -1 }), "/amountCents"),
        ("search_web", json!({}), "query"),
        ("echo_ping", json!([]), "object"),
    ];
    for (tool, arguments, expected) in cases {
        assert_contains(
            &gateway
                .agent()
                .call_tool(tool, arguments)
                .await
                .expect_refusal_code("invalid_arguments", "invalid_arguments")["errors"],
            expected,
        );
    }
}

#[tokio::test]
async fn mutated_request_always_gets_a_json_rpc_response() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let arguments =
        json!({ "name": "context_need", "arguments": { "tools": ["é\\"], "pack": "core" } });
    let (client, body) = gateway
        .agent()
        .with_revision(LEGACY_REVISION)
        .prepare_request("tools/call", json!({ "name": "context_call", "arguments": arguments }));
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\",:\\0"[..])];
    for edits in generate_samples(&prop::collection::vec((0..body.len(), byte), 1..4), 400) {
        let mut mutated = body.clone().into_bytes();
        for (index, byte) in edits {
            mutated[index] = byte;
        }
        let response = client.send(Method::POST, "/mcp", mutated).await;
        assert!(response.status == 202 || response.json["jsonrpc"] == "2.0", "{response:?}");
    }
}
