//! The `Idempotency-Key` header.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{GATEWAY_SECRET, TestEnvironment, assert_contains};

#[tokio::test]
async fn concurrent_retries_apply_once_and_only_one_response_contains_the_minted_key() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateways = [environment.serve().await, environment.serve().await];
    let admins =
        gateways.each_ref().map(|gateway| gateway.human().with_header("idempotency-key", "k"));
    let responses = join_all(
        (0..20).map(|index| admins[index % 2].post("/v1/identities", json!({ "id": "a" }))),
    )
    .await;

    let mut bodies: Vec<_> =
        responses.into_iter().map(|response| response.expect_status(200)).collect();
    assert_eq!(bodies.iter_mut().filter_map(|body| body.as_object_mut()?.remove("key")).count(), 1);
    assert!(bodies.iter().all(|body| *body == bodies[0]));
    admins[0].post("/v1/identities", json!({ "id": "b" })).await.expect_status(409);
    admins[0].post("/v1/credentials", json!({ "id": "a" })).await.expect_status(409);
}

#[tokio::test]
async fn concurrent_requests_without_a_key_all_apply() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateways = [environment.serve().await, environment.serve().await];
    let admins = gateways.each_ref().map(crate::support::GatewayProcess::human);
    let puts = join_all((0..20).map(|index| {
        admins[index % 2].post("/v1/credentials", json!({ "name": "n", "secret": "s" }))
    }))
    .await;
    let mut versions: Vec<_> =
        puts.into_iter().map(|put| put.expect_status(200)["version"].as_u64().unwrap()).collect();
    versions.sort_unstable();
    assert!(versions.into_iter().eq(1..=20));
}

#[tokio::test]
async fn client_errors_are_replayed_until_the_key_expires_and_server_errors_are_not() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let rotate = async |key| {
        gateway
            .human()
            .with_header("idempotency-key", key)
            .post("/v1/credentials/n/rotate", "")
            .await
    };
    rotate("early").await.expect_status(404);
    gateway
        .human()
        .post("/v1/credentials", json!({ "name": "n", "secret": "s" }))
        .await
        .expect_status(200);
    rotate("early").await.expect_status(404);

    environment.execute_sql("ALTER TABLE gmcp.tags RENAME TO away").await;
    rotate("failed").await.expect_status(503);
    environment.execute_sql("ALTER TABLE gmcp.away RENAME TO tags").await;
    assert_eq!(rotate("failed").await.expect_status(200)["version"], 2);

    environment.execute_sql("UPDATE gmcp.items SET expires = 1 WHERE kind = 'answer'").await;
    assert_eq!(rotate("early").await.expect_status(200)["version"], 3);
}

#[tokio::test]
async fn retry_during_secret_rotation_returns_503_instead_of_a_key_conflict() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let old_gateway = environment.serve().await;
    let environment = environment
        .with_variable("GATEWAY_SECRET", &format!("newer-{GATEWAY_SECRET},{GATEWAY_SECRET}"));
    let new_gateway = environment.serve().await;
    let [old_admin, new_admin] = [&old_gateway, &new_gateway]
        .map(|gateway| gateway.human().with_header("idempotency-key", "k"));
    let entry = json!({ "name": "n", "secret": "s" });
    new_admin.post("/v1/credentials", &entry).await.expect_status(200);
    assert_contains(
        old_admin
            .post("/v1/credentials", &entry)
            .await
            .expect_error(503, "idempotency_secret_unknown"),
        "GATEWAY_SECRET",
    );
    assert_eq!(new_admin.post("/v1/credentials", &entry).await.expect_status(200)["version"], 1);
}

#[tokio::test]
async fn json_escapes_do_not_change_the_request_fingerprint() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent().with_header("idempotency-key", "k");
    let first = agent.post("/v1/claims", "{\"title\":\"a\u{fffd}\"}").await.expect_status(200);
    assert_eq!(agent.post("/v1/claims", r#"{"title":"a\ufffd"}"#).await.expect_status(200), first);
}
