//! Fuzzes the files that the CLI reads. No command here starts the servers of a mutated config.

use serde_json::{Value, json};

use super::{ensure, fuzz_target};
use crate::hardening::{build_tool_call, spawn_with_rlimits};
use crate::support::upstream::create_json_response;
use crate::support::{
    MockServer, ProcessOutput, ProtocolMode, TestEnvironment, assert_contains, build_config,
    config_with_upstream,
};

/// Runs the CLI, and checks that it succeeds or prints an `error:` line without panicking.
async fn run_checked(
    environment: &TestEnvironment,
    arguments: &[&str],
    input: &[Value],
) -> Result<ProcessOutput, String> {
    let mut process = spawn_with_rlimits(environment, 1_024, arguments);
    // If the config does not load, the process exits without reading stdin.
    if !input.is_empty() && environment.run_cli(&["tax"]).await.success {
        process.send(input.iter().map(Value::to_string).collect::<Vec<_>>().join("\n")).await;
    }
    let output = process.wait_for_exit().await;
    let is_explained =
        output.success || output.stderr.lines().any(|line| line.starts_with("error: "));
    ensure(is_explained && !output.stderr.contains("panicked"), &output.stderr)?;
    Ok(output)
}

/// Lists the lockfile's tools and sends `calls`. Checks that each request gets a response.
async fn check_tool_calls(environment: &TestEnvironment, calls: &[Value]) -> super::CheckResult {
    let list =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": { "pack": "up" } });
    let requests =
        [&[list, build_tool_call("context_need", &json!({ "query": "echo an order" }))], calls]
            .concat();
    let output = run_checked(environment, &["stdio"], &requests).await?;
    let responses = output
        .stdout
        .lines()
        .filter(|line| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok());
    ensure(!output.success || responses.count() == requests.len(), &output.stdout)
}

fn build_sample_tools() -> Value {
    let schema = json!({
        "type": "object", "required": ["message"], "$defs": { "n": { "type": ["integer", "null"], "minimum": 0, "multipleOf": 2 } },
        "properties": { "message": { "type": "string", "pattern": "^a+$", "x-mcp-header": "M" }, "n": { "$ref": "#/$defs/n" } },
        "anyOf": [{ "properties": { "k": { "enum": [1, "a"] } } }, { "allOf": [{ "required": ["n"] }] }],
    });
    json!([{ "name": "echo", "description": "Echoes. É.", "inputSchema": schema, "annotations": { "readOnlyHint": true } }])
}

#[tokio::test]
async fn mutated_configs_templates_and_conditions_do_not_panic() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut sample_config = build_config(json!({
        "mcpServers": { "up": { "url": mock.url, "headers": { "X-Key": "${OTHER_KEY}" }, "timeoutMs": 60_000, "prefix": "up", "tools": { "echo": { "alias": "say" } }, "bind": { "message": "principal.id" }, "redact": ["cards", { "name": "n", "pattern": "a{2}" }] } },
        "scopes": { "read": ["up:@readOnly"] }, "packs": { "some": ["up:*e?"] }, "thresholds": { "toolTokens": 9 },
        "rules": [{ "tools": ["up:write"], "when": "args.n > 1", "mode": "sampled", "sampleRate": 0.5, "record": ["args.n"] }],
        "approvals": { "waitTimeoutMs": 1, "ttlSeconds": 60, "retainDays": 1 },
        "projects": { "p": { "servers": ["up"], "prompt": "P", "gate": true } },
    }));
    sample_config["principals"][0]["limits"] =
        json!([{ "tools": ["up:*"], "calls": 5, "per": "day" }]);
    sample_config["principals"][0]["spend"] =
        json!({ "autoCapCents": 5, "totalCapCents": 50, "merchants": ["shop.example"] });
    let environment = TestEnvironment::new(&sample_config)
        .without_variable("GATEWAY_STORE")
        .with_lockfile()
        .await;
    environment.run_cli(&["check"]).await.expect_success();
    fuzz_target("config", 16, &[format!("// a comment\n{sample_config}")], async |_, input| {
        environment.write_file("gateway.json", input);
        run_checked(&environment, &["check"], &[]).await.map(drop)
    })
    .await;

    fuzz_target(
        "templates",
        9,
        &["Bearer ${OTHER_KEY}", "${env:A:-é}${vault:b.c}$", "a=${A:-${B}}"],
        async |_, input| {
            let mut config = config_with_upstream(&mock);
            config["mcpServers"]["up"]["headers"] =
                json!({ "X-Key": String::from_utf8_lossy(input) });
            environment.write_config(&config);
            run_checked(&environment, &["check"], &[]).await.map(drop)
        },
    )
    .await;

    let conditions = [
        r#"has(args.n) && args.n * 2 - 1 > 100 / 3 % 2 || tool.name in ["a", principal.id]"#,
        r#"args.list.map(a, -a).exists(b, b == 1u) ? args["s"].matches("^a") : size(args.s) != 0"#,
        r#"now + duration("1h") > timestamp("2025-01-01T00:00:00Z") && now.getHours() < int(args.f)"#,
        r#"cents(args.f) >= args.list[0] && {"a": 1}["a"] == double(string(args.n))"#,
    ];
    let arguments =
        json!({ "n": i64::MAX, "f": 1.25, "s": "é", "list": [1, i64::MIN] }).to_string();
    fuzz_target("conditions", 16, &conditions, async |_, input| {
        let rule = json!({ "tools": ["echo_ping"], "when": String::from_utf8_lossy(input), "mode": "deny" });
        environment.write_config(&build_config(json!({ "rules": [rule] })));
        run_checked(&environment, &["explain", "agt_main", "echo_ping", &arguments], &[]).await.map(drop)
    })
    .await;
}

#[tokio::test]
async fn mutated_lockfiles_and_tool_lists_do_not_panic() {
    let mock = MockServer::with_tools(ProtocolMode::Modern, build_sample_tools()).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let calls = [build_tool_call("up__echo", &json!({ "message": "a", "n": 2 }))];
    fuzz_target("lockfile", 6, &[environment.read_file("gateway.lock.json")], async |_, input| {
        environment.write_file("gateway.lock.json", input);
        check_tool_calls(&environment, &calls).await
    })
    .await;
    fuzz_target("tool lists", 6, &[build_sample_tools()], async |_, input| {
        let tools = format!(r#"{{"tools":{}}}"#, String::from_utf8_lossy(input));
        mock.on_method("tools/list", move |request| {
            create_json_response(request.build_result(&tools))
        });
        lock_and_check_tool_calls(&environment, &calls).await
    })
    .await;
}

#[tokio::test]
async fn schema_with_multiple_of_zero_makes_the_tool_unavailable() {
    let mut tools = build_sample_tools();
    tools[0]["inputSchema"]["$defs"]["n"]["multipleOf"] = json!(0);
    let mock = MockServer::with_tools(ProtocolMode::Modern, tools).await;
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let response = gateway.agent().call_tool("up__echo", json!({ "n": 2 })).await;
    assert_contains(response.expect_refusal_code("unavailable", "unusable_schema"), "multipleOf");
}

#[tokio::test]
async fn mutated_openapi_descriptions_do_not_panic() {
    let mock = MockServer::listen(None).await;
    mock.intercept(|_| Some(create_json_response("{}")));
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": { "up": { "openapi": "api.yaml", "url": mock.url } } }),
    ));
    let yaml = include_str!("../../openapi.yaml");
    let samples = [yaml.to_owned(), serde_saphyr::from_str::<Value>(yaml).unwrap().to_string()];
    let calls = [
        build_tool_call(
            "up__get_order",
            &json!({ "id": "a", "tags": ["x"], "filter": { "a": { "b": 1 } }, "X-Note": "n" }),
        ),
        build_tool_call(
            "up__create_refund",
            &json!({ "amount": 1, "expand": ["a"], "metadata": { "a": "b" } }),
        ),
    ];
    environment.write_file("api.yaml", yaml);
    assert_eq!(
        (lock_and_check_tool_calls(&environment, &calls).await, mock.recorded_requests().len()),
        (Ok(()), calls.len())
    );
    fuzz_target("openapi", 6, &samples, async |_, input| {
        environment.write_file("api.yaml", input);
        lock_and_check_tool_calls(&environment, &calls).await
    })
    .await;
}

async fn lock_and_check_tool_calls(
    environment: &TestEnvironment,
    calls: &[Value],
) -> super::CheckResult {
    _ = std::fs::remove_file(environment.get_path("gateway.lock.json"));
    run_checked(environment, &["lock"], &[]).await?;
    check_tool_calls(environment, calls).await
}

#[tokio::test]
async fn only_an_unmodified_export_or_pack_verifies() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let human = gateway.human();
    let key = gateway.fetch_public_key().await;
    let claim =
        agent.post("/v1/claims", json!({ "title": "é" })).await.expect_status(200)["id"].take();
    let lease = json!({ "claimId": claim, "amount": 9, "periods": 2, "annualIbr": 0.1 });
    agent.post("/v1/engines/lease", lease).await.expect_status(200);
    let claim = claim.as_str().unwrap();
    agent
        .post(&format!("/v1/claims/{claim}/documents"), json!({ "name": "a", "content": "b" }))
        .await
        .expect_status(200);
    human.post(&format!("/v1/claims/{claim}/lock"), "").await.expect_status(200);
    let pack = human.get(&format!("/v1/evidence/{claim}")).await.text;

    let parse_values = |text: &[u8]| {
        let text = String::from_utf8_lossy(text).replace('\u{feff}', "");
        serde_json::Deserializer::from_str(&text)
            .into_iter::<Value>()
            .collect::<Result<Vec<_>, _>>()
            .ok()
    };
    for (command, original) in [("audit", environment.export_ledger().await), ("evidence", pack)] {
        let verify = async |text: &[u8]| {
            environment.write_file("file", text);
            run_checked(&environment, &[command, "verify", "file", "--public-key", &key], &[])
                .await
                .map(|output| output.success)
        };
        assert_eq!(verify(original.as_bytes()).await, Ok(true));
        fuzz_target(command, 12, &[&original], async |_, input| {
            ensure(
                !verify(input).await? || parse_values(input) == parse_values(original.as_bytes()),
                "accepted",
            )
        })
        .await;
    }
}
