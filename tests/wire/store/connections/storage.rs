//! Storing, listing and removing upstream accounts.

use serde_json::json;

use super::provider::{SECRET_MARKER, get_bearer_token};
use super::{
    SECOND_HUMAN_KEY, build_preset_client, call_echo, complete_connection, connect_in_terminal,
    create_delegated_agent, create_locked_environment, create_unconnected_environment,
    fetch_connect_link, find_calling_account, list_connections,
};
use crate::support::upstream::{create_json_response, create_response};
use crate::support::{GATEWAY_SECRET, HUMAN_KEY, ProtocolMode, assert_contains, get_column};

const NEW_SECRET: &str = "a-newer-secret-0123456789abcdef012345";

#[tokio::test]
async fn tokens_do_not_leak_even_if_the_upstream_echoes_them() {
    let (provider, environment) =
        create_unconnected_environment(ProtocolMode::Modern, build_preset_client("shared")).await;
    connect_in_terminal(&provider, &environment, "team", &[]).await;
    let environment = environment.with_lockfile().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let mut outputs = Vec::new();

    provider.state().access_tokens.clear();
    call_echo(&agent).await.output();
    provider.server.on_method(
        "tools/call",
        |request| match request.params()["arguments"]["message"].as_str() {
            Some("result") => create_json_response(request.build_result(
                json!({ "content": [{ "type": "text", "text": get_bearer_token(request) }] }),
            )),
            Some("error") => {
                create_json_response(request.build_error(-32000, get_bearer_token(request)))
            }
            Some("status") => {
                create_response(500, "text/plain", get_bearer_token(request).to_owned())
            }
            _ => create_response(401, "text/plain", get_bearer_token(request).to_owned()),
        },
    );
    provider.state().failure = Some((400, "invalid_request"));
    for message in ["result", "error", "status", "refresh"] {
        outputs.push(agent.call_tool("up__echo", json!({ "message": message })).await.text);
    }
    assert_contains(&outputs[3], "invalid_request");
    for path in ["/v1/connections", "/v1/upstreams", "/v1/credentials"] {
        outputs.push(gateway.human().get(path).await.expect_status(200).to_string());
    }
    let output = gateway.stop().await;
    outputs.extend([
        output.stdout,
        output.stderr,
        environment.export_ledger().await,
        environment.dump_store().await,
        environment.read_file("gateway.lock.json"),
    ]);
    for text in outputs {
        assert!(!text.contains(SECRET_MARKER), "{text}");
    }
}

#[tokio::test]
async fn only_admin_lists_and_removes_connections_with_effect_on_every_instance() {
    let (provider, environment) = create_locked_environment("perUser").await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let agent = create_delegated_agent(&second_gateway, SECOND_HUMAN_KEY).await;
    complete_connection(&provider, &fetch_connect_link(&agent).await, SECOND_HUMAN_KEY, "two")
        .await;
    assert_eq!(find_calling_account(&provider, &agent).await, "two");

    let connections = list_connections(&first_gateway).await;
    let user_connection =
        connections.iter().find(|connection| connection["person"] == "human.two").unwrap();
    assert_eq!(connections.len(), 2);
    assert_eq!(user_connection["server"], json!("up"));
    assert_eq!(user_connection["connectedBy"], json!("human.two"));
    let path = format!("/v1/connections/{}", user_connection["id"].as_str().unwrap());
    for client in [
        first_gateway.client(SECOND_HUMAN_KEY),
        create_delegated_agent(&first_gateway, HUMAN_KEY).await,
    ] {
        assert_eq!(client.get("/v1/connections").await.status, 403);
        assert_eq!(client.delete(&path).await.status, 403);
    }
    first_gateway.human().delete(&path).await.expect_status(200);
    assert_eq!(first_gateway.human().delete(&path).await.status, 404);
    fetch_connect_link(&agent).await;

    let records = first_gateway.fetch_records("event=connection.*").await;
    let mut actors = get_column(&records, "actor");
    actors.sort_unstable();
    assert_eq!(actors, ["human.one", "human.two", "operator"]);
}

#[tokio::test]
async fn ciphertext_decrypts_only_for_its_own_user() {
    let (provider, environment) = create_locked_environment("perUser").await;
    connect_in_terminal(&provider, &environment, "two", &["--for", "human.two"]).await;
    environment.execute_sql("UPDATE gmcp.items SET value = (SELECT value FROM gmcp.items WHERE kind = 'connection' AND value LIKE '%\"person\":null%') WHERE kind = 'connection'").await;
    fetch_connect_link(&create_delegated_agent(&environment.serve().await, SECOND_HUMAN_KEY).await)
        .await;
}

#[tokio::test]
async fn reencrypting_allows_removing_the_old_secret() {
    let (provider, environment) = create_locked_environment("shared").await;
    let environment = environment.with_variable("GATEWAY_SECRET", NEW_SECRET);
    fetch_connect_link(&environment.serve().await.agent()).await;

    let environment =
        environment.with_variable("GATEWAY_SECRET", &format!("{NEW_SECRET},{GATEWAY_SECRET}"));
    assert_contains(
        environment.run_cli(&["vault", "reencrypt"]).await.expect_success(),
        "1 entries",
    );
    let environment = environment.with_variable("GATEWAY_SECRET", NEW_SECRET);
    provider.state().access_tokens.clear();
    assert_eq!(
        find_calling_account(&provider, &environment.serve().await.agent()).await,
        "operator"
    );
}

#[tokio::test]
async fn removing_an_account_revokes_its_tokens_if_the_server_is_available() {
    for oauth in [json!({ "mode": "shared" }), build_preset_client("shared")] {
        let (provider, environment) =
            create_unconnected_environment(ProtocolMode::Modern, oauth).await;
        connect_in_terminal(&provider, &environment, "team", &[]).await;
        let environment = environment.with_lockfile().await;
        let gateway = environment.serve().await;
        for (failure, remaining_count) in [(None, 0), (Some((503, "down")), 1)] {
            if failure.is_some() {
                connect_in_terminal(&provider, &environment, "team", &[]).await;
            }
            provider.state().failure = failure;
            let id = list_connections(&gateway).await[0]["id"].as_str().unwrap().to_owned();
            let removed =
                gateway.human().delete(&format!("/v1/connections/{id}")).await.expect_status(200);
            assert_eq!(removed["id"], json!(id));
            assert_eq!(removed["revoked"], json!(remaining_count == 0));
            assert_eq!(list_connections(&gateway).await.len(), 0);
            let state = provider.state();
            assert_eq!(state.access_tokens.len(), remaining_count);
            assert_eq!(state.refresh_tokens.len(), remaining_count);
        }
    }
}
