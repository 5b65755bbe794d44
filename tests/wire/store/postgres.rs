//! Behaviour specific to Postgres: round trips, lost responses, TLS and server crashes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use tokio::process::Command;

use super::crashes::{assert_no_record_lost, generate_load};
use super::create_store_environment;
use crate::support::{
    MockServer, ProtocolMode, TcpProxy, TestEnvironment, assert_contains, build_config, wait_until,
};

async fn add_database_proxy(environment: TestEnvironment) -> (TestEnvironment, Arc<TcpProxy>) {
    let (url, proxy) = TcpProxy::start(
        environment.get_variable("DATABASE_URL").expect("TEST_DATABASE_URL is set"),
    )
    .await;
    (environment.with_variable("DATABASE_URL", &url), proxy)
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn warm_call_takes_one_or_two_round_trips() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let servers = json!({ "up": { "url": mock.url }, "keyed": { "url": mock.url, "headers": { "X-Key": "${vault:k}" } } });
    let environment = TestEnvironment::new(&build_config(
        json!({ "mcpServers": servers, "scopes": { "all": ["*"] } }),
    ))
    .with_database()
    .await;
    environment
        .serve_function()
        .await
        .human()
        .post("/v1/credentials", json!({ "name": "k", "secret": "s" }))
        .await
        .expect_status(200);
    let (environment, proxy) = add_database_proxy(environment.with_lockfile().await).await;
    let gateway = environment.serve_function().await;
    let minted = gateway
        .human()
        .post("/v1/identities", json!({ "id": "m", "scopes": ["all"] }))
        .await
        .expect_status(200);
    let agent = gateway.agent();
    let minted = gateway.client(minted["key"].as_str().unwrap());

    let cases = [
        (&agent, "up__echo", 1),
        (&agent, "up__write", 2),
        (&agent, "keyed__echo", 2),
        (&minted, "keyed__write", 2),
    ];
    for (client, tool, expected) in cases {
        // Take the minimum of several calls, because a checkpoint may run during any one of them.
        let mut minimum = usize::MAX;
        for _ in 0..4 {
            proxy.statement_count.store(0, SeqCst);
            client.call_tool(tool, json!({})).await.output();
            minimum = minimum.min(proxy.statement_count.load(SeqCst));
        }
        assert_eq!(minimum, expected, "{tool}");
    }
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn lost_commit_response_causes_no_fork_or_gap_in_the_chain() {
    let (mock, environment) = create_store_environment().await;
    let (environment, proxy) = add_database_proxy(environment).await;
    let gateway = environment.serve_function().await;
    let agent = gateway.agent();
    let mut receipts = vec![agent.call_tool("up__write", json!({})).await.receipt()];

    proxy.responses_to_drop.store(1, SeqCst);
    receipts.push(agent.call_tool("up__write", json!({})).await.receipt());
    assert_eq!(receipts[1]["chain"], receipts[0]["chain"]);
    assert_eq!(receipts[1]["seq"], json!(5));
    proxy.responses_to_drop.store(2, SeqCst);
    agent.call_tool("up__write", json!({})).await.expect_refusal("unavailable");
    receipts.push(agent.call_tool("up__write", json!({})).await.receipt());
    assert_ne!(receipts[2]["chain"], receipts[0]["chain"]);
    assert_eq!(mock.calls().len(), 3);

    let receipts = RefCell::new(receipts);
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        proxy.responses_to_drop.store(rng.usize(1..5), SeqCst);
        generate_load(&agent, &receipts, || proxy.responses_to_drop.load(SeqCst) == 0).await;
    }
    assert_no_record_lost(&environment, &mock, &receipts.take()).await;
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn unconfirmed_commit_reports_may_have_run() {
    let (environment, proxy) =
        add_database_proxy(TestEnvironment::with_default_config().with_database().await).await;
    let gateway = environment.serve_function().await;
    let open_claim = async || gateway.agent().post("/v1/claims", json!({ "title": "t" })).await;
    open_claim().await.expect_status(200);
    proxy.responses_to_drop.store(2, SeqCst);
    assert_eq!(open_claim().await.expect_status(503)["mayHaveRun"], true);
    let listed = gateway.agent().get("/v1/claims").await.expect_status(200);
    assert_eq!(listed["claims"].as_array().unwrap().len(), 2);
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL, and TEST_DATABASE_CA for its certificate"]
async fn hosting_provider_url_connects_over_verified_tls() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let url = format!(
        "{}?sslmode=verify-full&channel_binding=require&supa=base-pooler.x",
        environment.get_variable("DATABASE_URL").unwrap()
    );
    let environment =
        environment.without_variable("DATABASE_URL").with_variable("POSTGRES_URL", &url);
    assert_contains(
        environment
            .serve_function()
            .await
            .agent()
            .call_tool("echo_ping", json!({}))
            .await
            .expect_refusal_code("unavailable", "store_unavailable"),
        "DATABASE_CA",
    );
    let environment =
        environment.with_variable("DATABASE_CA", &std::env::var("TEST_DATABASE_CA").unwrap());
    environment.serve_function().await.agent().call_tool("echo_ping", json!({})).await.output();
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL"]
async fn preview_deployment_initializes_a_new_database_but_does_not_migrate() {
    let environment = TestEnvironment::with_default_config()
        .with_database()
        .await
        .with_variable("VERCEL_ENV", "preview");
    environment.serve_function().await.agent().call_tool("echo_ping", json!({})).await.output();
    environment.execute_sql("UPDATE gmcp.format SET version = 0, oldest_version = 0").await;
    assert_contains(
        environment
            .serve_function()
            .await
            .agent()
            .call_tool("echo_ping", json!({}))
            .await
            .expect_refusal_code("unavailable", "store_version_mismatch"),
        "preview",
    );
}

#[tokio::test]
#[ignore = "needs TEST_DATABASE_URL, and TEST_DATABASE_RESTART to crash it; run it alone"]
async fn alone_database_crash_loses_no_receipt() {
    let (mock, environment) = create_store_environment().await;
    let gateway = environment.serve_function().await;
    let agent = gateway.agent();
    let receipts = RefCell::<Vec<_>>::default();
    let is_done = Cell::new(false);
    let crash_task = async {
        for _ in 0..5 {
            let restart = std::env::var("TEST_DATABASE_RESTART").unwrap();
            assert!(Command::new("bash").args(["-c", &restart]).status().await.unwrap().success());
            let target_count = receipts.borrow().len() + 50;
            wait_until(async || (receipts.borrow().len() >= target_count).then_some(())).await;
        }
        is_done.set(true);
    };
    tokio::join!(generate_load(&agent, &receipts, || is_done.get()), crash_task);
    assert_no_record_lost(&environment, &mock, &receipts.take()).await;
}
