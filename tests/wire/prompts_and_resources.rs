//! Authorization and recording of prompts, resources and completion.

use serde_json::{Value, json};

use crate::support::upstream::{create_json_response, create_response};
use crate::support::{
    LEGACY_REVISION, MODERN_REVISION, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment,
    assert_contains, build_config, get_column,
};

/// Starts a server with one prompt, one template, and two pages of resources under `scheme`.
async fn start_resource_server(scheme: &'static str) -> MockServer {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.intercept(move |request| {
        let params = request.params();
        let result = match request.rpc_method() {
            "server/discover" => json!({ "supportedVersions": [MODERN_REVISION], "capabilities": { "prompts": {}, "resources": {}, "completions": {} } }),
            "prompts/list" => json!({ "prompts": [{ "name": "greet", "x-new": 1 }] }),
            "resources/templates/list" => json!({ "resourceTemplates": [{ "name": "t", "uriTemplate": format!("{scheme}://t/{{id}}") }] }),
            "resources/list" if params["cursor"].is_null() => json!({ "resources": [{ "uri": format!("{scheme}://1") }], "nextCursor": "more" }),
            "resources/list" => json!({ "resources": [{ "uri": format!("{scheme}://2") }] }),
            "resources/read" if request.text.contains("absent") => return Some(create_json_response(request.build_error(-32002, "not found"))),
            "prompts/get" | "resources/read" | "completion/complete" => json!({ "by": scheme, "params": params, "cacheScope": "public" }),
            _ => return None,
        };
        Some(create_json_response(request.build_result(result)))
    });
    mock
}

async fn create_two_server_environment() -> ([MockServer; 2], TestEnvironment) {
    let mocks = [start_resource_server("one").await, start_resource_server("two").await];
    let mut config = build_config(
        json!({ "mcpServers": { "a": { "url": mocks[0].url }, "b": { "url": mocks[1].url } } }),
    );
    config["principals"][1]["allow"] = json!(["*:@readOnly", "b:@resources"]);
    (mocks, TestEnvironment::new(&config).with_lockfile().await)
}

#[tokio::test]
async fn prompts_are_pinned_prefixed_routed_and_recorded() {
    let (mocks, environment) = create_two_server_environment().await;
    mocks[0].on_method("prompts/list", |_| create_response(500, "text/plain", ""));
    let gateway = environment.serve().await;
    let agent = gateway.agent();

    assert_eq!(
        agent.send_rpc("prompts/list", json!({})).await.result()["prompts"],
        json!([{ "name": "a__greet", "x-new": 1 }, { "name": "b__greet", "x-new": 1 }])
    );
    let response = agent
        .send_rpc("prompts/get", json!({ "name": "b__greet", "arguments": { "who": "x" } }))
        .await;
    assert_eq!(
        (
            &response.result()["by"],
            &response.result()["params"]["name"],
            &response.result()["params"]["arguments"]["who"]
        ),
        (&json!("two"), &json!("greet"), &json!("x"))
    );
    let completion = agent.send_rpc("completion/complete", json!({ "ref": { "type": "ref/prompt", "name": "a__greet" }, "argument": { "name": "who" } })).await;
    assert_eq!(
        (
            &completion.result()["params"]["ref"]["name"],
            &completion.result()["params"]["argument"]["name"]
        ),
        (&json!("greet"), &json!("who"))
    );
    assert_eq!(agent.call_tool("a__greet", json!({})).await.error_codes(), (200, -32602));

    let inputs = &gateway.stop().await.parse_records()[0]["inputs"];
    assert_eq!((&inputs["tool"], &inputs["method"]), (&json!("b__greet"), &json!("prompts/get")));
}

#[tokio::test]
async fn resource_uris_are_unchanged_and_routed_to_their_server() {
    let (mocks, environment) = create_two_server_environment().await;
    let gateway = environment.serve().await;
    let read_resource = async |revision, uri| {
        gateway
            .agent()
            .with_revision(revision)
            .send_rpc("resources/read", json!({ "uri": uri }))
            .await
    };

    let response = read_resource(MODERN_REVISION, "two://t/7").await;
    assert_eq!(
        (&response.result()["by"], &response.result()["cacheScope"]),
        (&json!("two"), &json!("private"))
    );
    assert_eq!(
        [
            read_resource(MODERN_REVISION, "two://absent").await.error_codes(),
            read_resource(LEGACY_REVISION, "two://absent").await.error_codes()
        ],
        [(200, -32602), (200, -32002)]
    );
    assert_eq!(
        read_resource(MODERN_REVISION, "three://1").await.json["error"]["data"]["uri"],
        "three://1"
    );
    assert!(mocks[0].requests_with_method("resources/read").is_empty());
    let templates = gateway.agent().send_rpc("resources/templates/list", json!({})).await;
    assert_eq!(
        get_column(&templates.result()["resourceTemplates"], "uriTemplate"),
        ["one://t/{id}", "two://t/{id}"]
    );
    assert_eq!(gateway.stop().await.parse_records()[0]["inputs"]["uri"], "two://t/7");
}

#[tokio::test]
async fn lists_every_page_of_every_server_and_names_unavailable_servers() {
    let (mocks, environment) = create_two_server_environment().await;
    let gateway = environment.serve().await;
    let list_resources = async |cursor: &Value| {
        gateway.agent().send_rpc("resources/list", json!({ "cursor": cursor })).await
    };

    let first = list_resources(&Value::Null).await;
    let second = list_resources(&first.result()["nextCursor"]).await;
    assert_eq!(
        [&first, &second].map(|page| get_column(&page.result()["resources"], "uri")),
        [["one://1", "two://1"], ["one://2", "two://2"]]
    );
    assert_eq!(second.result().get("nextCursor"), None);

    mocks[0].on_method("resources/list", |_| create_response(500, "text/plain", ""));
    let partial = list_resources(&Value::Null).await;
    assert_eq!(
        (
            get_column(&partial.result()["resources"], "uri"),
            &partial.governed_meta()["unavailable"]
        ),
        (vec!["two://1"], &json!(["a"]))
    );
}

#[tokio::test]
async fn read_only_tools_grant_neither_prompts_nor_resources() {
    let (mocks, environment) = create_two_server_environment().await;
    let gateway = environment.serve().await;
    let other_agent = gateway.client(OTHER_AGENT_KEY);
    let request_count = mocks[0].recorded_requests().len();

    let capabilities =
        other_agent.send_rpc("server/discover", json!({})).await.result()["capabilities"].clone();
    assert!(capabilities.get("prompts").is_none() && capabilities.get("resources").is_some());
    assert_contains(
        other_agent.send_rpc("prompts/get", json!({ "name": "b__greet" })).await.text,
        "Unknown prompt",
    );
    assert_eq!(
        get_column(
            &other_agent.send_rpc("resources/list", json!({})).await.result()["resources"],
            "uri"
        ),
        ["two://1"]
    );
    other_agent.send_rpc("resources/read", json!({ "uri": "one://1" })).await;
    assert_eq!(mocks[0].recorded_requests().len(), request_count);
}

#[tokio::test]
async fn bind_applies_to_prompts_and_listings_omit_bound_arguments() {
    let mock = start_resource_server("one").await;
    let prompt = json!({ "name": "greet", "arguments": [{ "name": "tenant" }, { "name": "who" }] });
    let choices = json!([{ "required": ["tenant", "a"] }, { "required": ["tenant", "b"] }]);
    let tool = json!({ "name": "t", "inputSchema": { "oneOf": choices } });
    mock.on_method("prompts/list", move |request| {
        create_json_response(request.build_result(json!({ "prompts": [prompt] })))
    });
    mock.on_method("tools/list", move |request| {
        create_json_response(request.build_result(json!({ "tools": [tool] })))
    });
    let server = json!({ "url": mock.url, "bind": { "tenant": "principal.orgId" } });
    let environment = TestEnvironment::new(&build_config(json!({ "mcpServers": { "a": server } })))
        .with_lockfile()
        .await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();

    assert_contains(agent.list_tools(json!({ "pack": "a" })).await.text, "exactly one of: a; b.");
    let listed = agent.send_rpc("prompts/list", json!({})).await;
    assert_eq!(get_column(&listed.result()["prompts"][0]["arguments"], "name"), ["who"]);
    let build_params = |arguments| json!({ "name": "a__greet", "arguments": arguments });
    let refused = agent.send_rpc("prompts/get", build_params(json!({ "tenant": "org_b" }))).await;
    assert_contains(&refused.json["error"], "from your identity");
    let response = agent.send_rpc("prompts/get", build_params(json!({ "who": "x" }))).await;
    assert_eq!(response.result()["params"]["arguments"], json!({ "who": "x", "tenant": "org_a" }));
}

/// Creates a server with `bind` whose templates have the bound variable in each position, or omit
/// it.
async fn create_tenant_environment() -> (MockServer, TestEnvironment) {
    let mock = start_resource_server("one").await;
    let templates = [
        "notes://{tenant}/{id}",
        "notes://{region}/archive/{id}",
        "files://{Tenant}/{+path}",
        "search://items{?tenant,q}",
        "report://daily?org={tenant}",
        "joined://{tenant}-{id}",
        "tree://root{/tenant,id}",
        "overlap://{tenant}/{id}",
        "overlap://{kind}/by-{tenant}",
        "users://{id}",
        "docs://public/{+page}",
    ]
    .map(|template| json!({ "name": template, "uriTemplate": template }));
    let uris = ["notes://org_a/1", "notes://org_b/1", "users://1", "docs://public/faq"];
    let resources = uris.map(|uri| json!({ "uri": uri }));
    let prompts = json!([
        { "name": "greet", "arguments": [{ "name": "tenant" }, { "name": "who" }] },
        { "name": "lookup", "arguments": [{ "name": "who" }] },
        { "name": "translate", "arguments": [{ "name": "who" }] },
    ]);
    for (method, result) in [
        ("resources/templates/list", json!({ "resourceTemplates": templates })),
        ("resources/list", json!({ "resources": resources })),
        ("prompts/list", json!({ "prompts": prompts })),
    ] {
        mock.on_method(method, move |request| create_json_response(request.build_result(&result)));
    }
    let server = json!({
        "url": mock.url,
        "bind": { "tenant": "principal.orgId" },
        "unboundResources": ["docs://public/*"],
        "unboundPrompts": ["translate"],
    });
    (
        mock,
        TestEnvironment::new(&build_config(json!({ "mcpServers": { "a": server } })))
            .with_lockfile()
            .await,
    )
}

#[tokio::test]
async fn bind_permits_only_the_callers_own_resources_and_the_exempt_ones() {
    let (mock, environment) = create_tenant_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let permitted = [
        "notes://org_a/1",
        "notes://org_a/a%20b",
        "files://org_a/x/y..z",
        "search://items?q=x&tenant=org_a",
        "report://daily?org=org_a",
        "joined://org_a-1",
        "tree://root/org_a/1",
        "overlap://org_a/1",
        "docs://public/a/b",
    ];
    let refused = [
        "notes://org_b/1",
        "notes://org_ab/1",
        "notes://org_a/archive/1",
        "notes://org_a/1?tenant=org_b",
        "files://org_a/../org_b/x",
        "files://org_a/%2e%2E/org_b/x",
        "files://org_a/%252e%252e%252forg_b/x",
        "files://org_a/..%5Corg_b",
        "files://org_a/.%09./org_b",
        "files://org_a//org_b/x",
        "files://org_a%2Fb/x",
        "search://items",
        "search://items?q=x",
        "search://items?tenant=org_a&tenant=org_b",
        "search://items?tenant=org_a&%74enant=org_b",
        "search://items?tenant=org_a&q=?tenant=org_b",
        "search://items?q=x#&tenant=org_a",
        "report://daily?org=org_b",
        "joined://org_a-b-1",
        "tree://root/org_b/org_a",
        "overlap://org_a/by-org_b",
        "users://org_a",
        "docs://public/../private",
        "static://readme",
    ];
    for uri in permitted {
        let response = agent.send_rpc("resources/read", json!({ "uri": uri })).await;
        assert_eq!(response.result()["params"]["uri"], uri);
    }
    for uri in refused {
        let response = agent.send_rpc("resources/read", json!({ "uri": uri })).await;
        assert_eq!(response.json["error"]["data"]["status"], "denied", "{uri}");
    }
    assert_eq!(mock.requests_with_method("resources/read").len(), permitted.len());
    let listed = agent.send_rpc("resources/list", json!({})).await;
    assert_eq!(
        get_column(&listed.result()["resources"], "uri"),
        ["notes://org_a/1", "docs://public/faq"]
    );

    let records = gateway.stop().await.parse_records();
    let denial = records.iter().find(|record| record["event"] == "tool.denied").unwrap();
    assert_eq!(denial["inputs"]["rule"], "bind");
}

#[tokio::test]
async fn bind_compares_an_encoded_value_and_fails_closed_without_one() {
    let mock = start_resource_server("one").await;
    for (binding, is_readable) in [("principal.displayName", true), ("principal.subject", false)] {
        let server = json!({ "url": mock.url, "bind": { "id": binding } });
        let mut config = build_config(json!({ "mcpServers": { "a": server } }));
        config["principals"][0]["displayName"] = json!("Ann Lee@x");
        let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
        let uri = "one://t/Ann%20Lee%40x";
        let response = gateway.agent().send_rpc("resources/read", json!({ "uri": uri })).await;
        assert_eq!(response.json.get("result").is_some(), is_readable, "{}", response.text);
    }
}

#[tokio::test]
async fn server_with_bind_and_no_bound_template_receives_no_list_request() {
    let mock = start_resource_server("one").await;
    let server = json!({ "url": mock.url, "bind": { "tenant": "principal.orgId" } });
    let environment = TestEnvironment::new(&build_config(json!({ "mcpServers": { "a": server } })))
        .with_lockfile()
        .await;
    let request_count = mock.recorded_requests().len();
    let listed = environment.serve().await.agent().send_rpc("resources/list", json!({})).await;
    assert_eq!(listed.result()["resources"], json!([]));
    assert_eq!(mock.recorded_requests().len(), request_count);
}

#[tokio::test]
async fn completion_uses_the_bound_value_or_is_denied() {
    let (mock, environment) = create_tenant_environment().await;
    let gateway = environment.serve().await;
    let build_prompt_ref =
        |name: &str| json!({ "type": "ref/prompt", "name": format!("a__{name}") });
    let build_template_ref = |uri: &str| json!({ "type": "ref/resource", "uri": uri });
    let complete = async |reference: &Value, name: &str, value: &str, arguments: Value| {
        let params = json!({
            "ref": reference,
            "argument": { "name": name, "value": value, "Name": "tenant" },
            "context": { "arguments": arguments },
            "Context": { "arguments": { "tenant": "org_b" } },
        });
        gateway.agent().send_rpc("completion/complete", params).await
    };
    let notes = build_template_ref("notes://{tenant}/{id}");
    let files = build_template_ref("files://{Tenant}/{+path}");

    for (reference, name, value, arguments) in [
        (&notes, "tenant", "org", json!({})),
        (&notes, "id", "", json!({ "TENANT": "org_b" })),
        (&files, "path", "../org_b/", json!({})),
        (&files, "path", "/", json!({})),
        (&build_template_ref("notes://org_b/{id}"), "id", "", json!({})),
        (&build_template_ref("users://{id}"), "id", "", json!({})),
        (&build_prompt_ref("greet"), "tenant", "", json!({})),
        (&build_prompt_ref("greet"), "who", "", json!({ "tenant": "org_b" })),
        (&build_prompt_ref("lookup"), "who", "", json!({})),
    ] {
        let response = complete(reference, name, value, arguments).await;
        assert_eq!(response.json["error"]["data"]["status"], "denied", "{reference} {name}");
    }
    assert!(mock.requests_with_method("completion/complete").is_empty());

    let bound_arguments = json!({ "tenant": "org_a" });
    for (reference, caller_arguments, expected) in [
        (&notes, json!({}), &bound_arguments),
        (&notes, bound_arguments.clone(), &bound_arguments),
        (&build_prompt_ref("greet"), json!({}), &bound_arguments),
        (&build_prompt_ref("translate"), json!({}), &json!({})),
        (&build_template_ref("docs://public/{+page}"), json!({}), &json!({})),
    ] {
        let response = complete(reference, "who", "a", caller_arguments).await;
        let forwarded = &response.result()["params"];
        assert_eq!(&forwarded["context"]["arguments"], expected);
        assert_eq!(forwarded["argument"], json!({ "name": "who", "value": "a" }));
        assert_eq!(forwarded.get("Context"), None);
    }
}
