//! The consent page.

use serde_json::json;

use super::{SECOND_HUMAN_KEY, create_environment, start_gateway};
use crate::support::browser::{OAuthClient, get_redirect_param, parse_hidden_fields};
use crate::support::{Browser, HUMAN_KEY, assert_contains};

#[tokio::test]
async fn admin_selects_any_agent_of_the_organisation_and_others_only_their_delegates() {
    let (_mock, environment) = create_environment(|config| {
        config["mcpServers"]["up"]["orgs"] = json!(["org_a"]);
        config["principals"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "id": "agt_far", "kind": "agent", "orgId": "org_b" }));
    })
    .await;
    let gateway = environment.serve().await;
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    for (key, offered) in
        [(HUMAN_KEY, &["agt_main", "agt_other"][..]), (SECOND_HUMAN_KEY, &["agt_other"])]
    {
        let browser = Browser::new();
        let page = browser.sign_in(&url, key).await;
        for id in ["agt_main", "agt_other", "agt_far", "human.one", "human.two"] {
            let response =
                browser.submit_form(&page, &url, "authorize", &[("principal", id)]).await;
            let expected = if offered.contains(&id) { (true, 303) } else { (false, 403) };
            assert_eq!(
                (page.text.contains(&format!(r#"value="{id}""#)), response.status),
                expected,
                "{id}"
            );
        }
        let denied = browser
            .submit_form(&page, &url, "authorize", &[("principal", "agt_other"), ("deny", "1")])
            .await;
        assert_eq!(get_redirect_param(&denied, "error"), "access_denied");
        assert!(!denied.header("location").unwrap().contains("code="));
    }
}

#[tokio::test]
async fn forged_post_issues_no_code() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    let victim = Browser::new();
    let forger = Browser::new();
    let page = victim.sign_in(&url, HUMAN_KEY).await;
    let forger_page = forger.sign_in(&url, SECOND_HUMAN_KEY).await;
    let principal_field = ("principal", "agt_other");
    let mut responses = vec![
        victim.submit_form(&forger_page, &url, "authorize", &[principal_field]).await,
        victim
            .submit_form(&page, &url, "authorize", &[principal_field, ("request", "gmcpr_made-up")])
            .await,
        Browser::new().submit_form(&page, &url, "authorize", &[principal_field]).await,
    ];
    let form = format!(
        "principal=agt_other&request={}",
        parse_hidden_fields(&page, "authorize")["request"]
    );
    let cross_origin_headers = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://another.example"),
        ("origin", "http://localhost:1"),
        ("origin", "null"),
    ];
    for (name, value) in cross_origin_headers {
        responses.push(
            victim.client(&url).with_header(name, value).post("/oauth/authorize", &form).await,
        );
    }
    for response in responses {
        assert_eq!(
            (response.status, response.header("location")),
            (403, None),
            "{}",
            response.text
        );
    }
    get_redirect_param(&victim.client(&url).post("/oauth/authorize", form).await, "code");
}

#[tokio::test]
async fn no_page_can_be_framed_or_cached() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let browser = Browser::new();
    let url = OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[]);
    for page in [browser.open(&url).await, browser.sign_in(&url, HUMAN_KEY).await] {
        assert_contains(page.header("content-security-policy").unwrap(), "frame-ancestors 'none'");
        assert_eq!(
            [page.header("x-frame-options"), page.header("cache-control")],
            [Some("DENY"), Some("no-store")]
        );
    }
}

#[tokio::test]
async fn invalid_request_redirects_to_the_client_only_when_signed_in() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let oauth_client = OAuthClient::register(&gateway).await;
    let browser = Browser::new();
    browser.sign_in(&oauth_client.build_authorize_url(&gateway, &[]), HUMAN_KEY).await;
    let cases = [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://gateway.example.another.example/mcp"), "invalid_target"),
    ];
    for (param_override, error) in cases {
        let url = oauth_client.build_authorize_url(&gateway, &[param_override]);
        assert_eq!(get_redirect_param(&browser.open(&url).await, "error"), error);
        assert_eq!(Browser::new().open(&url).await.status, 400);
    }
}
