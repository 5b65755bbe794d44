//! A large upstream result is delivered or fails with a clear error, within a shared memory budget.

use std::iter::repeat_n;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};

use super::overload::wait_for_calls;
use super::{assert_serves, build_tool_call, serve_with_rlimits};
use crate::support::upstream::{Response, create_json_response, create_response, with_header};
use crate::support::{
    MODERN_REVISION, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    build_config, config_with_upstream,
};

const MEGABYTE: usize = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Framing {
    ContentLength,
    Chunked,
    EventStream,
}

const FRAMINGS: [Framing; 3] = [Framing::ContentLength, Framing::Chunked, Framing::EventStream];

/// Builds a response from `template`, with `PADDING` replaced by `megabytes` of text. If `stalls`
/// is true, the body never ends.
fn build_response(framing: Framing, template: &str, megabytes: usize, stalls: bool) -> Response {
    let template = match framing {
        Framing::EventStream => format!("data: {template}\n\n"),
        _ => template.to_owned(),
    };
    let (prefix, suffix) = template.split_once("PADDING").unwrap();
    let length = prefix.len() + megabytes * MEGABYTE + suffix.len();
    let padding = repeat_n(Bytes::from(vec![b'x'; MEGABYTE]), megabytes);
    let suffix = Bytes::from(suffix.to_owned());
    let end = if stalls { stream::pending().boxed() } else { stream::iter([suffix]).boxed() };
    let chunks = stream::iter([prefix.to_owned().into()]).chain(stream::iter(padding)).chain(end);
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync();
    match framing {
        Framing::ContentLength => {
            with_header(create_json_response(""), "content-length", &length.to_string())
        }
        Framing::Chunked => create_json_response(""),
        Framing::EventStream => create_response(200, "text/event-stream", ""),
    }
    .map(|_| body)
}

#[tokio::test]
async fn one_principals_stalled_results_fit_in_memory_and_delay_no_other_principal() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    config["mcpServers"]["up"]["timeoutMs"] = json!(4_000);
    environment.write_config(&config);
    mock.intercept(|request| {
        let index = request.params()["arguments"]["index"].as_u64()?;
        let framing = FRAMINGS[usize::try_from(index).unwrap() % FRAMINGS.len()];
        Some(build_response(framing, "\"PADDING\"", 60, true))
    });
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let agent = gateway.agent();
    let calls =
        join_all((0..48).map(|index| agent.call_tool("up__write", json!({ "index": index }))));
    let (responses, ()) = tokio::join!(calls, async {
        wait_for_calls(&mock, 48).await;
        let arguments = json!({ "message": "x".repeat(200_000) });
        assert_eq!(
            *gateway
                .client(OTHER_AGENT_KEY)
                .call_tool("up__echo", arguments.clone())
                .await
                .output(),
            arguments
        );
    });
    for response in &responses {
        assert_eq!(response.expect_refusal("upstream_error")["mayHaveRun"], true);
    }
    let mut refusals = responses.iter().map(|response| response.expect_refusal("upstream_error"));
    assert!(refusals.any(|refusal| refusal["code"] == "memory_exhausted"));
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn results_that_exceed_the_budget_together_are_read_sequentially() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway = serve_with_rlimits(
        &TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await,
        1_024,
    )
    .await;
    let agent = gateway.agent();
    for framing in [Framing::ContentLength, Framing::Chunked] {
        // The body is not JSON, because a debug build would be slow to parse that much.
        mock.on_method("tools/call", move |_| build_response(framing, "PADDING", 50, false));
        for response in join_all((0..4).map(|_| agent.call_tool("up__write", json!({})))).await {
            assert_contains(
                response.expect_refusal_code("upstream_error", "upstream_invalid_response"),
                "JSON-RPC",
            );
        }
    }
}

#[tokio::test]
async fn batch_result_size_is_limited_and_each_refusal_is_recorded() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    for framing in FRAMINGS {
        let function = environment.serve_function().await;
        mock.on_method("tools/call", move |request| {
            let result = request.build_result(r#"{"content":[{"type":"text","text":"PADDING"}]}"#);
            build_response(framing, &result, 1, false)
        });
        let batch = json!(vec![build_tool_call("up__write", &json!({})); 10]);
        let responses = function.agent().post("/mcp", batch).await.expect_status(200);
        let (refusals, results): (Vec<&Value>, Vec<_>) = (responses.as_array().unwrap().iter())
            .partition(|response| response["result"]["isError"] == true);
        assert!((1..=4).contains(&results.len()), "{framing:?}: {}", results.len());
        for refusal in &refusals {
            let text = refusal["result"]["content"][0]["text"].as_str().unwrap();
            assert_contains(text, r#""code":"result_too_large""#);
            assert_contains(text, "batch's results past 4480000");
            assert_contains(text, r#""mayHaveRun":true"#);
        }
        let records = function.stop().await.parse_records();
        let indeterminate = records.iter().filter(|record| record["inputs"]["mayHaveRun"] == true);
        assert_eq!(indeterminate.count(), refusals.len());
    }
}

#[tokio::test]
async fn resource_list_pages_share_one_size_limit() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.intercept(|request| {
        let result = match request.rpc_method() {
            "server/discover" => {
                json!({ "supportedVersions": [MODERN_REVISION], "capabilities": { "resources": {} } })
            }
            "resources/templates/list" => json!({ "resourceTemplates": [] }),
            "resources/list" => {
                json!({ "resources": [{ "uri": "file:///a", "name": "x".repeat(3 * MEGABYTE) }] })
            }
            _ => return None,
        };
        Some(create_json_response(request.build_result(result)))
    });
    let servers = json!({ "a": { "url": mock.url }, "b": { "url": mock.url } });
    let environment =
        TestEnvironment::new(&build_config(json!({ "mcpServers": servers }))).with_lockfile().await;
    let listed =
        environment.serve_function().await.agent().send_rpc("resources/list", json!({})).await;
    assert_eq!(listed.governed_meta()["unavailable"].as_array().unwrap().len(), 1);
}
