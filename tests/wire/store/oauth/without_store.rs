//! OAuth without a database.

use serde_json::json;

use super::{PUBLIC_URL, assert_error, create_token_client, fetch_token_status};
use crate::support::browser::OAuthClient;
use crate::support::{Browser, HUMAN_KEY, TestEnvironment, assert_contains, build_config};

fn create_storeless_environment() -> TestEnvironment {
    TestEnvironment::new(&build_config(
        json!({ "publicUrl": PUBLIC_URL, "oauth": { "withoutStore": true } }),
    ))
}

#[tokio::test]
async fn error_page_names_the_required_settings() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    let page = Browser::new()
        .open(&OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]))
        .await;
    assert_eq!(page.status, 503);
    assert_contains(&page.text, "DATABASE_URL");
    assert_contains(&page.text, "withoutStore");
}

#[tokio::test]
async fn tokens_work_on_any_instance_until_the_human_key_is_replaced() {
    let environment = create_storeless_environment();
    let first_gateway = environment.serve_function().await;
    let second_gateway = environment.serve_function().await;
    let oauth_client = OAuthClient::register(&first_gateway).await;
    let code = oauth_client.obtain_code(&second_gateway, HUMAN_KEY, "agt_main", &[]).await;
    let tokens = oauth_client.redeem_code(&first_gateway, &code, &[]).await.expect_status(200);
    let tokens =
        oauth_client.refresh_tokens(&second_gateway, &tokens, &[]).await.expect_status(200);
    create_token_client(&first_gateway, &tokens).call_tool("echo_ping", json!({})).await.output();
    assert_contains(
        oauth_client.revoke_token(&first_gateway, &tokens["access_token"]).await.expect_status(503),
        "key",
    );

    let environment =
        environment.with_variable("GATEWAY_HUMAN_KEY", "wire-test-replaced-human-key");
    let replaced = environment.serve_function().await;
    assert_eq!(fetch_token_status(&replaced, &tokens).await, 401);
    assert_error(oauth_client.refresh_tokens(&replaced, &tokens, &[]).await, "invalid_grant");
}

#[tokio::test]
async fn token_is_not_portable_between_gateways_with_and_without_a_store() {
    let without_store = create_storeless_environment();
    let with_store = create_storeless_environment().with_database().await;
    let without_store = without_store.serve().await;
    let with_store = with_store.serve().await;
    let oauth_client = OAuthClient::register(&without_store).await;
    for (issuer, other_gateway) in [(&without_store, &with_store), (&with_store, &without_store)] {
        let tokens = oauth_client.obtain_tokens(issuer, HUMAN_KEY, "agt_main").await;
        assert_eq!(fetch_token_status(issuer, &tokens).await, 200);
        assert_eq!(fetch_token_status(other_gateway, &tokens).await, 401);
    }
}
