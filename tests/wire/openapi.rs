//! REST operations from an OpenAPI description, served as tools.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::upstream::{create_json_response, create_response, with_header};
use crate::support::{
    GatewayProcess, MockServer, OTHER_AGENT_KEY, TestEnvironment, assert_contains, build_config,
    generate_samples,
};

async fn create_api_environment(description: &str) -> (MockServer, TestEnvironment) {
    let mock = MockServer::listen(None).await;
    mock.intercept(|_| Some(create_json_response(r#"{"total": 1.10}"#)));
    let server = json!({ "openapi": "api.yaml", "url": format!("{}/?key=own", mock.url), "headers": { "X-Tenant": "own" } });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "shop": server } })));
    environment.write_file("api.yaml", description);
    (mock, environment)
}

/// Locks the shop API, deletes its description, and serves the lockfile as a function.
async fn serve_shop_api() -> (MockServer, GatewayProcess) {
    let (mock, environment) = create_api_environment(&format!(
        "\u{feff}{}",
        include_str!("openapi.yaml").replace('\n', "\r\n")
    ))
    .await;
    assert_contains(environment.run_cli(&["lock"]).await.stderr, "POST /files is left out");
    std::fs::remove_file(environment.get_path("api.yaml")).unwrap();
    (mock, environment.serve_function().await)
}

#[tokio::test]
async fn parameters_are_serialized_as_described_and_configured_values_take_precedence() {
    let (mock, gateway) = serve_shop_api().await;
    let arguments = json!({ "id": "a b", "id_2": 7, "tags": ["x&y", "z"], "fields": ["p", "q"], "filter": { "a": { "b": 1 } }, "key": "theirs", "X-Tenant": "theirs", "X-Note": "n" });
    let response = gateway.client(OTHER_AGENT_KEY).call_tool("shop__get_order", arguments).await;

    assert_eq!(
        response.result()["content"][0]["text"],
        r#"{"status":"ok","httpStatus":200,"data":{"total": 1.10}}"#
    );
    let request = &mock.recorded_requests()[0];
    assert_eq!(
        request.uri,
        "/mcp/orders/a%20b?key=own&fields=p,q&filter%5Ba%5D%5Bb%5D=1&id=7&tags=x%26y&tags=z"
    );
    assert_eq!(
        [request.header("x-tenant"), request.header("x-note"), request.header("idempotency-key")],
        [Some("own"), Some("n"), None]
    );
    let listed = gateway.client(OTHER_AGENT_KEY).list_tools(json!({ "pack": "shop" })).await;
    assert!(
        listed.text.contains("untrusted")
            && !listed.text.contains("/orders")
            && !listed.text.contains("create_refund")
    );
}

#[tokio::test]
async fn path_argument_cannot_escape_its_segment() {
    let (mock, gateway) = serve_shop_api().await;
    let fragments = prop::sample::select(vec![
        ".", "..", "/", "\\", "?", "#", "%2e", "@", "//evil", "{id}", "\r\n", "é", ";", "a",
    ]);
    for id in generate_samples(&prop::collection::vec(fragments, 0..4), 200)
        .into_iter()
        .map(|fragments| fragments.concat())
    {
        let response = gateway.agent().call_tool("shop__get_order", json!({ "id": id })).await;
        if response.governed_meta()["status"] != "ok" {
            response.expect_refusal("invalid_arguments");
            continue;
        }
        let uri = mock.recorded_requests().pop().unwrap().uri;
        let segment = uri.path().strip_prefix("/mcp/orders/").unwrap();
        assert!(
            !["", ".", ".."].contains(&segment)
                && !segment.contains('/')
                && uri.query() == Some("key=own"),
            "{uri}"
        );
        assert_eq!(percent_encoding::percent_decode_str(segment).decode_utf8().unwrap(), id);
    }
    gateway
        .agent()
        .call_tool("shop__get_order", json!({ "id": "a", "X-Note": "a\r\nHost: evil" }))
        .await
        .expect_refusal("invalid_arguments");
}

#[tokio::test]
async fn body_schemas_are_closed_and_recursive_and_bodies_are_sent_unchanged() {
    let (mock, gateway) = serve_shop_api().await;
    let put_order = async |arguments: &str| {
        gateway.agent().call_tool_raw("shop__put_orders_id", arguments).await
    };
    for invalid_members in [
        r#""note":null,"extra":1"#,
        r#""price":1"#,
        r#""note":"","serial":"s""#,
        r#""note":"","parts":[{"parts":[{"extra":1}]}]"#,
    ] {
        put_order(&format!(r#"{{"id":"1",{invalid_members}}}"#))
            .await
            .expect_refusal("invalid_arguments");
    }
    put_order(r#"{"note":null,"id":"1","parts":[{"price":1.10}]}"#).await.output();
    gateway
        .agent()
        .call_tool("shop__create_refund", json!({ "amount": 0 }))
        .await
        .expect_refusal("invalid_arguments");
    gateway
        .agent()
        .call_tool(
            "shop__create_refund",
            json!({ "amount": 5, "expand": ["a"], "metadata": { "k": "v w" } }),
        )
        .await
        .output();

    let requests = mock.recorded_requests();
    assert_eq!(
        (&*requests[0].text, requests[0].header("content-type")),
        (r#"{"note":null,"parts":[{"price":1.10}]}"#, Some("application/json"))
    );
    assert_eq!(requests[1].text, "amount=5&expand%5B0%5D=a&metadata%5Bk%5D=v%20w");
}

#[tokio::test]
async fn idempotency_key_is_unique_per_call_and_reused_on_retry() {
    let (mock, gateway) = serve_shop_api().await;
    let create_refund =
        async || gateway.agent().call_tool("shop__create_refund", json!({ "amount": 1 })).await;
    mock.intercept(|_| {
        Some(with_header(create_response(429, "text/plain", "slow down"), "retry-after", "0"))
    });
    let rate_limited = create_refund().await;
    assert_eq!(
        (&rate_limited.result()["isError"], &rate_limited.result()["structuredContent"]),
        (&json!(true), &json!({ "status": "error", "httpStatus": 429, "data": "slow down" }))
    );
    mock.intercept(|_| {
        Some(with_header(create_response(503, "text/plain", ""), "retry-after", "0"))
    });
    create_refund().await;

    let requests = mock.recorded_requests();
    let keys: Vec<_> =
        requests.iter().map(|request| request.header("idempotency-key").unwrap()).collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2]);
}

#[tokio::test]
async fn densely_linked_description_produces_a_bounded_lockfile() {
    let build_reference =
        |index: usize| json!({ "$ref": format!("#/components/schemas/S{}", index % 300) });
    let build_schema = |index: usize| {
        (
            format!("S{index}"),
            json!({ "type": "object", "description": "d".repeat(2000), "properties": { "a": build_reference(index + 1), "b": build_reference(index * 7) } }),
        )
    };
    let build_path = |index| {
        (
            format!("/p{index}"),
            json!({ "post": { "requestBody": { "content": { "application/json": { "schema": build_reference(index) } } } } }),
        )
    };
    let description = json!({ "openapi": "3.1.0", "paths": (0..20).map(build_path).collect::<Value>(), "components": { "schemas": (0..300).map(build_schema).collect::<Value>() } });
    let (_mock, environment) = create_api_environment(&description.to_string()).await;
    let environment = environment.with_lockfile().await;
    assert!(environment.read_file("gateway.lock.json").len() < 20 * 64_000);
    environment
        .serve()
        .await
        .agent()
        .call_tool("shop__post_p1", json!({ "a": { "b": { "a": {} } } }))
        .await
        .output();
}

#[tokio::test]
async fn lock_reports_why_a_description_is_invalid() {
    for (text, expected) in [(r#"{"swagger":"2.0"}"#, "not OpenAPI 3"), ("a: [", "cannot be read")]
    {
        assert_contains(
            create_api_environment(text).await.1.run_cli(&["lock"]).await.expect_failure(),
            expected,
        );
    }
}

#[tokio::test]
async fn bound_name_is_enforced_in_path_query_and_body() {
    let build_parameter =
        |location| json!({ "name": "tenant", "in": location, "schema": { "type": "string" } });
    let record = json!({ "additionalProperties": true, "properties": { "tenant": {} } });
    let description = json!({ "openapi": "3.1.0", "paths": { "/{tenant}": { "post": {
        "operationId": "save",
        "parameters": [build_parameter("path"), build_parameter("query"), { "name": "filter", "in": "query" }],
        "requestBody": { "content": { "application/json": { "schema": record } } },
    }}}});
    let (mock, environment) = create_api_environment(&description.to_string()).await;
    environment.write_config(&build_config(json!({ "mcpServers": { "shop": {
        "openapi": "api.yaml", "url": mock.url, "bind": { "tenant": "principal.id" },
    }}, "rules": [{ "tools": ["shop:save"], "when": "args.body.tenant != 'agt_main'", "mode": "deny" }] })));
    let gateway = environment.with_lockfile().await.serve_function().await;

    for arguments in [
        json!({ "tenant_2": "other" }),
        json!({ "filter": { "tenant": "other" } }),
        json!({ "filter": { "[tenant]": "other" } }),
        json!({ "body": { "Tenant": "other" } }),
        json!({ "body": [{ "tenant": "other" }] }),
    ] {
        let dry_run = json!({ "name": "shop__save", "arguments": arguments, "dryRun": true });
        assert_eq!(
            gateway.agent().call_tool("context_call", dry_run).await.output()["rule"],
            "bind"
        );
        let response = gateway.agent().call_tool("shop__save", arguments).await;
        assert_contains(
            response.expect_refusal_code("invalid_arguments", "invalid_arguments"),
            "identity",
        );
    }
    gateway.agent().call_tool("shop__save", json!({ "body": { "x": 1 } })).await.output();
    let [request] = &mock.recorded_requests()[..] else { panic!("a refused call was sent") };
    assert_eq!(request.uri, "/mcp/agt_main?tenant=agt_main");
    assert_eq!(request.text, r#"{"x":1,"tenant":"agt_main"}"#);
}

#[tokio::test]
async fn unsupported_operations_are_skipped_with_a_warning() {
    let description = json!({ "openapi": "3.0.3", "servers": [{ "url": "https://a.example" }], "paths": {
        "/fine": { "get": {} },
        "/upload": { "post": { "requestBody": { "content": { "application/octet-stream": {} } } } },
        "/elsewhere": { "get": { "servers": [{ "url": "https://b.example" }] } },
        "/{m}": { "get": { "parameters": [{ "name": "m", "in": "path", "style": "matrix" }] } },
        "/split": { "$ref": "other.yaml#/split" },
    }});
    let (_mock, environment) = create_api_environment(&description.to_string()).await;
    let warnings = environment.run_cli(&["lock"]).await.stderr;
    for path in ["/upload", "/elsewhere", "/{m}", "/split"] {
        assert_contains(&warnings, &format!("{path} is left out"));
    }
    assert_contains(&warnings, "`other.yaml#/split`, is not checked");
}
