//! Keys, OAuth tokens, suspensions and upstream credentials.

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::Fixture;
use crate::support::browser::OAuthClient;
use crate::support::{HUMAN_KEY, OTHER_AGENT_KEY, get_column, wait_until};

/// The id of an upstream account covers its server's rendered URL, so this cannot vary.
const ACCOUNT_ADDRESS: &str = "127.0.0.1:25434";

#[tokio::test]
async fn minted_key_is_accepted_and_revoked_key_is_rejected() {
    let (fixture, gateway) = Fixture::serve().await;
    gateway.client(fixture.get_value("mintedKey")).call_tool("echo_ping", json!({})).await.output();
    gateway
        .client(fixture.get_value("revokedKey"))
        .get("/v1/capabilities")
        .await
        .expect_status(401);
    let identities = gateway.human().get("/v1/identities").await.expect_status(200);
    assert!(get_column(&identities["identities"], "id").contains(&"agt_minted"));
}

#[tokio::test]
async fn access_token_is_accepted_and_refresh_token_refreshes() {
    let (fixture, gateway) = Fixture::serve().await;
    gateway
        .client(fixture.get_value("accessToken"))
        .call_tool("up__echo", json!({}))
        .await
        .output();

    let oauth_client = OAuthClient { id: fixture.get_value("clientId").to_owned() };
    let tokens = json!({ "refresh_token": fixture.get_value("refreshToken") });
    let refreshed = oauth_client.refresh_tokens(&gateway, &tokens, &[]).await.expect_status(200);
    let client = gateway.client(refreshed["access_token"].as_str().unwrap());
    client.call_tool("up__echo", json!({})).await.output();
}

#[tokio::test]
async fn registered_client_gets_a_new_grant() {
    let (fixture, gateway) = Fixture::serve().await;
    let oauth_client = OAuthClient { id: fixture.get_value("clientId").to_owned() };
    oauth_client.obtain_tokens(&gateway, HUMAN_KEY, "agt_main").await;
}

#[tokio::test]
async fn suspension_applies_until_it_is_lifted() {
    let (fixture, gateway) = Fixture::serve().await;
    gateway
        .client(OTHER_AGENT_KEY)
        .call_tool("echo_ping", json!({}))
        .await
        .expect_refusal("denied");
    let path = format!("/v1/suspensions/{}", fixture.get_value("suspension"));
    gateway.human().delete(&path).await.expect_status(200);
    gateway.client(OTHER_AGENT_KEY).call_tool("echo_ping", json!({})).await.output();
}

#[tokio::test]
async fn vault_entry_decrypts() {
    let (fixture, gateway) = Fixture::serve().await;
    gateway.agent().call_tool("up__echo", json!({})).await.output();
    let calls = fixture.upstream.calls();
    assert_eq!(calls[0].header("authorization"), Some("Bearer golden-vault-value"));
}

#[tokio::test]
async fn upstream_account_sends_its_token() {
    let Fixture { environment, upstream, .. } = Fixture::restore().await;
    // A concurrent run of this test may hold the port.
    let listener = wait_until(async || TcpListener::bind(ACCOUNT_ADDRESS).await.ok()).await;
    let mock_address = upstream.origin().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((mut inbound, _)) = listener.accept().await {
            let mut outbound = TcpStream::connect(&mock_address).await.unwrap();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await
            });
        }
    });
    let environment =
        environment.with_variable("ACCOUNT_URL", &format!("http://{ACCOUNT_ADDRESS}/account"));

    environment.serve().await.agent().call_tool("account__echo", json!({})).await.output();
    let calls = upstream.calls();
    assert_eq!(calls[0].header("authorization"), Some("Bearer golden-upstream-access-token"));
}
