//! Fuzzes the responses of upstream servers.

use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use serde_json::json;

use super::{assert_no_panic, ensure, fuzz_target, validate_response};
use crate::support::upstream::{build_notification, create_response, format_event};
use crate::support::{MockServer, ProtocolMode, TestEnvironment, config_with_upstream};

const SECRET: &str = "the-upstreams-own-secret";

#[tokio::test]
async fn mutated_upstream_responses_leak_no_secret() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "X-Key": "${UP_KEY}" });
    config["mcpServers"]["up"]["redact"] = json!(["tokens", "cards"]);
    let gateway = TestEnvironment::new(&config)
        .with_variable("UP_KEY", SECRET)
        .with_lockfile()
        .await
        .serve()
        .await;

    let build_response = |key: &str, value| json!({ "jsonrpc": "2.0", "id": "ID", key: value });
    let result = build_response(
        "result",
        json!({
            "content": [{ "type": "text", "text": format!("é {SECRET} 4242424242424242") }],
            "structuredContent": { "n": 4_242_424_242_424_242_u64, SECRET: [null] },
            "isError": false, "_meta": { "governed": { "status": "ok" } },
        }),
    );
    let notifications = [
        build_notification(
            "progress",
            &json!({ "progressToken": "ID", "progress": 1, "message": SECRET }),
        ),
        build_notification("message", &json!({ "level": "error", "data": { "a": SECRET } })),
        json!({ "jsonrpc": "2.0", "id": 7, "method": "ping" }),
    ];
    let cases = [
        (200, "application/json", result.to_string()),
        (200, "application/json", build_response("result", json!({ "resultType": "input_required", "inputRequests": { "q": {} }, "requestState": "s" })).to_string()),
        (400, "application/json", build_response("error", json!({ "code": -32602, "message": SECRET, "data": { "a": 1 } })).to_string()),
        (200, "text/event-stream", notifications.map(format_event).concat() + ": a\r\nid: 1\rretry: 5\nevent: message\n" + &format_event(&result)),
    ];

    let next_response = Arc::new(Mutex::new((200, "", Vec::new())));
    let handler_response = Arc::clone(&next_response);
    let id_placeholder = regex::bytes::Regex::new(r#""ID""#).unwrap();
    mock.on_method("tools/call", move |request| {
        let (status, content_type, body) = handler_response.lock().clone();
        let id =
            serde_json::from_str::<serde_json::Value>(&request.text).unwrap()["id"].to_string();
        create_response(
            status,
            content_type,
            id_placeholder.replace_all(&body, id.as_bytes()).into_owned(),
        )
    });
    let meta = json!({ "progressToken": "p", "io.modelcontextprotocol/logLevel": "debug" });
    let agent = gateway.agent().with_header("accept", "application/json, text/event-stream");
    let (client, body) =
        agent.prepare_request("tools/call", json!({ "name": "up__echo", "_meta": meta }));
    fuzz_target(
        "upstream responses",
        200,
        &cases.each_ref().map(|(.., body)| body),
        async |index, input| {
            *next_response.lock() = (cases[index].0, cases[index].1, input.to_vec());
            let response =
                validate_response(client.try_send(Method::POST, "/mcp", body.clone()).await)?;
            ensure(
                response.text.contains(r#""id":1"#) && !response.text.contains(SECRET),
                response.text,
            )
        },
    )
    .await;
    assert_no_panic(gateway).await;
}
