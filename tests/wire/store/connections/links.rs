//! The connection link in the denial of a call that has no upstream account.

use serde_json::json;

use super::{
    SECOND_HUMAN_KEY, begin_connection, call_echo, complete_connection, create_delegated_agent,
    create_locked_environment, fetch_connect_link, find_calling_account, list_connections,
};
use crate::store::approvals::{approve, request_approval};
use crate::support::browser::parse_hidden_fields;
use crate::support::{Browser, Client, HUMAN_KEY, assert_contains};

#[tokio::test]
async fn only_the_delegating_human_can_use_a_link() {
    let (provider, environment) = create_locked_environment("perUser").await;
    let gateway = environment.serve().await;
    let agent = create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await;
    let url = fetch_connect_link(&agent).await;

    let admin = Browser::new();
    let owner = Browser::new();
    let refused = admin.sign_in(&url, HUMAN_KEY).await;
    assert_eq!(refused.status, 403);
    assert_contains(refused.text, "for someone else");
    let page = owner.sign_in(&url, SECOND_HUMAN_KEY).await;
    for other_browser in [&admin, &Browser::new()] {
        assert_eq!(other_browser.submit_form(&page, &url, "connect", &[]).await.status, 403);
    }
    let link_token = url.split_once("request=").unwrap().1;
    assert_eq!(
        owner.submit_form(&page, &url, "connect", &[("request", link_token)]).await.status,
        403
    );
    let form = serde_urlencoded::to_string(parse_hidden_fields(&page, "connect")).unwrap();
    let cross_site_client = owner.client(&url).with_header("sec-fetch-site", "cross-site");
    assert_eq!(cross_site_client.post("/oauth/connect", form).await.status, 403);
    assert_eq!(owner.open(url.split_at(url.len() - 2).0).await.status, 422);

    // The callback is bound to the owner's browser, so it cannot connect another user's account.
    let (_, callback_url) = begin_connection(&provider, &url, SECOND_HUMAN_KEY, "victim").await;
    assert_eq!(admin.open(&callback_url).await.status, 403);
    assert_eq!(list_connections(&gateway).await.len(), 1);
    fetch_connect_link(&agent).await;
}

#[tokio::test]
async fn callback_works_on_any_instance_but_must_match_the_authorization_request() {
    let (provider, environment) = create_locked_environment("perUser").await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let agent = create_delegated_agent(&first_gateway, SECOND_HUMAN_KEY).await;
    let (browser, callback_url) =
        begin_connection(&provider, &fetch_connect_link(&agent).await, SECOND_HUMAN_KEY, "two")
            .await;
    let callback_url = callback_url.replace(&first_gateway.origin, &second_gateway.origin);

    let token_request_count = provider.find_requests("/token").len();
    for (original, replacement) in
        [("state=", "state=0"), ("iss=", "iss=x"), ("iss=", "other="), ("code=", "error=")]
    {
        assert!(
            browser.open(&callback_url.replace(original, replacement)).await.status >= 400,
            "{replacement}"
        );
    }
    assert_eq!(provider.find_requests("/token").len(), token_request_count);
    browser.open(&callback_url).await.expect_status(200);
    assert_eq!(browser.open(&callback_url).await.status, 403);
    assert_eq!(find_calling_account(&provider, &agent).await, "two");
}

#[tokio::test]
async fn human_suspended_during_authorization_cannot_complete_it() {
    let (provider, environment) = create_locked_environment("perUser").await;
    let gateway = environment.serve().await;
    let url = fetch_connect_link(&create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await).await;
    let (browser, callback_url) = begin_connection(&provider, &url, SECOND_HUMAN_KEY, "two").await;
    gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "human.two" }))
        .await
        .expect_status(200);
    assert_eq!(browser.open(&callback_url).await.status, 403);
}

#[tokio::test]
async fn only_an_admin_replaces_a_shared_account() {
    let (provider, environment) = create_locked_environment("shared").await;
    let gateway = environment.serve().await;
    let request_link = async |client: Client, server| {
        client.post("/v1/connections", json!({ "server": server })).await
    };
    for client in
        [gateway.client(SECOND_HUMAN_KEY), create_delegated_agent(&gateway, HUMAN_KEY).await]
    {
        assert_eq!(request_link(client, "up").await.status, 403);
    }
    assert_eq!(request_link(gateway.human(), "down").await.status, 404);

    let response = request_link(gateway.human(), "up").await.expect_status(200);
    let url = response["url"].as_str().unwrap();
    assert_eq!(Browser::new().sign_in(url, SECOND_HUMAN_KEY).await.status, 403);
    complete_connection(&provider, url, HUMAN_KEY, "newer").await;
    assert_eq!(find_calling_account(&provider, &gateway.agent()).await, "newer");
}

#[tokio::test]
async fn call_without_an_account_neither_requests_nor_consumes_an_approval() {
    let (provider, environment) = create_locked_environment("perUser").await;
    let gateway = environment.serve().await;
    let agent = create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await;
    agent.call_tool("up__write", json!({})).await.expect_refusal("denied");
    assert_eq!(gateway.human().get("/v1/locks").await.expect_status(200)["locks"], json!([]));

    complete_connection(&provider, &fetch_connect_link(&agent).await, SECOND_HUMAN_KEY, "two")
        .await;
    approve(&gateway, &request_approval(&agent, json!({})).await).await;
    provider.state().access_tokens.clear();
    provider.state().refresh_tokens.clear();
    call_echo(&agent).await.expect_refusal("denied");
    agent.call_tool("up__write", json!({})).await.expect_refusal("denied");

    complete_connection(&provider, &fetch_connect_link(&agent).await, SECOND_HUMAN_KEY, "two")
        .await;
    agent.call_tool("up__write", json!({})).await.output();
}
