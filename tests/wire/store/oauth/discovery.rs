//! The OAuth flow from metadata discovery to a tool call.

use serde_json::json;

use super::{PUBLIC_URL, create_environment, create_token_client};
use crate::support::browser::{OAuthClient, REDIRECT_URI, get_redirect_param};
use crate::support::{Browser, HUMAN_KEY, TestEnvironment, assert_contains, build_config};

#[tokio::test]
async fn each_step_of_the_flow_works_on_a_different_instance() {
    let (mock, environment) = create_environment(|_| {}).await;
    let challenge = environment.serve().await.anonymous().list_tools(json!({})).await;
    let path = "/.well-known/oauth-protected-resource/mcp";
    assert_contains(
        challenge.header("www-authenticate").unwrap(),
        &format!(r#"resource_metadata="{PUBLIC_URL}{path}""#),
    );
    let metadata = environment.serve().await.anonymous().get(path).await.expect_status(200);
    assert_eq!(metadata["authorization_servers"], json!([PUBLIC_URL]));
    let resource = [("resource", metadata["resource"].as_str().unwrap())];

    let oauth_client = OAuthClient::register(&environment.serve().await).await;
    let browser = Browser::new();
    let url = |gateway| oauth_client.build_authorize_url(gateway, &resource);
    let instances = [
        environment.serve().await,
        environment.serve().await,
        environment.serve().await,
        environment.serve().await,
    ];
    let page = browser.open(&url(&instances[0])).await;
    let sign_in_response =
        browser.submit_form(&page, &url(&instances[1]), "sign-in", &[("key", HUMAN_KEY)]).await;
    let callback_url = sign_in_response.header("location").unwrap();
    let page = browser.open(&format!("{}/oauth/{callback_url}", instances[2].origin)).await;
    assert_contains(&page.text, "Test client");
    assert_contains(&page.text, "client.example");
    let consent_response = browser
        .submit_form(&page, &url(&instances[3]), "authorize", &[("principal", "agt_main")])
        .await;
    assert!(consent_response.header("location").unwrap().starts_with(&format!("{REDIRECT_URI}?")));
    assert_eq!(
        [
            get_redirect_param(&consent_response, "state"),
            get_redirect_param(&consent_response, "iss")
        ],
        ["a&b c", PUBLIC_URL]
    );

    let token_response = oauth_client
        .redeem_code(&instances[0], &get_redirect_param(&consent_response, "code"), &resource)
        .await;
    assert_contains(token_response.header("cache-control").unwrap(), "no-store");
    let tokens = oauth_client
        .refresh_tokens(&instances[1], &token_response.expect_status(200), &resource)
        .await
        .expect_status(200);
    let response =
        create_token_client(&instances[2], &tokens).call_tool("up__echo", json!({})).await;
    let principal = &response.governed_meta()["principal"];
    assert_eq!(principal["id"], json!("agt_main"));
    assert_eq!(principal["onBehalfOf"], json!("human.one"));

    environment.assert_ledger_contains(&[response.receipt()]).await;
    let stored = format!("{:?}{}", mock.recorded_requests(), environment.dump_store().await);
    assert!(
        !stored.contains("gmcpat_") && !stored.contains("gmcprt_") && !stored.contains(HUMAN_KEY)
    );
}

#[tokio::test]
async fn request_headers_do_not_affect_published_urls() {
    for (extra, has_public_url) in [(json!({ "publicUrl": PUBLIC_URL }), true), (json!({}), false)]
    {
        // Use the function entry point: the CLI on loopback rejects an unknown `Host` header.
        let environment = TestEnvironment::new(&build_config(extra));
        let gateway = environment.serve_function().await;
        let client = gateway.anonymous().with_header("host", "planted.example");
        let client = client
            .with_header("x-forwarded-host", "planted.example")
            .with_header("forwarded", "host=planted.example");
        let mut responses = vec![client.list_tools(json!({})).await];
        for path in [
            "/.well-known/oauth-protected-resource",
            "/.well-known/oauth-authorization-server",
            "/oauth/client.json",
        ] {
            responses.push(client.get(path).await);
        }
        for response in responses.iter().map(|response| format!("{response:?}")) {
            assert!(!response.contains("planted"), "{response}");
            assert_eq!(response.contains(PUBLIC_URL), has_public_url, "{response}");
        }
    }
}
