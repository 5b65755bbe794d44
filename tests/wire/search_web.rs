//! `search_web`, through the JSON API of `SearXNG`.

use http::Method;
use serde_json::json;

use crate::support::upstream::create_json_response;
use crate::support::{MockServer, TestEnvironment, assert_contains};

#[tokio::test]
async fn query_is_url_encoded_and_hits_are_capped() {
    let engine = MockServer::listen(None).await;
    let hit = json!({ "title": "T", "url": "https://example.com", "content": "C", "engine": "e" });
    engine.intercept(move |_| {
        Some(create_json_response(json!({ "results": vec![&hit; 30] }).to_string()))
    });
    let gateway = TestEnvironment::with_default_config()
        .with_variable("SEARCH_URL", &engine.url)
        .serve()
        .await;

    let response =
        gateway.agent().call_tool("search_web", json!({ "query": "a&format=html #é" })).await;

    let expected = json!({ "title": "T", "url": "https://example.com", "snippet": "C" });
    assert_eq!(response.output()["hits"], json!(vec![expected; 10]));
    let request = &engine.recorded_requests()[0];
    assert_eq!(request.method, Method::GET);
    assert_eq!(request.uri, "/mcp/search?q=a%26format%3Dhtml+%23%C3%A9&format=json");
}

#[tokio::test]
async fn search_without_an_engine_names_the_missing_setting() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    assert_contains(
        gateway
            .agent()
            .call_tool("search_web", json!({ "query": "q" }))
            .await
            .expect_refusal_code("unavailable", "web_search_disabled"),
        "SEARCH_URL",
    );
}
