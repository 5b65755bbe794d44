//! Fuzzes the requests of authenticated callers.

use http::Method;
use rust_decimal::Decimal;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{assert_no_panic, ensure, fuzz_target, validate_response};
use crate::hardening::build_tool_call;
use crate::support::{
    Client, MockServer, ProtocolMode, TestEnvironment, TestResponse, build_config,
    config_with_upstream,
};

async fn post_checked(
    client: &Client,
    path: &str,
    body: impl Into<Vec<u8>>,
) -> Result<TestResponse, String> {
    validate_response(client.try_send(Method::POST, path, body.into()).await)
}

fn fill_template(template: &Value, value: &[u8]) -> Vec<u8> {
    let template = template.to_string();
    let (prefix, suffix) = template.split_once(r#""HERE""#).unwrap();
    [prefix.as_bytes(), value, suffix.as_bytes()].concat()
}

#[tokio::test]
async fn mutated_envelopes_get_json_rpc_responses() {
    let gateway = TestEnvironment::new(&build_config(
        json!({ "projects": { "ungated-global": { "servers": ["calc"] } } }),
    ))
    .serve()
    .await;
    let build_request = |method: &str, params: Value| json!({ "jsonrpc": "2.0", "id": "a", "method": method, "params": params });
    let meta = json!({ "progressToken": 1, "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01" });
    let samples = [
        build_request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } }),
        ),
        build_request(
            "tools/list",
            json!({ "pack": "core,governance", "need": ["echo.ping"], "mode": "packs", "cursor": null }),
        ),
        build_request(
            "tools/call",
            json!({ "name": "echo_ping", "arguments": { "message": "é" }, "_meta": meta }),
        ),
        build_request("resources/read", json!({ "uri": "file:///a" })),
        build_request(
            "completion/complete",
            json!({ "ref": { "type": "ref/prompt", "name": "a" }, "argument": { "name": "b", "value": "c" } }),
        ),
        json!([build_request("ping", json!({})), { "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }]),
        build_tool_call(
            "context_need",
            &json!({ "query": "measuring the leaseLiability of naïve buyers", "limit": 2 }),
        ),
        build_tool_call(
            "context_call",
            &json!({ "name": "context_release", "arguments": { "tools": ["status"] }, "dryRun": false }),
        ),
        build_tool_call("calc__evaluate", &json!({ "expression": "round(1.5 * 2) + 5 ft / cm" })),
    ];
    let agent = gateway.agent();
    fuzz_target("envelopes", 180, &samples, async |_, input| {
        let response = post_checked(&agent, "/mcp", input).await?;
        ensure(
            response.status == 202 || response.text.contains(r#""jsonrpc":"2.0""#),
            response.text,
        )
    })
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn mutated_arguments_are_rejected_or_forwarded_unchanged() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["redact"] = json!(["tokens", "cards"]);
    config["rules"] = json!([
        { "tools": ["up:write"], "when": "has(args.n) && args.n > 1e6", "mode": "deny" },
        { "tools": ["up:write"], "when": "size(args) > 0", "mode": "autonomous", "record": ["args.o.k", "args.n"] },
    ]);
    let gateway = TestEnvironment::new(&config).with_lockfile().await.serve().await;
    let samples = [
        r#"{"message":"a\u00e9\ud83d\ude00\\","n":1.10,"o":{"k":[1,2e3,null,{"k":true}],"\u006c":"}"}}"#,
        "{ \"n\" : -0 ,\n \"card\" : \"4242 4242 4242 4242\", \"list\" : [ [ ] , { } ] }",
    ];
    let agent = gateway.agent();
    let template = build_tool_call("up__write", &json!("HERE"));
    let forwarded = std::sync::Arc::new(parking_lot::Mutex::new(None));
    let handler_forwarded = std::sync::Arc::clone(&forwarded);
    mock.intercept(move |request| {
        *handler_forwarded.lock() = Some(request.arguments().to_owned());
        None
    });
    fuzz_target("json", 200, &samples, async |_, input| {
        post_checked(&agent, "/mcp", fill_template(&template, input)).await?;
        let (Some(forwarded), Ok(original)) =
            (forwarded.lock().take(), serde_json::from_slice::<&RawValue>(input))
        else {
            return Ok(());
        };
        let original = if original.get() == "null" { "{}" } else { original.get() };
        let amount = serde_json::from_str::<Value>(&forwarded).unwrap_or_default()["n"].as_f64();
        ensure(forwarded == original && amount.is_none_or(|amount| amount <= 1e6), forwarded)
    })
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn mutated_engine_inputs_never_produce_unbalanced_entries() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let lease = json!({ "amount": "1000", "periods": 5, "periodsPerYear": 1, "paymentTiming": "advance", "annualIbr": "0.05", "annualEscalation": 0.03, "rentFreePeriods": 1, "initialDirectCosts": 10, "incentives": 5, "asOfPeriod": 2 });
    let option = json!({ "sharePrice": 30, "exercisePrice": 30, "expectedTermYears": 6, "volatility": 0.5, "riskFreeRate": 0.04, "dividendYield": 0.01 });
    let cases = [
        (
            "lease",
            json!({ "payments": [104, 114, 0], "annualIbr": "0.06", "remeasurement": { "reason": "term", "afterPeriod": 3, "original": lease } }),
        ),
        ("lease", lease),
        (
            "lease",
            json!({ "amount": 9, "periods": 3, "annualIbr": 0.1, "fairValue": 20, "valueThreshold": 0.9, "economicLifePeriods": 4, "usefulLifePeriods": 6, "prepaidRent": 1, "purchaseOption": { "price": 2, "reasonablyCertain": true }, "residualGuarantee": { "amount": 3, "probablePayment": 1 }, "incentivesReceivable": [{ "period": 1, "amount": 2 }], "variablePayments": [{ "period": 2, "amount": 2 }] }),
        ),
        (
            "revenue",
            json!({ "transactionPrice": 450, "progressPlaces": 2, "periods": [{ "label": "a", "costsIncurredToDate": 100, "estimatedTotalCost": 400, "billingsToDate": 50 }, { "costsIncurredToDate": 291, "estimatedCostToComplete": 164, "uninstalledMaterials": 20, "wastedCosts": 1 }] }),
        ),
        (
            "revenue",
            json!({ "transactionPrice": 100, "estimatedTotalCost": 80, "costsIncurredToDate": 20, "variableConsideration": [{ "name": "b", "method": "expected_value", "included": 25, "outcomes": [{ "amount": 50, "probability": 0.6 }, { "amount": -1, "probability": 0.4 }] }] }),
        ),
        (
            "sbc",
            json!({ "grantDate": "2025-01-31", "shares": 900, "serviceYears": 3, "option": option, "vestEveryMonths": 12, "attribution": "accelerated", "forfeiturePolicy": "estimate", "annualForfeitureRate": 0.03, "revisions": [{ "date": "2026-12-31", "annualForfeitureRate": 0.06 }], "periodStart": "2025-01-01", "periodEnd": "2027-12-31" }),
        ),
        (
            "sbc",
            json!({ "grantDate": "2025-01-01", "grantDateFv": 10, "attribution": "straight_line", "tranches": [{ "shares": 600, "serviceMonths": 12, "grantDateFv": 9 }, { "shares": 400, "serviceYears": 4 }], "forfeitures": [{ "date": "2025-06-30", "shares": 10 }], "periodsPerYear": 2, "periodStart": "2025-01-01", "periodEnd": "2026-12-31" }),
        ),
    ];
    let agent = gateway.agent();
    let samples = cases.each_ref().map(|(_, input)| input);
    let get_path = |index: usize| format!("/v1/engines/{}", cases[index].0);
    for (index, sample) in samples.iter().enumerate() {
        agent.post(&get_path(index), sample).await.expect_status(200);
    }
    fuzz_target("engines", 140, &samples, async |index, input| {
        let response = post_checked(&agent, &get_path(index), input).await?;
        ensure(!response.text.contains("does not balance"), response.text)
    })
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn mutated_amounts_are_rejected_or_parsed_exactly() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let template = json!({ "merchant": { "url": "shop.example" }, "total": "HERE" });
    let agent = gateway.agent();
    fuzz_target(
        "money",
        60,
        &["12.34", r#""12.30""#, r#""9999999999999.99""#, "7"],
        async |_, input| {
            let response =
                post_checked(&agent, "/v1/proposals", fill_template(&template, input)).await?;
            let Ok(original) = serde_json::from_slice::<&RawValue>(input) else { return Ok(()) };
            let amount = Decimal::from_str_exact(original.get().trim_matches('"')).ok();
            let cents = response.json["totalCents"].as_i64().map(|cents| Decimal::new(cents, 2));
            ensure(response.status != 200 || (cents.is_some() && cents == amount), response.text)
        },
    )
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn mutated_rest_bodies_and_queries_cause_no_server_error() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let human = gateway.human();
    let claim = agent.post("/v1/claims", json!({ "title": "t" })).await.expect_status(200);
    let receipt = agent.call_tool("echo_ping", json!({})).await.receipt();
    let format_claim_path =
        |resource| format!("claims/{}/{resource}", claim["id"].as_str().unwrap());
    let cases = [
        (
            &human,
            "mandates".to_owned(),
            json!({ "agent": "agt_main", "remainingCents": 500, "currency": "USD", "validUntil": "2035-12-31" }),
        ),
        (
            &human,
            "identities".to_owned(),
            json!({ "id": "agt_new", "displayName": "N", "scopes": ["tools:echo"], "expiresAt": "2035-01-31T00:00:00Z" }),
        ),
        (&human, "credentials".to_owned(), json!({ "name": "a.b", "secret": "a secret" })),
        (&human, "suspensions".to_owned(), json!({ "subject": "someone", "reason": "r" })),
        (
            &human,
            "locks".to_owned(),
            json!({ "lockId": "lock_1", "decision": "approve", "notes": "n" }),
        ),
        (
            &agent,
            "proposals".to_owned(),
            json!({ "merchant": { "url": "Shop.Example:8/a?b", "name": "S" }, "total": "1.00", "currency": "usd" }),
        ),
        (&agent, format_claim_path("documents"), json!({ "name": "a", "contentBase64": "YWJj" })),
        (
            &agent,
            format_claim_path("tokens"),
            json!({ "model": "m", "tokens": 9, "amountCents": 1 }),
        ),
        (&agent, format_claim_path("receipts"), receipt.clone()),
        (
            &agent,
            "simulate".to_owned(),
            json!({ "name": "audit_verify", "arguments": { "receipt": receipt } }),
        ),
    ];
    fuzz_target(
        "rest bodies",
        80,
        &cases.each_ref().map(|(.., body)| body),
        async |index, input| {
            let (client, path, _) = &cases[index];
            post_checked(client, &format!("/v1/{path}"), input).await.map(drop)
        },
    )
    .await;

    let cursor = human.get("/v1/audit?limit=1").await.expect_status(200)["nextCursor"].take();
    let queries = [
        ("audit", format!("limit=1&cursor={}", cursor.as_str().unwrap())),
        ("audit", "event=tool.*&since=2025-01-01T00:00:00Z&until=2025-02-01T00:00:00Z".to_owned()),
        ("proposals", "limit=2&format=csv&cursor=a".to_owned()),
        ("spend", "since=2025-01-01&until=2025-02-01".to_owned()),
        ("claims", "lockState=LOCKED&limit=1".to_owned()),
    ];
    fuzz_target(
        "rest queries",
        50,
        &queries.each_ref().map(|(_, query)| query),
        async |index, input| {
            let path = format!("/v1/{}?{}", queries[index].0, super::escape_query(input));
            validate_response(human.try_send(Method::GET, &path, "").await).map(drop)
        },
    )
    .await;
    assert_no_panic(gateway).await;
}
