//! Client registration and redirect URI validation.

use serde_json::json;

use super::{assert_error, start_gateway};
use crate::support::browser::{OAuthClient, REDIRECT_URI};
use crate::support::upstream::create_json_response;
use crate::support::{Browser, HUMAN_KEY, MockServer, assert_contains};

#[tokio::test]
async fn registration_stores_nothing_and_accepts_only_safe_redirect_uris() {
    let (_mock, environment, gateway) = start_gateway().await;
    // The first store access creates the database.
    gateway.fetch_records("").await;
    let initial_dump = environment.dump_store().await;
    let client = gateway.anonymous();
    for uri in [REDIRECT_URI, "http://localhost:1/", "cursor://app/callback"] {
        OAuthClient::register_with_metadata(&gateway, "A client", uri).await;
    }
    for uri in [
        "http://client.example/",
        "JavaScript:alert(1)",
        "data:,",
        "https://a.example/#b",
        "https://a@b.example/",
        "/here",
    ] {
        let response =
            client.post("/oauth/register", json!({ "redirect_uris": [REDIRECT_URI, uri] })).await;
        assert_error(response, "invalid_redirect_uri");
    }
    for uris in [json!([]), json!(REDIRECT_URI), json!(vec![REDIRECT_URI; 100])] {
        let response = client.post("/oauth/register", json!({ "redirect_uris": uris })).await;
        assert_error(response, "invalid_client_metadata");
    }
    assert_eq!(environment.dump_store().await, initial_dump);
}

#[tokio::test]
async fn redirect_uri_must_match_exactly_except_for_a_loopback_port() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let web_client = OAuthClient::register(&gateway).await;
    let browser = Browser::new();
    let native_client =
        OAuthClient::register_with_metadata(&gateway, "Native", "http://127.0.0.1:1000/cb").await;
    let forged_client = OAuthClient { id: web_client.id.replacen("gmcpc_", "gmcpc_A", 1) };
    browser.sign_in(&web_client.build_authorize_url(&gateway, &[]), HUMAN_KEY).await;
    let cases = [
        (&web_client, "", 200),
        (&web_client, "https://client.example/callback/", 400),
        (&web_client, "https://client.example/callback?a", 400),
        (&web_client, "https://client.example:8443/callback", 400),
        (&web_client, "https://another.example/callback", 400),
        (&native_client, "http://127.0.0.1:2000/cb", 200),
        (&native_client, "http://127.0.0.1:2000/other", 400),
        (&native_client, "http://127.0.0.1:2000@another.example/cb", 400),
        (&native_client, "http://127.0.0.1.another.example/cb", 400),
        (&forged_client, REDIRECT_URI, 400),
    ];
    for (oauth_client, uri, status) in cases {
        let page = browser
            .open(&oauth_client.build_authorize_url(&gateway, &[("redirect_uri", uri)]))
            .await;
        assert_eq!((page.status, page.header("location")), (status, None), "{uri}");
    }
}

#[tokio::test]
async fn metadata_document_is_never_fetched_from_loopback() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let metadata_server = MockServer::listen(None).await;
    let document = json!({ "client_id": metadata_server.url, "redirect_uris": [REDIRECT_URI] });
    metadata_server.intercept(move |_| Some(create_json_response(document.to_string())));
    for id in [metadata_server.url.clone(), metadata_server.url.replace("http:", "https:")] {
        let page =
            Browser::new().open(&OAuthClient { id }.build_authorize_url(&gateway, &[])).await;
        assert_eq!(page.status, 400);
        assert_contains(page.text, "that the gateway may use");
    }
    assert!(metadata_server.recorded_requests().is_empty());
}

#[tokio::test]
async fn markup_in_a_client_name_is_escaped() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register_with_metadata(
        &gateway,
        "<script>\"a\"</script>\u{202e}",
        REDIRECT_URI,
    )
    .await;
    let browser = Browser::new();
    let url = oauth_client.build_authorize_url(&gateway, &[("state", "\"><script>")]);
    for page in [browser.open(&url).await, browser.sign_in(&url, HUMAN_KEY).await] {
        assert_contains(&page.text, "&lt;script&gt;&quot;a&quot;");
        assert!(!page.text.contains("<script") && !page.text.contains('\u{202e}'));
    }
}
