//! A client disconnect does not cancel a commit or a ledger record.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::{assert_serves, connect_and_send, format_request_head, read_status};
use crate::support::upstream::create_json_response;
use crate::support::{MockServer, TestEnvironment, assert_contains, build_config, wait_until};

#[tokio::test]
async fn rest_request_is_recorded_after_its_client_disconnects() {
    let webhook = MockServer::listen(None).await;
    let gate = Arc::new(Semaphore::new(0));
    let handler_gate = Arc::clone(&gate);
    webhook.set_handler(move |_| {
        Arc::clone(&handler_gate).acquire_owned().map(|_| create_json_response("{}")).boxed()
    });
    let mut config = build_config(json!({ "approvals": { "webhook": webhook.url } }));
    config["principals"][0]["spend"] = json!({ "autoCapCents": 5_000, "totalCapCents": 50_000 });
    let environment = TestEnvironment::new(&config).with_database().await;
    let gateway = environment.serve().await;
    let mandate = json!({ "agent": "agt_main", "remainingCents": 20_000 });
    gateway.human().post("/v1/mandates", mandate).await.expect_status(200);

    let body = json!({ "merchant": { "url": "shop.example" }, "total": "80.00" }).to_string();
    let mut client =
        connect_and_send(&gateway, &(format_request_head("/v1/proposals", body.len()) + &body))
            .await;
    wait_until(async || webhook.recorded_requests().pop()).await;
    client.shutdown().await.unwrap();
    assert_eq!(read_status(&mut client).await, None);
    gate.close();
    wait_until(async || {
        let records = gateway.human().get("/v1/audit?event=tool.called").await;
        records.text.contains("spend_propose").then_some(())
    })
    .await;
}

#[tokio::test]
async fn anonymous_requests_continue_after_a_disconnect_and_new_ones_are_refused_at_the_limit() {
    let provider = MockServer::listen(None).await;
    let gate = Arc::new(Semaphore::new(0));
    let handler_gate = Arc::clone(&gate);
    provider.set_handler(move |_| {
        Arc::clone(&handler_gate).acquire_owned().map(|_| create_json_response("{}")).boxed()
    });
    let jwt = json!({ "issuer": provider.origin(), "audience": "gateway", "groups": { "staff": "human.one" }, "signIn": { "clientId": "gateway" } });
    let environment =
        TestEnvironment::new(&build_config(json!({ "jwt": jwt }))).with_database().await;
    let gateway = environment.serve().await;
    let client = gateway.anonymous();
    let sign_in = "GET /oauth/provider?next=/ HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let refusal = wait_until(async || {
        let _connections = join_all((0..32).map(|_| connect_and_send(&gateway, sign_in))).await;
        let response = client.get("/oauth/session").await;
        (response.status == 503).then_some(response)
    })
    .await;
    assert_contains(refusal.expect_error(503, "too_many_detached_requests"), "64");
    assert_serves(&gateway).await;
    gate.close();
    wait_until(async || (client.get("/oauth/session").await.status == 200).then_some(())).await;
}
