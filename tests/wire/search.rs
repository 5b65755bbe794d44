//! `context_need` with a query.

use serde_json::{Value, json};

use crate::support::upstream::{create_json_response, create_response};
use crate::support::{
    Client, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    build_config, config_with_upstream, get_column,
};

fn build_tools() -> Value {
    let build_tool = |name, description| json!({ "name": name, "description": description, "inputSchema": { "type": "object" } });
    json!([
        build_tool("create_issue_comment", "Create an issue comment on an issue. Create issue, create issue."),
        build_tool("create_issue", "Opens one."),
        build_tool("listPullRequests", "Shows what is waiting."),
        build_tool("deploy", "Ships the running branches to a Kubernetes cluster."),
        build_tool("tianqi", "查询城市的天气预报"),
        build_tool("menu", "Le café du jour"),
        { "name": "lookup", "inputSchema": { "properties": { "isbn": { "description": "Of a paperback" } } }, "annotations": { "readOnlyHint": true } },
    ])
}

async fn search_tools(client: &Client, query: &str) -> Value {
    client.call_tool("context_need", json!({ "query": query })).await.output().clone()
}

#[tokio::test]
async fn each_query_type_ranks_the_expected_tool_first() {
    let mock = MockServer::with_tools(ProtocolMode::Modern, build_tools()).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let cases = [
        ("create_issue", "create_issue"),
        ("CreateIssue", "create_issue"),
        ("up:create_issue", "create_issue"),
        ("list pull-request", "listPullRequests"),
        ("shipping a branch", "deploy"),
        ("kubernets", "deploy"),
        ("北京明天的天气", "tianqi"),
        ("cafe", "menu"),
        ("isbn", "lookup"),
        ("paperbacks", "lookup"),
    ];
    for (query, expected) in cases {
        let result = search_tools(&gateway.agent(), query).await;
        assert_eq!(result["admitted"][0], format!("up__{expected}"), "{query}");
        assert_eq!(json!(get_column(&result["definitions"], "name")), result["admitted"]);
    }
    let limited =
        gateway.agent().call_tool("context_need", json!({ "query": "up", "limit": 2 })).await;
    assert_eq!(limited.output()["admitted"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn only_allowed_tools_are_found_and_no_match_lists_the_packs() {
    let mock = MockServer::with_tools(ProtocolMode::Modern, build_tools()).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let result = search_tools(&gateway.client(OTHER_AGENT_KEY), "create_issue").await;
    assert_eq!(
        (&result["admitted"], &result["packs"]),
        (&json!([]), &json!(["calc", "up", "core"]))
    );
    assert_contains(&result["next"], "No tool matches");
}

#[tokio::test]
async fn default_list_stays_within_900_tokens_and_counts_omitted_servers() {
    let tools = (0..50)
        .map(|index| json!({ "name": format!("tool_{index}"), "inputSchema": {} }))
        .collect();
    let mock = MockServer::with_tools(ProtocolMode::Modern, tools).await;
    let servers: Value =
        (0..200).map(|index| (format!("server-{index:03}"), json!({ "url": mock.url }))).collect();
    let gateway = TestEnvironment::new(&build_config(json!({ "mcpServers": servers })))
        .with_lockfile()
        .await
        .serve_function()
        .await;

    let listed = gateway.agent().list_tools(json!({})).await;
    assert!(
        listed.governed_meta()["tax"]["tokens"].as_u64().unwrap() <= 900,
        "{}",
        listed.governed_meta()
    );
    assert_contains(&listed.text, "server-000 (50), server-001 (50)");
    assert_contains(&listed.text, " more.");
    assert!(!gateway.client(OTHER_AGENT_KEY).list_tools(json!({})).await.text.contains("server-"));
    assert_eq!(
        search_tools(&gateway.agent(), "server-123:tool_7").await["admitted"][0],
        "server-123__tool_7"
    );
    let report = gateway.agent().call_tool("context_inspect", json!({})).await;
    assert!(
        report.text.len() < 200_000
            && report.output()["estate"]["worstOffenders"][0]["name"] == "docs_mega_schema"
    );
}

/// Starts a mock embeddings API with two vectors: one for text about deployment, one for all other
/// text.
async fn start_embeddings_server() -> MockServer {
    let mock = MockServer::listen(None).await;
    mock.intercept(|recorded_request| {
        let request: Value = serde_json::from_str(&recorded_request.text).unwrap();
        let embed_text = |(index, text): (usize, &Value)| {
            let is_about_deployment = ["deploy", "go live"].iter().any(|word| text.as_str().unwrap().contains(word));
            json!({ "index": index, "embedding": if is_about_deployment { [0.9, 0.1] } else { [0.0, 2.0] } })
        };
        Some(create_json_response(json!({ "data": request["input"].as_array().unwrap().iter().enumerate().rev().map(embed_text).collect::<Value>() }).to_string()))
    });
    mock
}

#[tokio::test]
async fn semantic_search_finds_synonyms_and_falls_back_to_lexical_on_failure() {
    let mock = MockServer::with_tools(ProtocolMode::Modern, build_tools()).await;
    let embeddings_server = start_embeddings_server().await;
    let mut config = config_with_upstream(&mock);
    config["embeddings"] = json!({ "url": embeddings_server.url, "model": "m", "headers": { "Authorization": "Bearer ${MODEL_KEY}" } });
    let environment =
        TestEnvironment::new(&config).with_variable("MODEL_KEY", "k").with_lockfile().await;
    let gateway = environment.serve_function().await;

    let result = search_tools(&gateway.agent(), "go live").await;
    assert_eq!(
        (&result["admitted"][0], &result["ranking"]),
        (&json!("up__deploy"), &json!("lexical and by meaning"))
    );
    assert_eq!(
        (
            embeddings_server.recorded_requests()[0].uri.path(),
            embeddings_server.recorded_requests()[0].header("authorization")
        ),
        ("/mcp/embeddings", Some("Bearer k"))
    );

    let mut changed = build_tools();
    changed[1]["description"] = json!("Changed.");
    mock.reset_mcp_server(ProtocolMode::Modern, changed);
    assert_contains(
        environment.run_cli(&["lock", "--accept"]).await.expect_success(),
        "embedded 1 tools",
    );

    embeddings_server.intercept(|_| Some(create_response(500, "text/plain", "")));
    let result = search_tools(&gateway.agent(), "kubernetes").await;
    assert_eq!(result["admitted"][0], "up__deploy");
    assert_contains(&result["ranking"], "lexical: the embeddings endpoint returned HTTP 500");
    config["embeddings"]["model"] = json!("another");
    environment.write_config(&config);
    assert_contains(
        &search_tools(&environment.serve_function().await.agent(), "go live").await["ranking"],
        "not been embedded",
    );
}
