//! Single sign-on through an OIDC provider.

use serde_json::{Value, json};

use super::{PUBLIC_URL, create_environment, create_token_client};
use crate::store::approvals::request_approval;
use crate::support::browser::{OAuthClient, get_redirect_param};
use crate::support::provider::{AUDIENCE, Provider};
use crate::support::{
    Browser, GatewayProcess, MockServer, TestEnvironment, TestResponse, assert_contains,
};

/// Creates an environment in which the group `staff` may approve and may delegate to `agt_main`.
/// Approvers must be independent.
async fn create_sso_environment() -> (Provider, MockServer, TestEnvironment) {
    let provider = Provider::new().await;
    let (mock, environment) = create_environment(|config| {
        config["rules"][0]["independent"] = json!(true);
        config["principals"].as_array_mut().unwrap().push(json!({
            "id": "human.staff", "kind": "human", "orgId": "org_a", "roles": ["approver"], "delegates": ["agt_main"],
        }));
        let groups = json!({ "staff": "human.staff", "bots": "agt_main" });
        config["jwt"] = provider.build_config(json!({ "groups": groups, "signIn": { "clientId": "gateway" } }));
    })
    .await;
    (provider, mock, environment)
}

fn build_provider_url(gateway: &GatewayProcess, next: &str) -> String {
    let query = serde_urlencoded::to_string([("next", next)]).unwrap();
    format!("{}/oauth/provider?{query}", gateway.origin)
}

/// Requests the redirect to `provider`, and makes it issue an ID token with `claims`. Returns the
/// callback path.
async fn begin_sign_in(
    provider: &Provider,
    browser: &Browser,
    gateway: &GatewayProcess,
    next: &str,
    mut claims: Value,
) -> String {
    let redirect = browser.open(&build_provider_url(gateway, next)).await;
    let mut cookies = redirect.headers.get_all("set-cookie").iter();
    assert!(
        cookies.all(|cookie| cookie.len() <= 4096),
        "a cookie exceeds the browser limit of 4096 bytes: {redirect:?}"
    );
    assert_eq!(
        get_redirect_param(&redirect, "redirect_uri"),
        format!("{PUBLIC_URL}/oauth/callback")
    );
    let defaults = [
        ("aud", json!("gateway")),
        ("nonce", json!(get_redirect_param(&redirect, "nonce"))),
        ("sub", json!("alice")),
        ("groups", json!(["staff"])),
    ];
    for (name, value) in defaults {
        claims.as_object_mut().unwrap().entry(name).or_insert(value);
    }
    provider.serve_json(
        "/token",
        json!({ "access_token": "unused", "id_token": provider.issue_token(claims) }),
    );
    format!("/oauth/callback?code=any&state={}", get_redirect_param(&redirect, "state"))
}

async fn sign_in(
    provider: &Provider,
    gateway: &GatewayProcess,
    claims: Value,
) -> (Browser, TestResponse) {
    let browser = Browser::new();
    let callback_url = begin_sign_in(provider, &browser, gateway, "/v1/locks", claims).await;
    let response = browser.open(&format!("{}{callback_url}", gateway.origin)).await;
    (browser, response)
}

async fn obtain_tokens(browser: &Browser, gateway: &GatewayProcess) -> Value {
    let oauth_client = OAuthClient::register(gateway).await;
    let url = oauth_client.build_authorize_url(gateway, &[]);
    let consent_response = browser
        .submit_form(&browser.open(&url).await, &url, "authorize", &[("principal", "agt_main")])
        .await;
    oauth_client
        .redeem_code(gateway, &get_redirect_param(&consent_response, "code"), &[])
        .await
        .expect_status(200)
}

#[tokio::test]
async fn groups_grant_roles_on_any_instance_to_the_browser_that_began_sign_in() {
    let (provider, _mock, environment) = create_sso_environment().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let alice = Browser::new();
    let callback_url = format!(
        "{}{}",
        second_gateway.origin,
        begin_sign_in(&provider, &alice, &first_gateway, "/v1/locks", json!({})).await
    );
    Browser::new().open(&callback_url).await.expect_status(403);
    alice.open(&format!("{callback_url}0")).await.expect_status(403);
    alice.open(&format!("{callback_url}&iss=https://another.example")).await.expect_status(403);
    assert_eq!(alice.open(&callback_url).await.header("location"), Some("../v1/locks"));
    alice.open(&callback_url).await.expect_status(403);

    let lock_id = request_approval(
        &create_token_client(&first_gateway, &obtain_tokens(&alice, &first_gateway).await),
        json!({}),
    )
    .await;
    let decision = json!({ "lockId": lock_id, "decision": "approve" });
    let alice = alice.client(&first_gateway.origin);
    alice.get("/v1/grants").await.expect_status(403);
    assert_contains(
        alice.post("/v1/locks", &decision).await.expect_error(403, "ineligible_approver"),
        "independent",
    );
    let (bob, _) = sign_in(&provider, &first_gateway, json!({ "sub": "bob" })).await;
    assert_contains(
        bob.client(&first_gateway.origin).post("/v1/locks", &decision).await.expect_status(200),
        "bob",
    );
}

#[tokio::test]
async fn id_token_must_match_the_attempt_and_identify_a_human() {
    let (provider, _mock, environment) = create_sso_environment().await;
    let gateway = environment.serve().await;
    let cases = [
        json!({ "nonce": "another" }),
        json!({ "nonce": null }),
        json!({ "aud": AUDIENCE }),
        json!({ "groups": ["bots"] }),
        json!({ "sub": "agt_main" }),
    ];
    for claims in cases {
        let (browser, response) = sign_in(&provider, &gateway, claims).await;
        assert!(matches!(response.status, 401 | 403), "{response:?}");
        browser.client(&gateway.origin).get("/v1/locks").await.expect_status(401);
    }
}

#[tokio::test]
async fn suspending_a_template_principal_blocks_the_clients_of_its_subjects() {
    let (provider, _mock, environment) = create_sso_environment().await;
    let gateway = environment.serve().await;
    let (alice, _) = sign_in(&provider, &gateway, json!({})).await;
    let client = create_token_client(&gateway, &obtain_tokens(&alice, &gateway).await);
    gateway
        .human()
        .post("/v1/suspensions", json!({ "principal": "human.staff" }))
        .await
        .expect_status(200);
    client.call_tool("up__write", json!({})).await.expect_refusal_code("denied", "suspended");
    alice.client(&gateway.origin).get("/v1/locks").await.expect_status(403);
    sign_in(&provider, &gateway, json!({})).await.1.expect_status(403);
}

#[tokio::test]
async fn maximum_length_state_is_preserved_through_provider_sign_in() {
    let (provider, _mock, environment) = create_sso_environment().await;
    let gateway = environment.serve().await;
    let state = format!("a;b,c {}", "s".repeat(3_994));
    let alice = Browser::new();
    let url =
        OAuthClient::register(&gateway).await.build_authorize_url(&gateway, &[("state", &state)]);
    let next = url.strip_prefix(&gateway.origin).unwrap();

    // Each attempt leaves cookies behind, which must not be appended to the next attempt's state.
    for next in [next, &format!("/{}", "x".repeat(3_899)), "/short", next] {
        begin_sign_in(&provider, &alice, &gateway, &format!("/{}", "y".repeat(7_000)), json!({}))
            .await;
        let callback_url = begin_sign_in(&provider, &alice, &gateway, next, json!({})).await;
        let callback_response = alice.open(&format!("{}{callback_url}", gateway.origin)).await;
        assert_eq!(callback_response.header("location"), Some(&*format!("..{next}")));
    }
    let page = alice.open(&url).await;
    let consent_response =
        alice.submit_form(&page, &url, "authorize", &[("principal", "agt_main")]).await;
    assert_eq!(get_redirect_param(&consent_response, "state"), state);

    let refused = alice.open(&build_provider_url(&gateway, &"x".repeat(8_000))).await;
    assert_eq!(refused.status, 422);
    assert_eq!(refused.header("set-cookie"), None);
    assert_contains(refused.text, "too long");
}

#[tokio::test]
async fn log_only_session_stores_the_provider_token() {
    let (provider, _mock, environment) = create_sso_environment().await;
    let gateway = environment.with_variable("GATEWAY_STORE", "log").serve().await;
    let (alice, _) = sign_in(&provider, &gateway, json!({})).await;
    let session = alice.client(&gateway.origin).get("/oauth/session").await.expect_status(200);
    assert_eq!(session["roles"], json!(["approver"]));
}
