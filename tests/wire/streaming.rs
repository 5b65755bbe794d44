//! Streamed notifications, cancellation, and the event streams of every revision.

use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::upstream::{
    build_default_tools, build_notification, create_response, format_event, open_stream,
};
use crate::support::{
    Client, LEGACY_REVISION, MockServer, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream, wait_until,
};

fn accept_event_stream(client: Client) -> Client {
    client.with_header("accept", "application/json, text/event-stream")
}

async fn read_event(stream: &mut http::Response<Incoming>) -> Value {
    let frame = stream.frame().await.unwrap().unwrap().into_data().unwrap();
    serde_json::from_str(
        str::from_utf8(&frame).unwrap().strip_prefix("event: message\ndata: ").unwrap(),
    )
    .unwrap()
}

fn format_progress_event(token: &Value) -> String {
    format_event(build_notification(
        "progress",
        &json!({ "progressToken": token, "progress": 1, "_meta": { "governed": "forged" } }),
    ))
}

#[tokio::test]
async fn notifications_are_streamed_before_the_result_and_name_the_principal() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut calls = mock.stream_calls();
    let gateway = TestEnvironment::new(&config_with_upstream(&mock))
        .with_lockfile()
        .await
        .serve_function()
        .await;
    let meta = json!({ "progressToken": "mine", "io.modelcontextprotocol/logLevel": "warning" });
    let (client, body) = accept_event_stream(gateway.agent())
        .prepare_request("tools/call", json!({ "name": "up__write", "_meta": meta }));

    let (stream, (request, upstream)) =
        tokio::join!(client.send_streaming(Method::POST, "/mcp", body), async {
            let (request, upstream) = calls.recv().await.unwrap();
            upstream.send(format_progress_event(&json!("mine"))).unwrap();
            (request, upstream)
        });
    let mut stream = stream.unwrap();
    let first = read_event(&mut stream).await;
    assert_eq!(
        (
            &first["params"]["progressToken"],
            &first["params"]["_meta"]["governed"]["principal"]["id"]
        ),
        (&json!("mine"), &json!("agt_main"))
    );
    for level in ["info", "error"] {
        upstream
            .send(format_event(build_notification(
                "message",
                &json!({ "level": level, "data": "d" }),
            )))
            .unwrap();
    }
    assert_eq!(read_event(&mut stream).await["params"]["level"], "error");
    upstream.send(format_event(request.build_result(json!({ "content": [] })))).unwrap();
    assert_eq!(read_event(&mut stream).await["result"]["_meta"]["governed"]["status"], "ok");
    assert!(stream.frame().await.is_none());
}

#[tokio::test]
async fn response_is_streamed_only_if_progress_is_requested_and_sse_is_accepted() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.on_method("tools/call", |request| {
        create_response(
            200,
            "text/event-stream",
            format_progress_event(&json!(7)) + &format_event(request.build_result("{}")),
        )
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let params = json!({ "name": "up__echo", "_meta": { "progressToken": 7 } });

    gateway.agent().send_rpc("tools/call", params.clone()).await.result();
    accept_event_stream(gateway.agent()).call_tool("up__echo", json!({})).await.result();
    assert_eq!(
        accept_event_stream(gateway.agent())
            .send_rpc("tools/call", params)
            .await
            .text
            .matches("event: message")
            .count(),
        2
    );
}

#[tokio::test]
async fn parses_events_with_any_line_ending_chunking_or_empty_first_event() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut calls = mock.stream_calls();
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    for line_ending in ["\n", "\r\n", "\r"] {
        let upstream = async {
            let (request, upstream) = calls.recv().await.unwrap();
            let text = format!(
                "id: 1\ndata:\n\n: comment\n{}\n",
                format_event(
                    request.build_result(json!({ "content": [], "structuredContent": "é" }))
                )
            );
            for character in text.replace('\n', line_ending).chars() {
                _ = upstream.send(character.to_string());
            }
        };
        assert_eq!(
            tokio::join!(
                async { gateway.agent().call_tool("up__echo", json!({})).await },
                upstream
            )
            .0
            .output(),
            "é"
        );
    }
}

#[tokio::test]
async fn a_modern_clients_disconnect_cancels_the_call_and_is_recorded() {
    for mode in [ProtocolMode::Modern, ProtocolMode::Legacy] {
        let mock = MockServer::new(mode).await;
        let mut calls = mock.stream_calls();
        let gateway =
            TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
        let agent = gateway.agent();
        let (request, upstream) = tokio::select! {
            _ = agent.call_tool("up__write", json!({})) => panic!("the call completed before the client disconnected"),
            call = calls.recv() => call.unwrap(),
        };

        upstream.closed().await;
        if mode == ProtocolMode::Legacy {
            let cancellation =
                wait_until(async || mock.requests_with_method("notifications/cancelled").pop())
                    .await;
            assert_contains(
                request.build_result("{}"),
                &format!(r#""id":{}"#, cancellation.params()["requestId"]),
            );
        }
        gateway.process.receive().await;
        assert_eq!(gateway.process.receive().await["inputs"]["mayHaveRun"], true);
    }
}

#[tokio::test]
async fn stdio_relays_progress_and_sends_no_response_to_a_cancelled_call() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut calls = mock.stream_calls();
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let mut stdio = environment.spawn_cli(&["stdio"]);
    stdio.send(json!({ "jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": { "name": "up__echo", "_meta": { "progressToken": 1 } } })).await;
    let (_, upstream) = calls.recv().await.unwrap();
    upstream.send(format_progress_event(&json!(1))).unwrap();
    assert_eq!(stdio.receive().await["method"], "notifications/progress");

    stdio.send(build_notification("cancelled", &json!({ "requestId": "a" }))).await;
    upstream.closed().await;
    assert_eq!(stdio.wait_for_exit().await.expect_success(), "");
}

#[tokio::test]
async fn legacy_server_ping_gets_a_response_and_interrupted_stream_is_resumed() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let ping = json!({ "jsonrpc": "2.0", "id": "theirs", "method": "ping" });
    mock.on_method("tools/call", move |_| {
        create_response(
            200,
            "text/event-stream",
            format!("id: e1\nretry: 1\n{}", format_event(&ping)),
        )
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let response = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#;
    mock.intercept(move |request| {
        (request.header("last-event-id") == Some("e1"))
            .then(|| create_response(200, "text/event-stream", format_event(response)))
    });

    gateway.agent().with_revision(LEGACY_REVISION).call_tool("up__write", json!({})).await.output();
    assert_eq!(mock.calls().len(), 1);
    assert!(
        mock.recorded_requests()
            .iter()
            .any(|request| request.text == r#"{"jsonrpc":"2.0","id":"theirs","result":{}}"#)
    );
}

#[tokio::test]
async fn lock_detects_the_2024_sse_transport_and_calls_reconnect() {
    let mock = MockServer::listen(None).await;
    let streams = std::sync::Arc::new(Mutex::new(Vec::new()));
    let handler_streams = std::sync::Arc::clone(&streams);
    mock.intercept(move |request| {
        let mut streams = handler_streams.lock();
        if request.method == Method::GET {
            let (sender, response) = open_stream();
            sender
                .send(format!("event: endpoint\n{}", format_event(format!("messages?{}", streams.len()))))
                .unwrap();
            streams.push(Some(sender));
            return Some(response);
        }
        let stream =
            request.uri.query().and_then(|index| streams[index.parse::<usize>().unwrap()].as_ref());
        let Some(stream) = stream else { return Some(create_response(404, "text/plain", "")) };
        let result = json!({ "protocolVersion": "2024-11-05", "tools": build_default_tools(), "content": [] });
        _ = stream.send(format_event(request.build_result(result)));
        Some(create_response(202, "text/plain", ""))
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    gateway.agent().call_tool("up__write", json!({})).await.output();

    let _detached_senders: Vec<_> = streams.lock().iter_mut().map(Option::take).collect();
    gateway.agent().call_tool("up__write", json!({})).await.output();
    assert_eq!(streams.lock().len(), 3);
}
