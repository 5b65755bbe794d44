//! Limits on item counts, in a process with a memory limit.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::limits::{find_refusal_error, merge_objects, serve_with_database};
use super::overload::{start_gated_server, wait_for_calls};
use super::{assert_serves, build_tool_call, serve_with_rlimits, spawn_with_rlimits};
use crate::support::provider::{Key, get_unix_time};
use crate::support::upstream::create_json_response;
use crate::support::{
    Client, GatewayProcess, MockServer, ProtocolMode, TestEnvironment, assert_contains,
    config_with_upstream,
};

const JWT_SECRET: &str = "a-secret-shared-with-the-provider-0123";

/// Returns 110% of `limit`, or `limit * TEST_TIMES`. `TEST_TIMES=10` takes ten minutes in a debug
/// build.
fn get_count_over_limit(limit: usize) -> usize {
    std::env::var("TEST_TIMES")
        .map_or(limit + limit / 10, |times| limit * times.parse::<usize>().unwrap())
}

/// Starts a gateway that accepts the JWTs of [`create_user_client`].
async fn serve_with_jwt(mock: &MockServer) -> (TestEnvironment, GatewayProcess) {
    let jwt = json!({ "issuer": "https://id.example", "audience": "a", "secretEnv": "JWT_SECRET", "groups": { "all": "agt_main" } });
    let environment =
        TestEnvironment::new(&merge_objects(&config_with_upstream(mock), &json!({ "jwt": jwt })));
    let environment = environment.with_variable("JWT_SECRET", JWT_SECRET).with_lockfile().await;
    let gateway = serve_with_rlimits(&environment, 1_024).await;
    (environment, gateway)
}

fn create_user_client(gateway: &GatewayProcess, index: usize) -> Client {
    let claims = json!({ "iss": "https://id.example", "aud": "a", "exp": get_unix_time() + 3_600, "sub": format!("p{index}"), "groups": ["all"] });
    gateway.client(&Key::Hs256(JWT_SECRET.into()).sign("any", &claims))
}

#[tokio::test]
#[ignore = "stores 2,100 items"]
async fn stored_item_counts_are_limited() {
    type BuildBody = fn(String) -> Value;

    let rules = json!([{ "tools": ["echo_ping"], "when": "has(args.held)", "mode": "required" }]);
    let (_environment, gateway) =
        serve_with_database(json!({ "approvals": { "waitTimeoutMs": 0 }, "rules": rules })).await;
    let agent = gateway.agent();
    let human = gateway.human();
    let claim = agent.post("/v1/claims", json!({ "title": "t" })).await.expect_status(200);
    let documents_path = format!("/v1/claims/{}/documents", claim["id"].as_str().unwrap());
    let cases: [(_, _, BuildBody, _, _); 3] = [
        (
            &agent,
            "/mcp",
            |id| build_tool_call("echo_ping", &json!({ "held": id })),
            100,
            "too_many_pending_approvals",
        ),
        (&agent, &*documents_path, |id| json!({ "name": id, "content": id }), 1_000, "claim_full"),
        (&human, "/v1/suspensions", |id| json!({ "subject": id }), 1_000, "too_many_suspensions"),
    ];
    for (client, path, build_body, limit, code) in cases {
        for index in 0..get_count_over_limit(limit) {
            let response = client.post(path, build_body(format!("n{index}"))).await;
            assert_eq!(
                find_refusal_error(&response, code).is_none(),
                index >= limit,
                "{index}: {response:?}"
            );
            assert!(index < limit || response.text.contains(&limit.to_string()), "{response:?}");
        }
    }
    assert_serves(&gateway).await;
}

#[tokio::test]
#[ignore = "opens over 1,000 sessions"]
async fn upstream_sessions_are_evicted_at_the_limit() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let (_environment, gateway) = serve_with_jwt(&mock).await;
    let initial_count = mock.requests_with_method("initialize").len();
    let user_count = get_count_over_limit(1_000);
    let oldest = get_count_over_limit(1_000) - 1_000;
    // A new session evicts the least recently used one.
    for index in (0..user_count).chain([oldest, user_count, oldest, oldest + 1]) {
        create_user_client(&gateway, index).call_tool("up__echo", json!({})).await.output();
    }
    assert_eq!(mock.requests_with_method("initialize").len() - initial_count, user_count + 2);
}

#[tokio::test]
#[ignore = "signs over 2,000 tokens"]
async fn tokens_resolve_to_their_subject_beyond_the_cache_limit() {
    let (_environment, gateway) =
        serve_with_jwt(&MockServer::new(ProtocolMode::Modern).await).await;
    let assert_subject = async |index| {
        let response = create_user_client(&gateway, index).call_tool("echo_ping", json!({})).await;
        assert_eq!(
            response.result()["_meta"]["governed"]["principal"]["subject"],
            format!("p{index}")
        );
    };
    stream::iter(0..get_count_over_limit(2_000)).for_each_concurrent(4, assert_subject).await;
}

#[tokio::test]
#[ignore = "makes 10,240 calls"]
async fn concurrent_stdio_calls_are_limited() {
    let (mock, environment, gate) = start_gated_server().await;
    let mut stdio = spawn_with_rlimits(&environment, 2_048, &["stdio"]);
    let calls = (0..10_240)
        .map(|id| merge_objects(&build_tool_call("up__write", &json!({})), &json!({ "id": id })));
    let input: Vec<_> = calls.map(|call| call.to_string()).collect();
    tokio::join!(stdio.send(input.join("\n")), async {
        wait_for_calls(&mock, 1_024).await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        assert_eq!(mock.call_count(), 1_024);
        gate.close();
    });
    assert_eq!(
        stdio.wait_for_exit().await.expect_success().matches(r#""late":true"#).count(),
        10_240
    );
}

#[tokio::test]
async fn tool_list_page_count_is_limited() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    mock.on_method("tools/list", |request| {
        let page = request.params()["cursor"].as_str().map_or(1, |page| page.parse().unwrap());
        let next_cursor = (page < 20_000).then(|| (page + 1).to_string());
        create_json_response(
            request.build_result(json!({ "tools": [], "nextCursor": next_cursor })),
        )
    });
    let environment = TestEnvironment::new(&config_with_upstream(&mock));
    let output = spawn_with_rlimits(&environment, 1_024, &["lock"]).wait_for_exit().await;
    assert_contains(output.stdout.clone() + &output.expect_failure(), "no last page");
    assert_eq!(mock.requests_with_method("tools/list").len(), 2_000);
}
