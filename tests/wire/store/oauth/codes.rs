//! An authorization code is single-use and bound to its authorization request.

use futures_util::future::join_all;
use serde_json::json;

use super::{assert_error, fetch_token_status, start_gateway};
use crate::support::HUMAN_KEY;
use crate::support::browser::OAuthClient;

#[tokio::test]
async fn replayed_code_is_rejected_and_revokes_its_tokens() {
    let (_mock, environment, first_gateway) = start_gateway().await;
    let second_gateway = environment.serve().await;
    let oauth_client = OAuthClient::register(&first_gateway).await;
    let code = oauth_client.obtain_code(&first_gateway, HUMAN_KEY, "agt_main", &[]).await;
    let tokens = oauth_client.redeem_code(&first_gateway, &code, &[]).await.expect_status(200);
    assert_eq!(fetch_token_status(&first_gateway, &tokens).await, 200);

    assert_error(oauth_client.redeem_code(&second_gateway, &code, &[]).await, "invalid_grant");
    assert_eq!(fetch_token_status(&first_gateway, &tokens).await, 401);
    assert_error(oauth_client.refresh_tokens(&first_gateway, &tokens, &[]).await, "invalid_grant");
    assert_error(oauth_client.redeem_code(&first_gateway, &code, &[]).await, "invalid_grant");
}

#[tokio::test]
async fn only_one_concurrent_redemption_succeeds() {
    let (_mock, environment, first_gateway) = start_gateway().await;
    let second_gateway = environment.serve().await;
    let oauth_client = OAuthClient::register(&first_gateway).await;
    let code = oauth_client.obtain_code(&first_gateway, HUMAN_KEY, "agt_main", &[]).await;
    let gateways = [&first_gateway, &second_gateway].into_iter().cycle().take(12);
    let responses =
        join_all(gateways.map(|gateway| oauth_client.redeem_code(gateway, &code, &[]))).await;
    let count_status =
        |status| responses.iter().filter(|response| response.status == status).count();
    assert_eq!((count_status(200), count_status(400)), (1, 11), "{responses:?}");
}

#[tokio::test]
async fn invalid_token_request_is_rejected_without_consuming_the_code() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&gateway).await;
    let other_client =
        OAuthClient::register_with_metadata(&gateway, "Other", "https://another.example/").await;
    let code = oauth_client.obtain_code(&gateway, HUMAN_KEY, "agt_main", &[]).await;
    let wrong_verifier = "v".repeat(43);
    let cases = [
        (("code_verifier", &*wrong_verifier), "invalid_grant"),
        (("code_verifier", ""), "invalid_grant"),
        (("redirect_uri", "https://another.example/"), "invalid_grant"),
        (("client_id", &other_client.id), "invalid_grant"),
        (("client_id", ""), "invalid_request"),
        (("resource", "https://another.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ];
    for (param_override, error) in cases {
        assert_error(oauth_client.redeem_code(&gateway, &code, &[param_override]).await, error);
    }
    oauth_client.redeem_code(&gateway, &code, &[]).await.expect_status(200);
}

#[tokio::test]
async fn signed_value_is_rejected_as_another_kind_or_at_another_gateway() {
    let (_mock, environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&gateway).await;
    let code = oauth_client.obtain_code(&gateway, HUMAN_KEY, "agt_main", &[]).await;
    let tokens = oauth_client.redeem_code(&gateway, &code, &[]).await.expect_status(200);
    for value in [&code, &oauth_client.id, tokens["refresh_token"].as_str().unwrap()] {
        for token in [value.to_owned(), format!("gmcpat_{}", value.split_once('_').unwrap().1)] {
            gateway.client(&token).list_tools(json!({})).await.expect_status(401);
        }
    }
    let swapped = json!({ "refresh_token": tokens["access_token"] });
    assert_error(oauth_client.refresh_tokens(&gateway, &swapped, &[]).await, "invalid_grant");

    environment.write_file(
        "gateway.json",
        environment.read_file("gateway.json").replace("gateway.example", "another.example"),
    );
    assert_eq!(fetch_token_status(&gateway, &tokens).await, 200);
    assert_eq!(fetch_token_status(&environment.serve().await, &tokens).await, 401);
}
