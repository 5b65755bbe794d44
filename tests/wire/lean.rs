//! How definitions are listed: lean schemas, aliases and bound arguments.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    GatewayProcess, MockServer, OTHER_AGENT_KEY, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream, generate_samples,
};

async fn serve_and_list_tools(
    tools: Value,
    options: Value,
) -> (MockServer, GatewayProcess, Vec<Value>) {
    let mock = MockServer::with_tools(ProtocolMode::Modern, tools).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]
        .as_object_mut()
        .unwrap()
        .extend(options.as_object().unwrap().clone());
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    let listed = gateway.agent().list_tools(json!({ "pack": "up" })).await;
    let project_definition = |tool: &Value| {
        ["name", "description", "inputSchema"]
            .iter()
            .filter_map(|&key| Some((key, tool.get(key)?.clone())))
            .collect::<Value>()
    };
    let listed_tools = listed.result()["tools"].as_array().unwrap();
    assert_eq!(
        listed.governed_meta()["tax"]["bytes"],
        listed_tools.iter().map(project_definition).collect::<Value>().to_string().len()
    );
    let upstream_tools =
        listed_tools.iter().filter(|tool| tool.get("title").is_none()).cloned().collect();
    (mock, gateway, upstream_tools)
}

#[tokio::test]
async fn redundant_keywords_are_dropped_and_calls_use_the_original_schema() {
    let properties = json!({ "title": { "title": "Title", "$ref": "#/$defs/a" }, "b": { "title": "Helpful", "default": { "title": "", "$comment": "" } } });
    let defs = json!({ "a": { "$ref": "#/$defs/b" }, "b": { "type": "string", "$comment": "c" }, "unused": { "$ref": "#/$defs/unused" } });
    let schema = json!({ "type": "object", "$schema": "https://json-schema.org/draft/2020-12/schema", "properties": properties, "$defs": defs, "oneOf": [{ "required": ["title"] }, { "required": ["b"] }] });
    let (mock, gateway, listed) =
        serve_and_list_tools(json!([{ "name": "t", "inputSchema": schema }]), json!({})).await;

    let expected = json!({
        "type": "object",
        "description": "Give exactly one of: title; b.",
        "properties": { "title": { "$ref": "#/$defs/a" }, "b": properties["b"] },
        "$defs": { "a": defs["a"], "b": { "type": "string" } },
    });
    assert_eq!(listed[0]["inputSchema"], expected);
    gateway
        .agent()
        .call_tool("up__t", json!({ "title": "x", "b": 1 }))
        .await
        .expect_refusal("invalid_arguments");
    assert!(mock.calls().is_empty());
}

fn property_name_strategy() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["a", "b", "title"])
}

fn schema_strategy() -> impl Strategy<Value = Value> {
    let leaves = [
        json!({}),
        json!({ "type": "string" }),
        json!({ "type": "integer", "title": "A" }),
        json!({ "const": 1 }),
        json!({ "$ref": "#/$defs/text" }),
        json!({ "$ref": "#" }),
    ];
    let properties = prop::collection::btree_map(
        property_name_strategy(),
        prop::sample::select(leaves.to_vec()),
        0..3,
    );
    let additional_properties = prop::sample::select(vec![
        json!(true),
        json!(true),
        json!(false),
        json!({ "type": "string" }),
    ]);
    let object_schema = (properties, prop::collection::btree_set(property_name_strategy(), 0..2), additional_properties).prop_map(|(properties, required, additional_properties)| json!({ "properties": properties, "required": required, "additionalProperties": additional_properties })).boxed();
    prop_oneof![4 => object_schema.clone(), 1 => Just(json!({ "$ref": "#/$defs/needsA" }))]
        .prop_recursive(2, 8, 3, move |inner| {
            (
                object_schema.clone(),
                prop::sample::select(vec!["oneOf", "anyOf", "allOf"]),
                prop::collection::vec(inner, 1..3),
            )
                .prop_map(|(mut schema, keyword, branches)| {
                    schema[keyword] = branches.into();
                    schema
                })
        })
}

#[tokio::test]
async fn a_lean_schema_accepts_what_the_original_accepts() {
    let mut originals = generate_samples(&schema_strategy(), 400);
    for schema in &mut originals {
        schema["type"] = json!("object");
        schema["$defs"] = json!({ "text": { "type": "string" }, "needsA": { "required": ["a"], "properties": { "a": { "$ref": "#/$defs/text" } } } });
    }
    let tools = originals
        .iter()
        .enumerate()
        .map(|(index, schema)| json!({ "name": format!("t{index}"), "inputSchema": schema }))
        .collect();
    let (_mock, _gateway, listed) = serve_and_list_tools(tools, json!({})).await;
    let values =
        prop::sample::select(vec![json!("s"), json!(1), json!(2), json!({}), json!({ "a": "s" })]);
    let instances = generate_samples(
        &prop::collection::btree_map(
            prop_oneof![property_name_strategy(), Just("other")],
            values,
            0..4,
        )
        .prop_map(|members| json!(members)),
        150,
    );

    let mut accepted_count = 0;
    for (original, tool) in originals.iter().zip(&listed) {
        let lean = &tool["inputSchema"];
        assert!(
            ["oneOf", "anyOf", "allOf", "$ref"].iter().all(|keyword| lean.get(keyword).is_none())
        );
        let [original_validator, lean_validator] =
            [original, lean].map(|schema| jsonschema::validator_for(schema).unwrap());
        for instance in instances.iter().filter(|instance| original_validator.is_valid(instance)) {
            assert!(
                lean_validator.is_valid(instance),
                "{instance} passes {original} but not {lean}"
            );
            accepted_count += 1;
        }
    }
    assert!(accepted_count > 5_000);
}

#[tokio::test]
async fn alias_and_description_change_the_listing_but_not_permissions() {
    let options = json!({ "tools": { "write": { "alias": "put", "description": "Short." } } });
    let (mock, gateway, listed) =
        serve_and_list_tools(crate::support::upstream::build_default_tools(), options).await;
    assert_eq!((&listed[1]["name"], &listed[1]["description"]), (&json!("put"), &json!("Short.")));
    for name in ["put", "up__write", "up:write"] {
        gateway.agent().call_tool(name, json!({})).await.output();
        assert_eq!(
            gateway.client(OTHER_AGENT_KEY).call_tool(name, json!({})).await.error_codes(),
            (200, -32602)
        );
    }
    assert!(mock.calls().iter().all(|call| call.params()["name"] == "write"));
}

#[tokio::test]
async fn a_bound_argument_is_hidden_filled_in_and_never_taken_from_the_caller() {
    let schema = json!({ "type": "object", "properties": { "tenant": { "type": "string" }, "q": {} }, "required": ["tenant", "q"] });
    let tools =
        json!([{ "name": "query", "inputSchema": schema }, { "name": "plain", "inputSchema": {} }]);
    let (mock, gateway, listed) =
        serve_and_list_tools(tools, json!({ "bind": { "tenant": "principal.orgId" } })).await;
    assert_eq!(
        listed[0]["inputSchema"],
        json!({ "type": "object", "properties": { "q": {} }, "required": ["q"] })
    );

    let agent = gateway.agent();
    for (tool, key) in [("up__query", "tenant"), ("up__query", "TENANT"), ("up__plain", "tenant")] {
        assert_contains(
            agent
                .call_tool(
                    "context_call",
                    json!({ "name": tool, "arguments": { "q": 1, key: "org_a" } }),
                )
                .await
                .expect_refusal_code("denied", "bound_argument"),
            "`tenant`",
        );
    }
    agent.call_tool_raw("up__query", r#"{"q":1.0}"#).await.output();
    agent.call_tool("up__plain", json!({})).await.output();
    assert_eq!(
        mock.calls().iter().map(|call| call.arguments().to_owned()).collect::<Vec<_>>(),
        [r#"{"q":1.0,"tenant":"org_a"}"#, "{}"]
    );
}

#[tokio::test]
async fn nested_member_with_a_bound_name_must_equal_the_bound_value() {
    let tools = json!([{ "name": "query", "inputSchema": {} }]);
    let (mock, gateway, _) =
        serve_and_list_tools(tools, json!({ "bind": { "tenant": "principal.orgId" } })).await;
    let agent = gateway.agent();
    for arguments in [
        r#"{"filter":{"tenant":"org_b"}}"#,
        r#"{"rows":[{"tenant":"org_a"},{"\u0054enant":"org_b"}]}"#,
        r#"{"filter":{"tenant":["org_a","org_b"]}}"#,
    ] {
        agent.call_tool_raw("up__query", arguments).await.expect_refusal("denied");
    }
    assert_eq!(mock.call_count(), 0);
    agent
        .call_tool_raw("up__query", r#"{"filter":{"tenant":"org_a","q":"tenant"}}"#)
        .await
        .output();
}

#[tokio::test]
async fn read_only_override_replaces_the_upstream_hint_everywhere() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = crate::support::config_with_upstream(&mock);
    config["mcpServers"]["up"]["tools"] =
        json!({ "echo": { "readOnly": false }, "write": { "readOnly": true } });
    let when = "has(args.message) && !tool.readOnly";
    config["rules"] = json!([{ "tools": ["up:*"], "when": when, "mode": "deny" }]);
    let environment = TestEnvironment::new(&config);
    let review = environment.run_cli(&["lock"]).await.expect_success();
    assert_contains(&review, "+ echo, allowed to agt_main\n");
    assert_contains(&review, "+ write (read-only), allowed to agt_main, agt_other");

    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let listed = agent.list_tools(json!({})).await;
    let tools = listed.result()["tools"].as_array().unwrap();
    for (name, expected) in [("up__echo", false), ("up__write", true)] {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["annotations"]["readOnlyHint"], expected);
    }
    let reader = gateway.client(crate::support::OTHER_AGENT_KEY);
    assert_eq!(reader.call_tool("up__echo", json!({})).await.error_codes(), (200, -32602));
    agent.call_tool("context_read", json!({ "name": "up__echo" })).await.expect_refusal("denied");
    agent.call_tool("up__echo", json!({ "message": "m" })).await.expect_refusal("denied");
    agent.call_tool("up__write", json!({ "message": "m" })).await.output();

    mock.on_method("tools/call", |_| {
        crate::support::upstream::create_response(500, "text/plain", "")
    });
    assert_eq!(
        agent.call_tool("up__echo", json!({})).await.expect_refusal("upstream_error")["mayHaveRun"],
        true
    );
    let records = gateway.stop().await.parse_records();
    let started = records.iter().filter(|record| record["event"] == "tool.started");
    assert_eq!(started.map(|record| &record["inputs"]["tool"]).collect::<Vec<_>>(), ["up__echo"]);
}

#[tokio::test]
async fn a_read_only_override_applies_to_an_openapi_operation() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.intercept(|_| Some(crate::support::upstream::create_json_response("{}")));
    let server = json!({ "openapi": "api.json", "url": mock.origin(), "tools": { "send": { "readOnly": false } } });
    let environment = TestEnvironment::new(&crate::support::build_config(
        json!({ "mcpServers": { "up": server } }),
    ));
    let paths = json!({ "/send": { "get": { "operationId": "send" } } });
    environment.write_file("api.json", json!({ "openapi": "3.1.0", "paths": paths }).to_string());
    let gateway = environment.with_lockfile().await.serve().await;

    gateway
        .agent()
        .call_tool("context_read", json!({ "name": "up__send" }))
        .await
        .expect_refusal("denied");
    gateway.agent().call_tool("up__send", json!({})).await.output();
    assert!(mock.recorded_requests().pop().unwrap().header("idempotency-key").is_some());
}
