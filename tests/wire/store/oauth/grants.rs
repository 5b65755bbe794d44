//! Refreshing and revoking grants.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{
    SECOND_HUMAN_KEY, assert_error, create_environment, create_token_client, fetch_token_status,
    start_gateway,
};
use crate::support::browser::{OAuthClient, get_redirect_param};
use crate::support::{Browser, HUMAN_KEY, assert_contains, get_column};

#[tokio::test]
async fn immediate_refresh_retry_succeeds_but_later_reuse_revokes_the_grant() {
    let (_mock, environment, first_gateway) = start_gateway().await;
    let second_gateway = environment.serve().await;
    let oauth_client = OAuthClient::register(&first_gateway).await;
    let initial_tokens = oauth_client.obtain_tokens(&first_gateway, HUMAN_KEY, "agt_main").await;
    let gateways = [&first_gateway, &second_gateway].into_iter().cycle().take(6);
    let mut refreshed_tokens = Value::Null;
    for response in
        join_all(gateways.map(|gateway| oauth_client.refresh_tokens(gateway, &initial_tokens, &[])))
            .await
    {
        refreshed_tokens = response.expect_status(200);
        assert_ne!(refreshed_tokens["refresh_token"], initial_tokens["refresh_token"]);
    }
    assert_error(
        oauth_client
            .refresh_tokens(&first_gateway, &refreshed_tokens, &[("client_id", "another")])
            .await,
        "invalid_grant",
    );
    let latest_tokens = oauth_client
        .refresh_tokens(&first_gateway, &refreshed_tokens, &[])
        .await
        .expect_status(200);
    assert_eq!(fetch_token_status(&first_gateway, &latest_tokens).await, 200);

    assert_error(
        oauth_client.refresh_tokens(&second_gateway, &initial_tokens, &[]).await,
        "invalid_grant",
    );
    assert_eq!(fetch_token_status(&first_gateway, &latest_tokens).await, 401);
    assert_error(
        oauth_client.refresh_tokens(&first_gateway, &latest_tokens, &[]).await,
        "invalid_grant",
    );
    let records = first_gateway.fetch_records("event=grant.*").await;
    let mut events = get_column(&records, "event");
    events.sort_unstable();
    assert_eq!(events, ["grant.issued", "grant.refreshed", "grant.refreshed", "grant.revoked"]);
    assert_eq!(get_column(&records, "subject"), ["human.one"; 4]);
}

#[tokio::test]
async fn revocation_applies_on_a_warm_instance_before_any_side_effect() {
    let (mock, environment) = create_environment(|config| config["rules"] = json!([])).await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let oauth_client = OAuthClient::register(&first_gateway).await;
    let unaffected_tokens = oauth_client.obtain_tokens(&first_gateway, HUMAN_KEY, "agt_main").await;
    for revocation_method in ["access_token", "refresh_token", "admin"] {
        let tokens = oauth_client.obtain_tokens(&first_gateway, HUMAN_KEY, "agt_main").await;
        let client = create_token_client(&second_gateway, &tokens);
        client.call_tool("up__write", json!({})).await.output();
        if revocation_method == "admin" {
            let listed = first_gateway.human().get("/v1/grants").await.expect_status(200);
            assert_eq!(get_column(&listed["grants"], "clientName"), ["Test client"; 4]);
            let path = format!("/v1/grants/{}", get_column(&listed["grants"], "id")[0]);
            first_gateway.client(SECOND_HUMAN_KEY).delete(&path).await.expect_status(403);
            first_gateway.human().delete(&path).await.expect_status(200);
        } else {
            oauth_client
                .revoke_token(&first_gateway, &tokens[revocation_method])
                .await
                .expect_status(200);
        }
        let refused = client.call_tool("up__write", json!({})).await;
        assert_eq!(refused.status, 401, "{revocation_method}: {}", refused.text);
        assert_contains(refused.header("www-authenticate").unwrap(), "resource_metadata=");
        client.get("/v1/audit").await.expect_status(401);
        assert_error(
            oauth_client.refresh_tokens(&second_gateway, &tokens, &[]).await,
            "invalid_grant",
        );
    }
    oauth_client.revoke_token(&first_gateway, &json!("made-up")).await.expect_status(200);
    assert_eq!(mock.call_count(), 3);
    assert_eq!(fetch_token_status(&second_gateway, &unaffected_tokens).await, 200);
}

#[tokio::test]
async fn scopes_restrict_a_grant_and_refresh_cannot_extend_it() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&gateway).await;
    let code = oauth_client
        .obtain_code(&gateway, HUMAN_KEY, "agt_main", &[("scope", "read offline_access")])
        .await;
    let mut tokens = oauth_client.redeem_code(&gateway, &code, &[]).await.expect_status(200);
    assert_error(
        oauth_client.refresh_tokens(&gateway, &tokens, &[("scope", "read ping")]).await,
        "invalid_scope",
    );
    for scope in ["", "mcp", "openid", "read unknown"] {
        tokens = oauth_client
            .refresh_tokens(&gateway, &tokens, &[("scope", scope)])
            .await
            .expect_status(200);
        assert_eq!(tokens["scope"], "read");
        create_token_client(&gateway, &tokens).call_tool("up__echo", json!({})).await.output();
        let refused =
            create_token_client(&gateway, &tokens).call_tool("echo_ping", json!({})).await;
        assert_eq!(refused.status, 403);
        assert_contains(refused.header("www-authenticate").unwrap(), r#"scope="read ping""#);
    }
}

#[tokio::test]
async fn grant_is_valid_only_while_its_human_may_delegate() {
    let (_mock, environment, old_gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&old_gateway).await;
    let tokens = oauth_client.obtain_tokens(&old_gateway, SECOND_HUMAN_KEY, "agt_other").await;
    let mut config: Value = serde_json::from_str(&environment.read_file("gateway.json")).unwrap();
    config["principals"][3]["delegates"] = json!([]);
    environment.write_config(&config);
    let new_gateway = environment.serve().await;
    assert_eq!(fetch_token_status(&old_gateway, &tokens).await, 200);
    assert_eq!(fetch_token_status(&new_gateway, &tokens).await, 401);
    assert_error(oauth_client.refresh_tokens(&new_gateway, &tokens, &[]).await, "invalid_grant");

    // A token revoked under the new config must also be rejected under the old config.
    oauth_client.revoke_token(&new_gateway, &tokens["refresh_token"]).await.expect_status(200);
    assert_eq!(fetch_token_status(&old_gateway, &tokens).await, 401);
}

#[tokio::test]
async fn unknown_scope_is_rejected_and_standard_oidc_scopes_are_ignored() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&gateway).await;
    for scope in ["raed", "openid raed"] {
        let browser = Browser::new();
        let url = oauth_client.build_authorize_url(&gateway, &[("scope", scope)]);
        assert_contains(browser.open(&url).await.text, "defines none of those scopes");
        browser.sign_in(&oauth_client.build_authorize_url(&gateway, &[]), HUMAN_KEY).await;
        assert_eq!(get_redirect_param(&browser.open(&url).await, "error"), "invalid_scope");
    }
    for scope in ["openid email profile", "offline_access", "mcp raed"] {
        let code =
            oauth_client.obtain_code(&gateway, HUMAN_KEY, "agt_main", &[("scope", scope)]).await;
        let tokens = oauth_client.redeem_code(&gateway, &code, &[]).await.expect_status(200);
        assert_eq!(tokens["scope"], "mcp");
        assert_error(
            oauth_client.refresh_tokens(&gateway, &tokens, &[("scope", "raed")]).await,
            "invalid_scope",
        );
    }
}
