//! Key sign-in, and where the session cookie is accepted.

use serde_json::json;
use url::Url;

use super::start_gateway;
use crate::support::browser::OAuthClient;
use crate::support::{AGENT_KEY, Browser, HUMAN_KEY, assert_contains, obtain_access_token};

#[tokio::test]
async fn only_a_humans_key_signs_in() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let browser = Browser::new();
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    let page = browser.open(&url).await;
    let token = obtain_access_token(&gateway, HUMAN_KEY, "agt_main").await;
    for key in [AGENT_KEY, &token, "a-wrong-key", ""] {
        let response = browser.submit_form(&page, &url, "sign-in", &[("key", key)]).await;
        assert_eq!(response.status, 403);
        assert_eq!(response.header("set-cookie"), None);
        assert!(key.is_empty() || !response.text.contains(key));
    }
    let cross_site_client = gateway.anonymous().with_header("sec-fetch-site", "cross-site");
    cross_site_client.post("/oauth/sign-in", format!("key={HUMAN_KEY}")).await.expect_status(403);

    let response = browser.submit_form(&page, &url, "sign-in", &[("key", HUMAN_KEY)]).await;
    for part in ["__Host-gmcp_session=", "; HttpOnly", "; SameSite=Lax", "; Secure"] {
        assert_contains(response.header("set-cookie").unwrap(), part);
    }
}

#[tokio::test]
async fn sign_in_never_redirects_to_another_origin() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let browser = Browser::new();
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    let page = browser.open(&url).await;
    let gateway_url = Url::parse(&url).unwrap();
    for next in [
        "https://another.example",
        "//another.example",
        "/\\another.example",
        "..//another.example",
        "\t//a",
        "a\r\nb: c",
    ] {
        let response = browser
            .submit_form(&page, &url, "sign-in", &[("key", HUMAN_KEY), ("next", next)])
            .await;
        assert_eq!(
            gateway_url.join(response.header("location").unwrap()).unwrap().origin(),
            gateway_url.origin()
        );
    }
}

#[tokio::test]
async fn cookie_is_rejected_at_mcp_and_on_cross_site_requests() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let browser = Browser::new();
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    let page = browser.sign_in(&url, HUMAN_KEY).await;
    let client = browser.client(&url);
    let suspension = json!({ "server": "up" });
    client.get("/v1/grants").await.expect_status(200);
    client.list_tools(json!({})).await.expect_status(401);
    client.get("/mcp/sse").await.expect_status(401);
    client
        .clone()
        .with_header("authorization", &format!("Bearer {AGENT_KEY}"))
        .get("/v1/grants")
        .await
        .expect_status(403);

    let cross_origin_headers = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:1"),
    ];
    for (name, value) in cross_origin_headers {
        let client = client.clone().with_header(name, value);
        client.post("/v1/suspensions", &suspension).await.expect_status(403);
        assert_eq!(client.get("/v1/grants").await.header("access-control-allow-credentials"), None);
    }
    client
        .with_header("sec-fetch-site", "same-origin")
        .post("/v1/suspensions", &suspension)
        .await
        .expect_status(200);

    browser.submit_form(&page, &url, "sign-out", &[]).await.expect_status(303);
    browser.client(&url).get("/v1/grants").await.expect_status(401);
}

#[tokio::test]
async fn replacing_a_key_invalidates_its_sessions() {
    let (_mock, environment, old_gateway) = start_gateway().await;
    let browser = Browser::new();
    browser
        .sign_in(
            &OAuthClient::register(&old_gateway).await.build_authorize_url(&old_gateway, &[]),
            HUMAN_KEY,
        )
        .await;
    let new_environment =
        environment.with_variable("GATEWAY_HUMAN_KEY", "wire-test-replaced-human-key");
    let gateway = new_environment.serve().await;
    browser.client(&gateway.origin).get("/v1/grants").await.expect_status(401);
}
