//! An upstream that requires more scopes than the account has.

use serde_json::json;

use super::provider::Provider;
use super::{
    call_echo, connect_in_terminal, create_locked_environment, create_unconnected_environment,
    fetch_connect_link,
};
use crate::support::browser::get_redirect_param;
use crate::support::upstream::{create_response, with_header};
use crate::support::{Browser, HUMAN_KEY, ProtocolMode, assert_contains};

fn require_scope(provider: &Provider, scope: &'static str) {
    provider.server.on_method("tools/call", move |_| {
        let challenge = format!(r#"Bearer error="insufficient_scope", scope="{scope}""#);
        with_header(create_response(403, "text/plain", ""), "www-authenticate", &challenge)
    });
}

#[tokio::test]
async fn link_requests_missing_scopes_once_and_retains_granted_scopes() {
    let (provider, environment) = create_locked_environment("shared").await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    // Force a refresh on each call, which must preserve the scopes.
    provider.state().token_ttl_seconds = 0;
    for (missing_scopes, expected_scopes) in
        [("mail", "files mail"), ("files calendar", "files mail calendar")]
    {
        require_scope(&provider, missing_scopes);
        let browser = Browser::new();
        let link = fetch_connect_link(&agent).await;
        let page = browser.sign_in(&link, HUMAN_KEY).await;
        assert_contains(&page.text, expected_scopes);
        let redirect = browser.submit_form(&page, &link, "connect", &[]).await;
        assert_eq!(get_redirect_param(&redirect, "scope"), expected_scopes);
        browser
            .open(&provider.grant_authorization(redirect.header("location").unwrap(), "team"))
            .await
            .expect_status(200);

        // The scopes were already requested, so a second link would loop.
        assert_contains(
            call_echo(&agent).await.expect_refusal_code("upstream_error", "upstream_unauthorized"),
            missing_scopes,
        );
    }
}

#[tokio::test]
async fn configured_scopes_are_never_extended() {
    let oauth = json!({ "mode": "shared", "scopes": ["files"] });
    let (provider, environment) = create_unconnected_environment(ProtocolMode::Modern, oauth).await;
    connect_in_terminal(&provider, &environment, "team", &[]).await;
    let environment = environment.with_lockfile().await;
    require_scope(&provider, "admin");
    let refusal = call_echo(&environment.serve().await.agent())
        .await
        .expect_refusal_code("upstream_error", "upstream_unauthorized");
    assert_contains(&refusal, "`admin`");
    assert_eq!(refusal.get("url"), None);
}
