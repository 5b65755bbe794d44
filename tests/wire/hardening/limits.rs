//! Input at ten times each documented size limit, in a process with a memory limit.

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::{
    assert_serves, build_tool_call, connect_and_send, format_request_head, read_status,
    serve_with_rlimits, spawn_with_rlimits,
};
use crate::support::browser::OAuthClient;
use crate::support::provider::Provider;
use crate::support::upstream::{create_json_response, create_response, format_event, with_header};
use crate::support::{
    AGENT_KEY, GatewayProcess, HUMAN_KEY, MockServer, ProtocolMode, TestEnvironment, TestResponse,
    assert_contains, build_config, config_with_upstream,
};

/// A refusal must state its cause without echoing the oversized input.
const MAX_REFUSAL_BYTES: usize = 8_000;

/// The API key, the path, the request body and the expected substring of the refusal.
type Case = (&'static str, &'static str, String, &'static str);

fn build_text(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn build_nested_array(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn build_tool_case(name: &str, arguments: &Value, expected: &'static str) -> Case {
    (AGENT_KEY, "/mcp", build_tool_call(name, arguments).to_string(), expected)
}

fn build_admin_case(path: &'static str, body: &Value, expected: &'static str) -> Case {
    (HUMAN_KEY, path, body.to_string(), expected)
}

pub(super) fn merge_objects(base: &Value, changes: &Value) -> Value {
    let members =
        [base, changes].into_iter().flat_map(|object| object.as_object().unwrap().clone());
    let mut members: serde_json::Map<_, _> = members.collect();
    members.retain(|_, value| !value.is_null());
    members.into()
}

/// Returns a description of the problem, unless `response` is a short refusal that contains
/// `expected`.
pub(super) fn find_refusal_error(response: &TestResponse, expected: &str) -> Option<String> {
    let is_refusal = (400..500).contains(&response.status)
        || response.json["error"].is_object()
        || response.json["result"]["isError"] == true;
    let status = response.status;
    let bytes = response.text.len();
    (!is_refusal || !response.text.contains(expected) || bytes > MAX_REFUSAL_BYTES).then(|| {
        format!("no refusal for {expected:?} in {bytes} bytes: {status} {:.500}", response.text)
    })
}

#[track_caller]
fn assert_refused(response: &TestResponse, expected: &str) {
    assert_eq!(find_refusal_error(response, expected), None);
}

async fn assert_all_refused(gateway: &GatewayProcess, cases: impl IntoIterator<Item = Case>) {
    let mut failures = Vec::new();
    for (key, path, body, expected) in cases {
        let description = format!("{path} {body:.120}");
        let response = gateway.client(key).try_send(Method::POST, path, body).await;
        let response =
            response.unwrap_or_else(|| panic!("no response to {description}, after {failures:#?}"));
        failures.extend(
            find_refusal_error(&response, expected)
                .map(|error| format!("{description}\n  {error}")),
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_serves(gateway).await;
}

pub(super) async fn serve_with_database(extra: Value) -> (TestEnvironment, GatewayProcess) {
    let environment = TestEnvironment::new(&build_config(extra)).with_database().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    (environment, gateway)
}

#[tokio::test]
async fn oversized_requests_are_rejected() {
    let (_environment, gateway) = serve_with_database(json!({})).await;
    let build_request = |method: &str, params: Value| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let names: Vec<_> = (0..10_000).map(|index| format!("t{index}")).collect();
    let deep_object = format!(r#"{{"a":{}}}"#, build_nested_array(1_000));
    let cases = [
        (AGENT_KEY, "/mcp", build_text(45_000_000), "4500000"),
        (AGENT_KEY, "/v1/simulate", build_text(45_000_000), "4500000"),
        ("", "/oauth/token", build_text(640 << 10), "65536"),
        (
            AGENT_KEY,
            "/mcp",
            build_request("ping", json!("DEEP")).to_string().replace(r#""DEEP""#, &deep_object),
            "100 levels",
        ),
        (AGENT_KEY, "/v1/simulate", deep_object, "100 levels"),
        (
            AGENT_KEY,
            "/mcp",
            json!(vec![build_request("ping", json!({})); 1_000]).to_string(),
            "1 to 100",
        ),
        (
            AGENT_KEY,
            "/mcp",
            build_request("tools/list", json!({ "need": names })).to_string(),
            "1000 names",
        ),
        build_tool_case("context_need", &json!({ "query": build_text(20_000) }), "2000"),
        build_tool_case("context_need", &json!({ "query": "a", "limit": 500 }), "50"),
        build_tool_case("context_need", &json!({ "tools": names[..640] }), "64"),
        build_tool_case("context_need", &json!({ "pack": names.join(",") }), "1000 names"),
        build_tool_case("context_release", &json!({ "pack": names.join(",") }), "1000 names"),
        build_tool_case("context_release", &json!({ "tools": names[..640] }), "64"),
        build_tool_case("search_web", &json!({ "query": build_text(10_000) }), "1000"),
        build_tool_case("evidence_export", &json!({ "limit": 10_000 }), "1000"),
        (
            "",
            "/oauth/register",
            json!({ "redirect_uris": [format!("http://127.0.0.1/{}", build_text(20_000))] })
                .to_string(),
            "2000",
        ),
    ];
    assert_all_refused(&gateway, cases).await;

    let long_head = format!("GET /health HTTP/1.1\r\nx: {}\r\n\r\n", build_text(640 << 10));
    let many_headers = format!("GET /health HTTP/1.1\r\n{}\r\n", "x: y\r\n".repeat(1_000));
    let chunked = format_request_head("/mcp", 0)
        .replace("content-length: 0", "transfer-encoding: chunked")
        + &format!("f4240\r\n{}\r\n", build_text(1_000_000)).repeat(45);
    for (request, expected) in [(long_head, 431), (many_headers, 431), (chunked, 413)] {
        assert_eq!(
            read_status(&mut connect_and_send(&gateway, &request).await).await,
            Some(expected)
        );
    }
    let oauth_client =
        OAuthClient::register_with_metadata(&gateway, "Test", "http://127.0.0.1/back").await;
    let url = oauth_client.build_authorize_url(
        &gateway,
        &[("state", &build_text(40_000)), ("redirect_uri", "http://127.0.0.1/back")],
    );
    let response = gateway.anonymous().get(&url[gateway.origin.len()..]).await;
    assert_contains(format!("{response:?}"), "4000");
    assert_serves(&gateway).await;
}

/// These values are bounded only by the request size limit.
#[tokio::test]
async fn errors_do_not_echo_request_sized_names() {
    let (_environment, gateway) = serve_with_database(json!({})).await;
    let long_name = build_text(4_000_000);
    let cases = [
        build_admin_case("/v1/identities", &json!({ &long_name: 1 }), "unknown key"),
        build_admin_case(
            "/v1/identities",
            &json!({ "id": "agt_new", "scopes": [long_name] }),
            "scope",
        ),
        build_tool_case(&long_name, &json!({}), "tool"),
        (
            AGENT_KEY,
            "/v1/context/need",
            format!(r#"{{"tools":[{}0]}}"#, "0,".repeat(2_000_000)),
            "/tools",
        ),
    ];
    assert_all_refused(&gateway, cases).await;
}

#[tokio::test]
async fn oversized_stored_fields_are_rejected() {
    let (_environment, gateway) = serve_with_database(json!({})).await;
    let claim =
        gateway.agent().post("/v1/claims", json!({ "title": "t" })).await.expect_status(200);
    let build_attach_case = |attachment: Value, expected| {
        build_tool_case(
            "claim_attach",
            &merge_objects(&attachment, &json!({ "claimId": claim["id"] })),
            expected,
        )
    };
    let build_proposal_case = |changes: Value, expected| {
        let defaults = json!({ "merchant": { "url": "shop.example" }, "total": "1" });
        build_tool_case("spend_propose", &merge_objects(&defaults, &changes), expected)
    };
    let notes = build_text(40_000);
    let cases = [
        build_admin_case(
            "/v1/credentials",
            &json!({ "name": "a", "secret": build_text(160 << 10) }),
            "16384",
        ),
        build_admin_case(
            "/v1/credentials",
            &json!({ "name": build_text(1_280), "secret": "s" }),
            "128",
        ),
        build_admin_case("/v1/identities", &json!({ "id": build_text(1_280) }), "128"),
        build_admin_case(
            "/v1/identities",
            &json!({ "id": "a", "displayName": build_text(2_560) }),
            "256",
        ),
        build_admin_case("/v1/suspensions", &json!({ "subject": build_text(2_560) }), "256"),
        build_admin_case(
            "/v1/suspensions",
            &json!({ "subject": "a", "reason": build_text(10_000) }),
            "1000",
        ),
        build_admin_case(
            "/v1/locks",
            &json!({ "lockId": "a", "decision": "approve", "notes": notes }),
            "4000",
        ),
        build_admin_case(
            "/v1/mandates",
            &json!({ "agent": "agt_main", "remainingCents": 10_i64.pow(16) }),
            "999999999999999",
        ),
        build_proposal_case(json!({ "total": "100000000000000" }), "999999999999999"),
        build_proposal_case(json!({ "merchant": { "url": build_text(20_000) } }), "merchant"),
        build_proposal_case(
            json!({ "merchant": { "url": "shop.example", "name": build_text(2_000) } }),
            "200",
        ),
        build_proposal_case(json!({ "rationale": build_text(20_000) }), "2000"),
        build_tool_case(
            "stripe_charge",
            &json!({ "amountCents": 1, "idempotencyKey": build_text(2_550) }),
            "255",
        ),
        build_tool_case("claim_open", &json!({ "title": build_text(5_000) }), "500"),
        build_tool_case(
            "claim_open",
            &json!({ "title": "t", "narrative": build_text(200_000) }),
            "20000",
        ),
        build_attach_case(
            json!({ "document": { "name": build_text(2_550), "content": "c" } }),
            "255",
        ),
        build_attach_case(
            json!({ "tokens": { "model": build_text(2_000), "tokens": 1, "amountCents": 1 } }),
            "200",
        ),
    ];
    assert_all_refused(&gateway, cases).await;
}

#[tokio::test]
async fn oversized_engine_and_calculator_inputs_are_rejected() {
    let (_environment, gateway) =
        serve_with_database(json!({ "projects": { "ungated-global": { "servers": ["calc"] } } }))
            .await;
    let lease = json!({ "amount": 1, "periods": 24, "annualIbr": "0.05" });
    let contract =
        json!({ "transactionPrice": 9, "estimatedTotalCost": 8, "costsIncurredToDate": 1 });
    let award = json!({ "grantDate": "2025-01-01", "shares": 12_000, "serviceYears": 4, "grantDateFv": 1, "periodStart": "2025-01-01", "periodEnd": "2025-12-31" });
    let remeasured = (0..40).fold(lease.clone(), |original, period| {
        merge_objects(
            &lease,
            &json!({ "remeasurement": { "afterPeriod": period + 1, "original": original } }),
        )
    });
    let [lease, revenue, sbc] =
        [("engine_lease", lease), ("engine_revenue", contract), ("engine_sbc", award)].map(
            |(name, defaults)| {
                move |changes: Value, expected| {
                    build_tool_case(name, &merge_objects(&defaults, &changes), expected)
                }
            },
        );
    let build_calc_case = |expression: &str, expected| {
        build_tool_case("calc__evaluate", &json!({ "expression": expression }), expected)
    };
    let item = json!({ "method": "expected_value", "amount": 1 });
    let outcomes = vec![json!({ "amount": 1, "probability": "0.001" }); 1_000];
    let cases = [
        lease(json!({ "periods": 12_000 }), "1200"),
        lease(json!({ "amount": null, "periods": null, "payments": vec![1; 12_000] }), "1200"),
        lease(json!({ "periodsPerYear": 3_660 }), "366"),
        lease(json!({ "transfersOwnership": true, "usefulLifePeriods": 12_000 }), "1200"),
        lease(json!({ "description": build_text(20_000) }), "2000"),
        lease(json!({ "amount": "9".repeat(150) }), "15 digits"),
        lease(json!({ "amount": format!("0.{}", "1".repeat(180)) }), "18 places"),
        lease(remeasured, "12 deep"),
        revenue(json!({ "periods": vec![json!({}); 12_000] }), "1200"),
        revenue(json!({ "progressPlaces": 100 }), "1 to 10"),
        revenue(json!({ "variableConsideration": vec![item; 1_000] }), "100 items"),
        revenue(
            json!({ "variableConsideration": [{ "method": "expected_value", "outcomes": outcomes }] }),
            "at most 100",
        ),
        sbc(json!({ "serviceYears": 1_000 }), "100 years"),
        sbc(json!({ "periodsPerYear": 12, "periodEnd": "2999-12-31" }), "1200"),
        sbc(
            json!({ "attribution": "accelerated", "tranches": vec![json!({ "shares": 10, "serviceYears": 4 }); 1_200] }),
            "120",
        ),
        sbc(json!({ "revisions": vec![json!({ "date": "2025-06-01" }); 1_200] }), "120"),
        sbc(
            json!({ "forfeitures": vec![json!({ "date": "2025-06-01", "shares": 1 }); 12_000] }),
            "1200",
        ),
        build_calc_case(&"(".repeat(10_000), "1000"),
        build_calc_case("9^9^9^9", "too long"),
        build_calc_case("10^100000", "use smaller numbers"),
    ];
    assert_all_refused(&gateway, cases).await;
}

#[tokio::test]
async fn rule_evaluation_and_rate_limits_are_enforced() {
    let mut config = build_config(json!({
        "approvals": { "waitTimeoutMs": 0 },
        "rules": [
            { "tools": ["echo_ping"], "when": "has(args.held)", "mode": "required" },
            { "tools": ["echo_ping"], "when": "has(args.n) && args.n.all(a, args.n.all(b, true))", "mode": "autonomous" },
            { "tools": ["echo_ping"], "when": "has(args.a) && args.a.exists(a, a in args.b)", "mode": "autonomous" },
        ],
    }));
    config["principals"][0]["limits"] = json!([{ "tools": ["status"], "calls": 5, "per": "day" }]);
    let (_environment, gateway) = serve_with_database(config).await;
    let cases = [
        build_tool_case("echo_ping", &json!({ "held": build_text(4_400_000) }), "1048576"),
        build_tool_case("echo_ping", &json!({ "n": vec![0; 3_200] }), "cannot be evaluated"),
        build_tool_case(
            "echo_ping",
            &json!({ "a": vec![0; 100_000], "b": vec![1; 100_000] }),
            "loops took",
        ),
        build_tool_case(
            "echo_ping",
            &json!({ "n": vec![json!({}); 1_000_000] }),
            "100000 objects and arrays",
        ),
    ];
    assert_all_refused(&gateway, cases).await;
    let agent = gateway.agent();
    let responses = join_all((0..50).map(|_| agent.call_tool("status", json!({})))).await;
    assert_eq!(
        responses
            .iter()
            .filter(|response| find_refusal_error(response, "rate_limited").is_none())
            .count(),
        45
    );
}

#[tokio::test]
async fn oversized_upstream_responses_are_rejected() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    let call_write = async || gateway.agent().call_tool("up__write", json!({})).await;
    for (content_type, prefix) in [("application/json", "\""), ("text/event-stream", "data: ")] {
        mock.on_method("tools/call", move |_| {
            let chunks = std::iter::repeat_n(bytes::Bytes::from(build_text(1 << 20)), 640);
            let frames = [prefix.into()]
                .into_iter()
                .chain(chunks)
                .map(|chunk| Ok(hyper::body::Frame::data(chunk)));
            let body = http_body_util::StreamBody::new(futures_util::stream::iter(frames));
            create_response(200, content_type, "")
                .map(|_| http_body_util::BodyExt::boxed_unsync(body))
        });
        assert_refused(&call_write().await, "67108864");
    }
    mock.on_method("tools/call", |_| {
        with_header(create_response(307, "text/plain", ""), "location", "/mcp")
    });
    assert_refused(&call_write().await, "redirect");
    mock.on_method("tools/call", |_| create_response(500, "text/plain", build_text(3_000_000)));
    assert_refused(&call_write().await, "500");

    let deep_result =
        format!(r#"{{"content":[],"structuredContent":{{"a":{}}}}}"#, build_nested_array(100_000));
    mock.on_method("tools/call", move |request| {
        create_response(200, "text/event-stream", format_event(request.build_result(&deep_result)))
    });
    assert_eq!(call_write().await.status, 200);
    mock.on_method("tools/call", |request| {
        create_json_response(
            request.build_result(format!(r#"{{"content":"{}"}}"#, build_text(44_800_000))),
        )
    });
    assert_refused(
        &environment.serve_function().await.agent().call_tool("up__write", json!({})).await,
        "4480000",
    );
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn oversized_jwts_and_key_sets_are_rejected() {
    let provider = Provider::new().await;
    let (_environment, gateway) =
        serve_with_database(json!({ "jwt": provider.build_config(json!({})) })).await;
    // A token at ten times its size limit would exceed the limit on request headers.
    for claims in [json!({ "sub": build_text(2_560) }), json!({ "padding": build_text(40_000) })] {
        gateway
            .client(&provider.issue_token(claims))
            .list_tools(json!({}))
            .await
            .expect_status(401);
    }
    let oversized_provider = Provider::new().await;
    oversized_provider.publish_keys(&[json!({ "padding": build_text(2_560 << 10) })]);
    let (_environment, gateway) =
        serve_with_database(json!({ "jwt": oversized_provider.build_config(json!({})) })).await;
    let response =
        gateway.client(&oversized_provider.issue_token(json!({}))).list_tools(json!({})).await;
    assert_contains(response.expect_error(503, "identity_provider_unavailable"), "262144");
    assert_serves(&gateway).await;
}

#[tokio::test]
async fn oversized_or_deeply_nested_files_are_rejected() {
    let mock = MockServer::listen(None).await;
    let build_rule_config = |when: String| {
        build_config(json!({ "rules": [{ "tools": ["echo_ping"], "when": when, "mode": "deny" }] }))
            .to_string()
    };
    let openapi_config =
        build_config(json!({ "mcpServers": { "up": { "openapi": "file", "url": mock.url } } }))
            .to_string();
    let alias_levels =
        (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let alias_bomb =
        ["openapi: 3.1.0\na0: &a0 lol\n".to_owned()].into_iter().chain(alias_levels).collect();
    let nested_yaml = (0..2_000).map(|depth| " ".repeat(depth) + "a:\n").collect();
    let cases = [
        (
            format!(r#"{{"packs":{}}}"#, build_nested_array(100_000)),
            String::new(),
            "check",
            "gateway.json",
        ),
        (build_rule_config(build_text(200_000)), String::new(), "check", "20000 bytes"),
        (build_rule_config("(".repeat(20_000)), String::new(), "check", "not valid CEL"),
        (build_rule_config("1+".repeat(9_999) + "1"), String::new(), "check", "100 levels"),
        (build_rule_config("1?1:".repeat(4_999) + "1"), String::new(), "check", "100 levels"),
        (
            build_rule_config(format!("args{}", ".a".repeat(9_998))),
            String::new(),
            "check",
            "100 levels",
        ),
        (openapi_config.clone(), alias_bomb, "lock", "cannot be read"),
        (openapi_config.clone(), build_nested_array(100_000), "lock", "cannot be read"),
        (openapi_config.clone(), nested_yaml, "lock", "cannot be read"),
        (
            openapi_config.clone(),
            build_nested_array(100_000),
            "audit verify file",
            "no ledger record",
        ),
        (
            openapi_config,
            build_nested_array(100_000),
            "evidence verify file",
            "not an evidence pack",
        ),
    ];
    let environment = TestEnvironment::with_default_config();
    let mut failures = Vec::new();
    for (config, file, command, expected) in cases {
        environment.write_file("gateway.json", &config);
        environment.write_file("file", &file);
        let arguments: Vec<_> = command.split(' ').collect();
        let error = spawn_with_rlimits(&environment, 1_024, &arguments)
            .wait_for_exit()
            .await
            .expect_failure();
        if !error.contains(expected) || error.len() > MAX_REFUSAL_BYTES {
            failures.push(format!(
                "{command} {file:.30} {:.30}: {} bytes: {error:.300}",
                &config[config.len() - 30..],
                error.len()
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
#[ignore = "reads 640 MiB"]
async fn huge_files_are_rejected_within_the_memory_limit() {
    let environment = TestEnvironment::with_default_config();
    std::fs::File::create(environment.get_path("file")).unwrap().set_len(640 << 20).unwrap();
    for (command, expected) in [("audit", "no ledger record"), ("evidence", "not an evidence pack")]
    {
        assert_contains(
            spawn_with_rlimits(&environment, 1_024, &[command, "verify", "file"])
                .wait_for_exit()
                .await
                .expect_failure(),
            expected,
        );
    }
}

#[tokio::test]
async fn oversized_stdio_line_is_rejected_and_the_next_is_served() {
    let environment = TestEnvironment::with_default_config();
    let mut stdio = spawn_with_rlimits(&environment, 1_024, &["stdio"]);
    stdio.send(build_text(45_000_000)).await;
    assert_contains(stdio.receive().await, "4500000");
    stdio.send(build_tool_call("echo_ping", &json!({}))).await;
    assert_contains(stdio.receive().await, "pong");
}
