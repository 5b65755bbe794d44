//! Which upstream account a call uses in each OAuth mode.

use futures_util::future::join_all;
use serde_json::json;

use super::provider::get_bearer_token;
use super::{
    SECOND_HUMAN_KEY, build_oauth_config, build_preset_client, call_echo, complete_connection,
    connect_in_terminal, create_delegated_agent, create_locked_environment,
    create_unconnected_environment, fetch_connect_link, find_calling_account,
};
use crate::support::upstream::RecordedRequest;
use crate::support::{HUMAN_KEY, ProtocolMode, assert_contains};

#[tokio::test]
async fn connect_enables_lock_and_all_callers_use_the_shared_account() {
    for (oauth, registration_count) in
        [(json!({ "mode": "shared" }), 1), (build_preset_client("shared"), 0)]
    {
        let (provider, environment) =
            create_unconnected_environment(ProtocolMode::Modern, oauth).await;
        assert_contains(
            environment.run_cli(&["lock"]).await.expect_failure(),
            "governed-mcp connect up",
        );
        assert_contains(
            environment.run_cli(&["connect", "down"]).await.expect_failure(),
            "no server of that name",
        );
        connect_in_terminal(&provider, &environment, "team", &[]).await;
        assert_eq!(provider.find_requests("/register").len(), registration_count);

        let environment = environment.with_lockfile().await;
        let gateway = environment.serve().await;
        for client in [gateway.agent(), create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await] {
            assert_eq!(find_calling_account(&provider, &client).await, "team");
        }
        assert_eq!(provider.count_refreshes(), 0);
    }
}

#[tokio::test]
async fn tokens_and_sessions_are_isolated_per_user() {
    let (provider, environment) =
        create_unconnected_environment(ProtocolMode::Legacy, json!({ "mode": "perUser" })).await;
    connect_in_terminal(&provider, &environment, "operator", &[]).await;
    let environment = environment.with_lockfile().await;
    let gateway = environment.serve().await;
    let first_agent = create_delegated_agent(&gateway, HUMAN_KEY).await;
    let second_agent = create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await;

    assert_contains(
        call_echo(&gateway.agent()).await.expect_refusal_code("denied", "account_not_connected"),
        "acts for nobody",
    );
    complete_connection(&provider, &fetch_connect_link(&first_agent).await, HUMAN_KEY, "one").await;
    let second_link = fetch_connect_link(&second_agent).await;
    assert_eq!(provider.server.call_count(), 0);
    complete_connection(&provider, &second_link, SECOND_HUMAN_KEY, "two").await;

    let callers = [(&first_agent, "one"), (&second_agent, "two")].into_iter().cycle().take(40);
    for response in join_all(
        callers.map(|(client, name)| client.call_tool("up__echo", json!({ "message": name }))),
    )
    .await
    {
        response.output();
    }
    let calls = provider.server.calls();
    for call in &calls {
        assert_eq!(
            call.params()["arguments"]["message"],
            *provider.state().access_tokens[get_bearer_token(call)]
        );
        let shares_session = |other: &&RecordedRequest| {
            other.header("mcp-session-id") == call.header("mcp-session-id")
        };
        assert!(
            calls
                .iter()
                .filter(shares_session)
                .all(|other| get_bearer_token(other) == get_bearer_token(call))
        );
    }
}

#[tokio::test]
async fn operator_can_connect_an_account_for_a_named_user() {
    let (provider, environment) = create_locked_environment("perUser").await;
    connect_in_terminal(&provider, &environment, "two", &["--for", "human.two"]).await;
    let gateway = environment.serve().await;
    assert_eq!(
        find_calling_account(&provider, &create_delegated_agent(&gateway, SECOND_HUMAN_KEY).await)
            .await,
        "two"
    );
    fetch_connect_link(&create_delegated_agent(&gateway, HUMAN_KEY).await).await;
}

#[tokio::test]
async fn client_credentials_need_no_user_and_no_store() {
    let (provider, environment) = create_unconnected_environment(
        ProtocolMode::Modern,
        build_preset_client("clientCredentials"),
    )
    .await;
    assert_contains(
        environment.run_cli(&["connect", "up"]).await.expect_failure(),
        "nothing to connect",
    );
    let environment = environment.with_variable("GATEWAY_STORE", "log").with_lockfile().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let token_request_count = provider.find_requests("scope=files").len();
    for response in join_all((0..20).map(|_| call_echo(&agent))).await {
        response.output();
    }
    assert_eq!(provider.find_requests("scope=files").len(), token_request_count + 1);

    provider.state().access_tokens.clear();
    assert_eq!(find_calling_account(&provider, &agent).await, "preset");

    let environment = environment.with_variable("UP_SECRET", "wrong");
    assert_contains(
        call_echo(&environment.serve().await.agent())
            .await
            .expect_refusal_code("unavailable", "upstream_oauth_failed"),
        "invalid_client",
    );
    let environment = environment.without_variable("UP_SECRET");
    assert_contains(
        call_echo(&environment.serve().await.agent())
            .await
            .expect_refusal_code("unavailable", "server_disabled"),
        "UP_SECRET",
    );
}

#[tokio::test]
async fn account_is_not_reused_after_the_url_client_or_mode_changes() {
    let (provider, environment) = create_locked_environment("shared").await;
    let mut other_url_config = build_oauth_config(&provider, json!({ "mode": "shared" }));
    other_url_config["mcpServers"]["up"]["url"] = json!(format!("{}/v2", provider.server.url));
    let other_issuer = json!({ "mode": "shared", "issuer": provider.server.origin() });
    let oauth_variants =
        [build_preset_client("shared"), other_issuer, json!({ "mode": "perUser" })];
    for config in oauth_variants
        .map(|oauth| build_oauth_config(&provider, oauth))
        .into_iter()
        .chain([other_url_config])
    {
        environment.write_config(&config);
        assert_contains(
            environment.run_cli(&["lock"]).await.expect_failure(),
            "no account is connected",
        );
    }
}
