//! Allow-by-need, session handles and the token tax.

use serde_json::{Value, json};

use crate::support::{
    GATEWAY_SECRET, HUMAN_KEY, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    assert_contains, build_config, config_with_upstream, get_column,
};

/// Starts a server whose tools exceed the token budget of the default list.
async fn start_large_server() -> MockServer {
    let build_tool = |index| json!({ "name": format!("t{index:03}"), "description": "x".repeat(200), "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": index % 2 == 0 } });
    MockServer::with_tools(ProtocolMode::Modern, (0..100).map(build_tool).collect()).await
}

fn filter_upstream_tools(names: Vec<&str>) -> Vec<&str> {
    names.into_iter().filter(|name| name.starts_with("up__")).collect()
}

#[tokio::test]
async fn default_list_includes_a_small_server_and_omits_a_large_one() {
    let small = MockServer::new(ProtocolMode::Modern).await;
    let large = start_large_server().await;
    for (mock, expected_count) in [(&small, 3), (&large, 0)] {
        let gateway =
            TestEnvironment::new(&config_with_upstream(mock)).with_lockfile().await.serve().await;
        let request_count = mock.recorded_requests().len();
        assert_eq!(
            filter_upstream_tools(gateway.agent().list_tools(json!({})).await.tool_names()).len(),
            expected_count
        );
        assert_eq!(
            mock.recorded_requests().len(),
            request_count,
            "tools/list must not contact the upstream"
        );
    }
}

#[tokio::test]
async fn list_params_and_url_query_expand_only_their_own_response() {
    let mock = start_large_server().await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let other_agent = gateway.client(OTHER_AGENT_KEY);

    let by_name =
        other_agent.list_tools(json!({ "need": ["up:t002", "up__t001", "nothing"] })).await;
    assert_eq!(filter_upstream_tools(by_name.tool_names()), ["up__t002"]);
    assert_eq!(by_name.governed_meta()["denied"], json!(["up__t001", "nothing"]));
    for expanded in [
        other_agent.clone().with_endpoint("/mcp?pack=core,up").list_tools(json!({})).await,
        other_agent.list_tools(json!({ "mode": "full" })).await,
    ] {
        assert_eq!(filter_upstream_tools(expanded.tool_names()).len(), 50);
    }
    assert_eq!(
        filter_upstream_tools(other_agent.list_tools(json!({})).await.tool_names()),
        [] as [&str; 0]
    );
    other_agent.call_tool("up__t004", json!({})).await.output();
}

#[tokio::test]
async fn session_handle_works_across_instances() {
    let mock = start_large_server().await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let first = environment.serve().await;
    let second = environment.serve_function().await;
    let first_client = first.agent();
    let second_client = second.agent();

    let first_response = first_client
        .call_tool("context_need", json!({ "tools": ["up__t001"] }))
        .await
        .output()
        .clone();
    assert_eq!(get_column(&first_response["definitions"], "name"), ["up__t001"]);
    let second_response = second_client
        .call_tool(
            "context_need",
            json!({ "tools": ["up__t002"], "sessionId": first_response["sessionId"] }),
        )
        .await;
    let session = json!({ "sessionId": second_response.output()["sessionId"] });
    let listed = first_client.list_tools(session.clone()).await;
    assert_eq!(filter_upstream_tools(listed.tool_names()), ["up__t001", "up__t002"]);
    assert_eq!(listed.text, second_client.list_tools(session.clone()).await.text);

    let released = first_client
        .call_tool(
            "context_release",
            json!({ "tools": ["up__t001"], "sessionId": session["sessionId"] }),
        )
        .await;
    let listed =
        second_client.list_tools(json!({ "sessionId": released.output()["sessionId"] })).await;
    assert_eq!(filter_upstream_tools(listed.tool_names()), ["up__t002"]);
}

#[tokio::test]
async fn session_handle_is_bound_to_its_caller_and_survives_secret_rotation() {
    let mock = start_large_server().await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let gateway = environment.serve().await;
    let response = gateway.agent().call_tool("context_need", json!({ "pack": "up" })).await;
    let handle = response.output()["sessionId"].as_str().unwrap();
    let count_tools = async |client: crate::support::Client, handle: &str| {
        filter_upstream_tools(client.list_tools(json!({ "sessionId": handle })).await.tool_names())
            .len()
    };

    assert_eq!(count_tools(gateway.client(OTHER_AGENT_KEY), handle).await, 0);
    assert_eq!(count_tools(gateway.agent(), &format!("{handle}AA")).await, 0);
    let new_secret = "a-newer-secret-0123456789abcdef012345";
    let environment =
        environment.with_variable("GATEWAY_SECRET", &format!("{new_secret},{GATEWAY_SECRET}"));
    assert_eq!(count_tools(environment.serve().await.agent(), handle).await, 100);
    assert_eq!(
        count_tools(
            environment.with_variable("GATEWAY_SECRET", new_secret).serve().await.agent(),
            handle
        )
        .await,
        0
    );
}

#[tokio::test]
async fn context_read_runs_only_read_only_tools_and_dry_run_calls_nothing() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let call_tool = async |name, arguments| gateway.agent().call_tool(name, arguments).await;

    call_tool("context_read", json!({ "name": "up__write" })).await.expect_refusal("denied");
    call_tool(
        "context_read",
        json!({ "name": "context_call", "arguments": { "name": "up__write" } }),
    )
    .await
    .expect_refusal("denied");
    call_tool("context_call", json!({ "name": "up__write", "arguments": { "message": 1 } }))
        .await
        .expect_refusal("invalid_arguments");
    assert_eq!(
        call_tool("context_call", json!({ "name": "up__write", "dryRun": true })).await.output()["status"],
        "allowed"
    );
    assert!(mock.calls().is_empty());

    let response =
        call_tool("context_read", json!({ "name": "up:echo", "arguments": { "message": "hi" } }))
            .await;
    assert_eq!(response.output(), &json!({ "message": "hi" }));
}

#[tokio::test]
async fn token_tax_is_a_quarter_of_the_model_visible_bytes() {
    let mock = start_large_server().await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let listed = gateway.agent().list_tools(json!({ "mode": "full" })).await;
    let project_definition = |tool: &Value| json!({ "name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"] });
    let byte_count = listed.result()["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(project_definition)
        .collect::<Value>()
        .to_string()
        .len();
    let tax = &listed.governed_meta()["tax"];
    assert_eq!(
        (&tax["bytes"], &tax["tokens"], &tax["flagged"]),
        (&json!(byte_count), &json!(byte_count.div_ceil(4)), &json!(true))
    );
}

#[tokio::test]
async fn reports_cover_all_tools_for_an_admin_and_allowed_tools_for_others() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    let report = gateway.client(HUMAN_KEY).get("/v1/context/tax").await.expect_status(200);
    assert_contains(&report["estate"]["flagged"], "docs_mega_schema");
    assert_contains(environment.run_cli(&["tax"]).await.expect_success(), "oversized");

    let other_agent = gateway.client(OTHER_AGENT_KEY);
    assert_eq!(
        get_column(&other_agent.get("/v1/context/packs").await.expect_status(200)["packs"], "id"),
        ["calc", "catalog", "core"]
    );
    let response = other_agent
        .post("/v1/context/need", json!({ "pack": "payments" }))
        .await
        .expect_status(200);
    assert_contains(&response["denied"], "stripe_charge");
    assert_eq!(other_agent.post("/v1/context/need", json!({ "pack": 1 })).await.status, 422);
}

#[tokio::test]
async fn built_ins_can_be_listed_with_dots() {
    let gateway =
        TestEnvironment::new(&build_config(json!({ "toolNames": "dotted" }))).serve().await;
    assert!(gateway.agent().list_tools(json!({})).await.tool_names().contains(&"echo.ping"));
    gateway.agent().call_tool("echo_ping", json!({})).await.output();
}

#[tokio::test]
async fn charge_without_a_store_names_the_missing_setting() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let response = gateway.agent().call_tool("stripe_charge", json!({ "amountCents": 1 })).await;
    assert_contains(response.expect_refusal_code("unavailable", "store_required"), "DATABASE_URL");
}

#[tokio::test]
async fn session_handle_distinguishes_tools_with_colliding_digests() {
    let names = ["up__t63457", "up__t65310"];
    let build_tool =
        |name: &str| json!({ "name": name.trim_start_matches("up__"), "inputSchema": {} });
    let mock = MockServer::with_tools(ProtocolMode::Modern, names.map(build_tool).into()).await;
    let mut config = config_with_upstream(&mock);
    config["principals"][0]["list"] = json!([]);
    let environment = TestEnvironment::new(&config).with_lockfile().await;
    let issuer = environment.serve().await;
    let reader = environment.serve().await;
    for name in names {
        let response = issuer.agent().call_tool("context_need", json!({ "tools": [name] })).await;
        let listed =
            reader.agent().list_tools(json!({ "sessionId": response.output()["sessionId"] })).await;
        assert_eq!(filter_upstream_tools(listed.tool_names()), [name]);
    }
}
