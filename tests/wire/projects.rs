//! Project endpoints, their gates, and `ungated-global`.

use serde_json::{Value, json};

use crate::support::{
    LEGACY_REVISION, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    build_config, get_column,
};

/// Builds a config with three projects, in which `agt_other` is restricted to the project `open`.
async fn create_project_config() -> (MockServer, Value) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let server = json!({ "url": mock.url });
    let mut config = build_config(json!({
        "mcpServers": { "web": server, "notes": server, "elsewhere": server },
        "projects": {
            "ungated-global": { "servers": ["calc", "notes"], "prompt": "Global first." },
            "open": { "servers": ["web"], "prompt": "Open prompt." },
            "gated": { "servers": ["web", "notes"], "prompt": "Gated prompt.", "gate": true },
        },
    }));
    config["principals"][1]["projects"] = json!(["open"]);
    (mock, config)
}

#[tokio::test]
async fn endpoint_lists_allowed_project_tools_and_all_ungated_tools() {
    let (_mock, config) = create_project_config().await;
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    let other_agent = gateway.client(OTHER_AGENT_KEY).with_endpoint("/mcp/open");

    let listed = other_agent.list_tools(json!({})).await;
    let tool_names: Vec<_> =
        listed.tool_names().into_iter().filter(|name| !name.starts_with("context_")).collect();
    assert_eq!(
        tool_names,
        ["calc__evaluate", "notes__echo", "notes__write", "notes__stall", "web__echo"]
    );
    other_agent.call_tool("notes__write", json!({})).await.output();
    for name in ["web__write", "elsewhere__echo", "echo_ping"] {
        assert_eq!(other_agent.call_tool(name, json!({})).await.error_codes(), (200, -32602));
    }
    let instructions =
        other_agent.send_rpc("server/discover", json!({})).await.result()["instructions"].clone();
    assert_eq!(
        instructions,
        "Global first.\n\nAvailable at once: the tools of calc, notes.\n\nOpen prompt."
    );
    assert_eq!(gateway.agent().with_endpoint("/mcp/none").list_tools(json!({})).await.status, 404);
}

#[tokio::test]
async fn restricted_principal_cannot_access_other_projects() {
    let (_mock, config) = create_project_config().await;
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    let gateway = environment.serve().await;
    for endpoint in ["/mcp", "/api", "/mcp/gated", "/mcp/none"] {
        assert_contains(
            gateway
                .client(OTHER_AGENT_KEY)
                .with_endpoint(endpoint)
                .call_tool("web__echo", json!({}))
                .await
                .expect_error(403, "wrong_endpoint"),
            "open",
        );
    }
    let other_agent = gateway.client(OTHER_AGENT_KEY);
    assert_eq!(
        other_agent
            .post("/v1/context/need", json!({ "pack": "elsewhere" }))
            .await
            .expect_status(200)["admitted"],
        json!([])
    );
    assert_eq!(
        get_column(&other_agent.get("/v1/projects").await.expect_status(200)["projects"], "id"),
        ["open"]
    );
    other_agent.get("/v1/projects/gated/instructions").await.expect_status(404);

    let environment = environment.with_variable("GATEWAY_AGENT_KEY", OTHER_AGENT_KEY);
    assert_contains(environment.run_cli(&["stdio"]).await.expect_failure(), "--project");
    environment.run_cli(&["stdio", "--project", "open"]).await.expect_success();
}

#[tokio::test]
async fn begin_session_opens_the_gate_only_for_its_caller_and_project() {
    let (mock, mut config) = create_project_config().await;
    config["projects"]["twin"] = config["projects"]["gated"].clone();
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    let first = environment.serve().await;
    let second = environment.serve_function().await;
    let first_client = first.agent().with_endpoint("/mcp/gated");
    let second_client = second.agent().with_endpoint("/mcp/gated");
    let build_call = |session: &Value| json!({ "name": "notes__echo", "sessionId": session });

    assert_eq!(
        first_client.list_tools(json!({ "pack": "web" })).await.tool_names(),
        ["context_call", "context_read", "begin_session", "calc__evaluate"]
    );
    first_client.call_tool("calc__evaluate", json!({ "expression": "1" })).await.output();
    assert_contains(
        first_client
            .call_tool("web__echo", json!({}))
            .await
            .expect_refusal_code("denied", "gate_closed"),
        "begin_session",
    );
    let need_response = first_client.call_tool("context_need", json!({ "pack": "notes" })).await;
    first_client
        .call_tool("context_call", build_call(&need_response.output()["sessionId"]))
        .await
        .expect_refusal("denied");

    let opened_session = first_client.call_tool("begin_session", json!({})).await.output().clone();
    assert_contains(&opened_session["prompt"], "Gated prompt.");
    assert_eq!(opened_session["definitions"].as_array().unwrap().len(), 6);
    second
        .agent()
        .with_endpoint("/mcp/twin")
        .call_tool("context_call", build_call(&opened_session["sessionId"]))
        .await
        .expect_refusal("denied");
    assert!(mock.calls().is_empty());
    second_client
        .call_tool("context_read", build_call(&opened_session["sessionId"]))
        .await
        .output();
    second_client.send_rpc("tools/call", build_call(&opened_session["sessionId"])).await.output();
    assert!(
        second_client
            .list_tools(json!({ "sessionId": opened_session["sessionId"] }))
            .await
            .tool_names()
            .contains(&"web__write")
    );
    assert!(!mock.calls()[1].text.contains("sessionId"));
}

#[tokio::test]
async fn a_bookmark_opens_the_gate_for_a_2025_client() {
    let (_mock, config) = create_project_config().await;
    let environment = TestEnvironment::new(&config).with_database().await.with_lockfile().await;
    let gateway = environment.serve().await;
    let legacy = gateway.agent().with_endpoint("/mcp/gated").with_revision(LEGACY_REVISION);
    legacy.call_tool("begin_session", json!({})).await.output();
    legacy.call_tool("web__echo", json!({})).await.output();
    gateway
        .agent()
        .with_endpoint("/mcp/gated")
        .call_tool("web__echo", json!({}))
        .await
        .expect_refusal("denied");
}

#[tokio::test]
async fn routes_flag_ungated_servers_and_check_warns_of_their_credentials() {
    let (_mock, mut config) = create_project_config().await;
    config["mcpServers"]["notes"]["headers"] = json!({ "Authorization": "Bearer x" });
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    let servers = environment
        .serve()
        .await
        .agent()
        .get("/v1/projects/gated/servers")
        .await
        .expect_status(200);
    let build_entry = |name, is_ungated| json!({ "name": name, "ungatedGlobal": is_ungated });
    assert_eq!(
        servers["servers"],
        json!([build_entry("web", false), build_entry("notes", false), build_entry("calc", true)])
    );
    assert_contains(environment.run_cli(&["check"]).await.stderr, "`notes` carries credentials");

    config["projects"]["open"]["servers"] = json!(["wbe"]);
    environment.write_config(&config);
    assert_contains(environment.run_cli(&["check"]).await.expect_failure(), "did you mean `web`?");
}
