//! OAuth connections from the gateway to upstream servers.

mod links;
mod modes;
mod provider;
mod scopes;
mod storage;
mod token_refresh;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use self::provider::{CLIENT_SECRET, Provider};
use crate::support::{
    Browser, Client, GatewayProcess, ProtocolMode, TestEnvironment, TestResponse,
    config_with_upstream, obtain_access_token, sha256_hex,
};

/// The key of `human.two`, who has no role.
const SECOND_HUMAN_KEY: &str = "wire-test-second-human-key";

fn build_oauth_config(provider: &Provider, oauth: Value) -> Value {
    let mut config = config_with_upstream(&provider.server);
    config["mcpServers"]["up"]["oauth"] = oauth;
    config["rules"] = json!([{ "tools": ["up:write"], "mode": "required" }]);
    config["approvals"] = json!({ "waitTimeoutMs": 0 });
    config["principals"].as_array_mut().unwrap().push(json!({
        "id": "human.two", "kind": "human", "orgId": "org_a", "keySha256": sha256_hex(SECOND_HUMAN_KEY), "delegates": ["agt_main"],
    }));
    config
}

fn build_preset_client(mode: &str) -> Value {
    json!({ "mode": mode, "clientId": "preset", "clientSecretEnv": "UP_SECRET" })
}

async fn create_unconnected_environment(
    protocol_mode: ProtocolMode,
    oauth: Value,
) -> (Provider, TestEnvironment) {
    let provider = Provider::new(protocol_mode).await;
    let environment = TestEnvironment::new(&build_oauth_config(&provider, oauth))
        .with_variable("UP_SECRET", CLIENT_SECRET);
    (provider, environment.with_database().await)
}

/// Connects the account `operator` and writes the lockfile with it.
async fn create_locked_environment(mode: &str) -> (Provider, TestEnvironment) {
    let (provider, environment) =
        create_unconnected_environment(ProtocolMode::Modern, json!({ "mode": mode })).await;
    connect_in_terminal(&provider, &environment, "operator", &[]).await;
    (provider, environment.with_lockfile().await)
}

async fn connect_in_terminal(
    provider: &Provider,
    environment: &TestEnvironment,
    account: &str,
    options: &[&str],
) {
    let mut command = environment.build_cli_command();
    command.args(["connect", "up"]).args(options).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next_line().await.unwrap();
    let callback_url =
        provider.grant_authorization(&lines.next_line().await.unwrap().unwrap(), account);
    let browser = Browser::new();
    assert_eq!(browser.open(&callback_url.replace("state=", "state=0")).await.status, 404);
    assert_eq!(browser.open(&callback_url).await.status, 200);
    assert!(child.wait().await.unwrap().success());
}

/// Opens `link` as the human with `key` and authorizes `account`. Returns the callback URL unvisited.
async fn begin_connection(
    provider: &Provider,
    link: &str,
    key: &str,
    account: &str,
) -> (Browser, String) {
    let browser = Browser::new();
    let page = browser.sign_in(link, key).await;
    let redirect = browser.submit_form(&page, link, "connect", &[]).await;
    let url = redirect.header("location").unwrap_or_else(|| panic!("no redirect: {redirect:?}"));
    (browser, provider.grant_authorization(url, account))
}

async fn complete_connection(provider: &Provider, link: &str, key: &str, account: &str) {
    let (browser, callback_url) = begin_connection(provider, link, key, account).await;
    browser.open(&callback_url).await.expect_status(200);
}

async fn call_echo(client: &Client) -> TestResponse {
    client.call_tool("up__echo", json!({})).await
}

/// Asserts that a call is denied and returns the connection link in the denial.
async fn fetch_connect_link(client: &Client) -> String {
    call_echo(client).await.expect_refusal("denied")["url"].as_str().unwrap().to_owned()
}

/// Makes a call and returns the account whose token the upstream received.
async fn find_calling_account(provider: &Provider, client: &Client) -> String {
    call_echo(client).await.output();
    let token = provider.last_token();
    provider.state().access_tokens[&token].clone()
}

/// Returns a client for `agt_main`, acting on behalf of the human with `key`.
async fn create_delegated_agent(gateway: &GatewayProcess, key: &str) -> Client {
    gateway.client(&obtain_access_token(gateway, key, "agt_main").await)
}

async fn list_connections(gateway: &GatewayProcess) -> Vec<Value> {
    let body = gateway.human().get("/v1/connections").await.expect_status(200);
    body["connections"].as_array().unwrap().clone()
}
