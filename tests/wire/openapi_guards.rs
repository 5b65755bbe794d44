//! The API receives exactly the arguments that the schema, the rules and `bind` checked.

use serde_json::{Value, json};

use crate::support::upstream::{create_json_response, create_response};
use crate::support::{GatewayProcess, MockServer, TestEnvironment, assert_contains, build_config};

const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// Serves `operation` as `api__it`, with `tenant` and `scope[org]` bound.
async fn serve_operation(path: &str, mut operation: Value) -> (MockServer, GatewayProcess) {
    let mock = MockServer::listen(None).await;
    mock.intercept(|_| Some(create_json_response("{}")));
    let server = json!({ "openapi": "api.json", "url": mock.origin(), "bind": { "tenant": "principal.orgId", "scope[org]": "principal.orgId" }, "redact": ["cards"] });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "api": server } })));
    operation["operationId"] = json!("it");
    let schemas = json!({ "Count": { "type": "integer" } });
    let description = json!({ "openapi": "3.1.0", "paths": { path: { "post": operation } }, "components": { "schemas": schemas } });
    environment.write_file("api.json", description.to_string());
    (mock, environment.with_lockfile().await.serve_function().await)
}

fn build_operation(content_type: &str, content: &Value) -> Value {
    json!({ "requestBody": { "content": { content_type: content } } })
}

async fn assert_invalid(gateway: &GatewayProcess, arguments: &str, expected: &str) {
    let response = gateway.agent().call_tool_raw("api__it", arguments).await;
    assert_contains(
        response.expect_refusal_code("invalid_arguments", "invalid_arguments"),
        expected,
    );
}

#[tokio::test]
async fn key_with_a_lone_surrogate_cannot_bypass_bind() {
    let schema = json!({ "properties": { "tenant": {} }, "additionalProperties": true });
    let (mock, gateway) =
        serve_operation("/", build_operation("application/json", &json!({ "schema": schema })))
            .await;
    assert_invalid(&gateway, r#"{"body":{"tenant":"org_b","\ud800":1}}"#, "surrogate").await;
    gateway.agent().call_tool_raw("api__it", r#"{"body":{"\u00e9":"\ud800"}}"#).await.output();
    assert_eq!(mock.recorded_requests().len(), 1);
}

#[tokio::test]
async fn query_object_member_cannot_override_another_parameter() {
    let limit = json!({ "name": "limit", "in": "query", "schema": { "maximum": 100 } });
    let parameters = json!({ "parameters": [limit, { "name": "filter", "in": "query" }] });
    let (mock, gateway) = serve_operation("/a b?action=view", parameters).await;
    for key in ["limit", "LIMIT", "limit[]", "action"] {
        let arguments = json!({ "filter": { key: 9_999 } }).to_string();
        assert_invalid(&gateway, &arguments, "another argument").await;
    }
    gateway
        .agent()
        .call_tool("api__it", json!({ "limit": 1, "filter": { "x": 2 } }))
        .await
        .output();
    assert_eq!(mock.recorded_requests()[0].uri, "/a%20b?action=view&x=2&limit=1");
}

#[tokio::test]
async fn form_field_member_cannot_override_another_field() {
    let properties = json!({ "tenant": {}, "amount": { "maximum": 9 }, "spread": {}, "meta": {} });
    let encoding =
        json!({ "spread": { "explode": true }, "meta": { "contentType": "application/json" } });
    let content = json!({ "schema": { "properties": properties }, "encoding": encoding });
    let (mock, gateway) = serve_operation("/", build_operation(FORM_CONTENT_TYPE, &content)).await;
    assert_invalid(&gateway, r#"{"spread":{"tenant":"org_b"}}"#, "from your identity").await;
    assert_invalid(&gateway, r#"{"spread":{"amount":99}}"#, "another argument").await;
    let arguments = json!({ "meta": { "a": 1 }, "spread": { "b": 2 } });
    gateway.agent().call_tool("api__it", arguments).await.output();
    assert_eq!(mock.recorded_requests()[0].text, "meta=%7B%22a%22%3A1%7D&b=2&tenant=org_a");
}

#[tokio::test]
async fn query_and_form_share_one_namespace() {
    let form = json!({ "properties": { "amount": {}, "card": {} }, "additionalProperties": true });
    let mut operation = build_operation(FORM_CONTENT_TYPE, &json!({ "schema": form }));
    operation["parameters"] = json!([
        { "name": "page[size]", "in": "query" },
        { "name": "range", "in": "query", "schema": { "properties": { "top": { "maximum": 9 } } } },
        { "name": "opts", "in": "query" },
        { "name": "more", "in": "query" },
    ]);
    let (mock, gateway) = serve_operation("/", operation).await;
    for arguments in [
        r#"{"opts":{"page[size]":99}}"#,
        r#"{"opts":{"page":{"size":99}}}"#,
        r#"{"opts":{"amount":99}}"#,
        r#"{"opts":{"top":99}}"#,
        r#"{"opts":{"x":1},"more":{"x":2}}"#,
        r#"{"body":{"card[limit]":99}}"#,
        r#"{"body":{"top":99}}"#,
    ] {
        assert_invalid(&gateway, arguments, "another argument").await;
    }
    let arguments =
        json!({ "opts": { "x": 1 }, "range": { "top": 2 }, "body": { "amount": 3, "note": 4 } });
    gateway.agent().call_tool("api__it", arguments).await.output();
    assert_eq!(mock.recorded_requests()[0].uri, "/?x=1&top=2");
    assert_eq!(mock.recorded_requests()[0].text, "amount=3&note=4");
}

#[tokio::test]
async fn bracketed_bound_name_is_enforced_in_every_notation() {
    let scope = json!({ "name": "scope", "in": "query", "style": "deepObject" });
    let operation = json!({ "parameters": [scope, { "name": "opts", "in": "query" }] });
    let (_mock, gateway) = serve_operation("/", operation).await;
    for arguments in [
        r#"{"scope":{"org":"org_b"}}"#,
        r#"{"opts":{"scope[org]":"org_b"}}"#,
        r#"{"opts":{"scope":{"Org":"org_b"}}}"#,
    ] {
        assert_invalid(&gateway, arguments, "from your identity").await;
    }
    gateway.agent().call_tool("api__it", json!({ "scope": { "team": "a" } })).await.output();
}

#[tokio::test]
async fn bound_field_is_filled_case_insensitively() {
    let closed_schema = json!({ "properties": { "Tenant": {} }, "required": ["Tenant"] });
    let open_schema =
        json!({ "properties": { "Tenant": {}, "tenant": {} }, "additionalProperties": true });
    for (schema, arguments, expected) in [
        (closed_schema, json!({}), r#"{"Tenant":"org_a"}"#),
        (open_schema, json!({ "body": {} }), r#"{"Tenant":"org_a","tenant":"org_a"}"#),
    ] {
        let content = json!({ "schema": schema });
        let (mock, gateway) =
            serve_operation("/", build_operation("application/json", &content)).await;
        gateway.agent().call_tool("api__it", arguments).await.output();
        assert_eq!(mock.recorded_requests()[0].text, expected);
    }
}

#[tokio::test]
async fn long_key_with_many_items_is_rejected_before_serialization() {
    let content = json!({ "schema": { "properties": { "meta": {} } } });
    let (_mock, gateway) = serve_operation("/", build_operation(FORM_CONTENT_TYPE, &content)).await;
    for item in [json!(0), json!([])] {
        let arguments = json!({ "meta": { ("k".repeat(100_000)): (vec![item; 100_000]) } });
        assert_invalid(&gateway, &arguments.to_string(), "too large").await;
    }
}

#[tokio::test]
async fn schema_conversion_preserves_constraints() {
    let first = json!({ "properties": { "amount": { "type": "integer" }, "role": { "not": { "const": "admin" } } } });
    let count = json!({ "$ref": "#/components/schemas/Count", "maximum": 9 });
    let nonconforming = json!({ "description": "How much", "not": { "required": true } });
    let second = json!({ "properties": { "amount": nonconforming, "count": count } });
    let content = json!({ "schema": { "allOf": [first, second] } });
    let (_mock, gateway) =
        serve_operation("/", build_operation("application/json", &content)).await;
    for (name, value) in [
        ("amount", json!("lots")),
        ("count", json!(10)),
        ("count", json!("1")),
        ("role", json!("admin")),
    ] {
        assert_invalid(&gateway, &json!({ name: value }).to_string(), name).await;
    }
    let arguments = json!({ "amount": 1, "count": 9, "role": "guest" });
    gateway.agent().call_tool("api__it", arguments).await.output();
}

#[tokio::test]
async fn non_utf8_response_is_redacted() {
    let (mock, gateway) = serve_operation("/", json!({})).await;
    mock.intercept(|_| {
        Some(create_response(200, "text/plain", &b"M\xfcller 4111 1111 1111 1111"[..]))
    });
    assert_eq!(
        gateway.agent().call_tool("api__it", json!({})).await.output()["data"],
        "[redacted]"
    );
}
