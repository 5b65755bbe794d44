//! A refresh token is single-use, so concurrent calls and disconnects must not lose its
//! replacement.

use futures_util::future::join_all;

use super::provider::Provider;
use super::{
    call_echo, complete_connection, connect_in_terminal, create_locked_environment,
    fetch_connect_link, find_calling_account, list_connections,
};
use crate::support::upstream::create_response;
use crate::support::{GatewayProcess, HUMAN_KEY, TestEnvironment, assert_contains, wait_until};

/// Creates an environment with a shared account whose access token has expired.
async fn create_expired_environment() -> (Provider, TestEnvironment) {
    let (provider, environment) = create_locked_environment("shared").await;
    provider.state().token_ttl_seconds = 0;
    connect_in_terminal(&provider, &environment, "team", &[]).await;
    provider.state().token_ttl_seconds = 3600;
    provider.state().access_tokens.clear();
    (provider, environment)
}

/// Sends 50 concurrent calls to three instances. Asserts that all succeed with one recorded
/// refresh.
async fn send_concurrent_calls(environment: &TestEnvironment) {
    let instances =
        [environment.serve().await, environment.serve().await, environment.serve().await];
    let agents: Vec<_> = instances.iter().map(GatewayProcess::agent).cycle().take(50).collect();
    for response in join_all(agents.iter().map(call_echo)).await {
        response.output();
    }
    let records = instances[0].fetch_records("event=connection.refreshed").await;
    assert_eq!(records.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn concurrent_calls_with_an_expired_token_cause_one_refresh() {
    let (provider, environment) = create_expired_environment().await;
    send_concurrent_calls(&environment).await;
    assert_eq!(provider.count_refreshes(), 1);
    assert_eq!(provider.server.call_count(), 50);
}

#[tokio::test]
async fn concurrent_calls_with_a_rejected_token_cause_one_refresh() {
    let (provider, environment) = create_locked_environment("shared").await;
    provider.state().access_tokens.clear();
    send_concurrent_calls(&environment).await;
    assert_eq!(provider.count_refreshes(), 1);

    // A second refresh shows that the new refresh token was stored.
    provider.state().access_tokens.clear();
    assert_eq!(
        find_calling_account(&provider, &environment.serve().await.agent()).await,
        "operator"
    );
}

#[tokio::test]
async fn server_that_rejects_every_token_is_tried_twice() {
    let (provider, environment) = create_locked_environment("shared").await;
    provider.server.on_method("tools/call", |_| create_response(401, "text/plain", ""));
    assert_contains(
        call_echo(&environment.serve().await.agent())
            .await
            .expect_refusal_code("upstream_error", "upstream_unauthorized"),
        "401",
    );
    assert_eq!(provider.count_refreshes(), 1);
    assert_eq!(provider.server.call_count(), 2);
}

#[tokio::test]
async fn invalid_grant_or_client_removes_the_connection_and_returns_a_link() {
    for failure in [(400, "invalid_grant"), (401, "invalid_client")] {
        let (provider, environment) = create_expired_environment().await;
        let gateway = environment.serve().await;
        provider.state().failure = Some(failure);
        fetch_connect_link(&gateway.agent()).await;
        let url = fetch_connect_link(&gateway.agent()).await;
        assert_eq!(provider.count_refreshes(), 1);
        assert_eq!(list_connections(&gateway).await.len(), 0);

        provider.state().failure = None;
        complete_connection(&provider, &url, HUMAN_KEY, "again").await;
        assert_eq!(find_calling_account(&provider, &gateway.agent()).await, "again");
    }
}

#[tokio::test]
async fn authorization_server_outage_preserves_the_grant() {
    let (provider, environment) = create_expired_environment().await;
    let gateway = environment.serve().await;
    provider.state().failure = Some((503, "temporarily_unavailable"));
    call_echo(&gateway.agent()).await.expect_refusal_code("unavailable", "upstream_oauth_failed");
    provider.state().failure = None;
    assert_eq!(find_calling_account(&provider, &gateway.agent()).await, "team");
}

#[tokio::test]
async fn client_disconnect_does_not_lose_a_refreshed_token() {
    let (provider, environment) = create_expired_environment().await;
    let gateway = environment.serve().await;
    let admin = gateway.human();
    let gate = provider.gate.write().await;
    // Unlike a tool call, a REST request is cancelled when its client disconnects.
    tokio::select! {
        response = admin.get("/v1/upstreams") => panic!("{response:?}"),
        () = wait_until(async || (provider.count_refreshes() == 1).then_some(())) => {}
    }
    list_connections(&gateway).await;
    drop(gate);
    assert_eq!(find_calling_account(&provider, &gateway.agent()).await, "team");
    assert_eq!(provider.count_refreshes(), 1);
}

#[tokio::test]
async fn refresh_does_not_restore_a_concurrently_removed_account() {
    let (provider, environment) = create_expired_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let gate = provider.gate.write().await;
    let remove = async {
        wait_until(async || (provider.count_refreshes() == 1).then_some(())).await;
        let path = format!(
            "/v1/connections/{}",
            list_connections(&gateway).await[0]["id"].as_str().unwrap()
        );
        gateway.human().delete(&path).await.expect_status(200);
        drop(gate);
    };
    tokio::join!(fetch_connect_link(&agent), remove);
    assert_eq!(list_connections(&gateway).await.len(), 0);
    assert_eq!(provider.server.call_count(), 0);
}
