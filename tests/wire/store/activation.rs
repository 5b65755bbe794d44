//! The ledger records the active config, and shows each organisation only its own part.

use serde_json::{Value, json};

use super::approvals::{create_environment, request_approval};
use super::create_store_environment;
use crate::support::{MockServer, TestEnvironment, config_with_upstream};

#[tokio::test]
async fn rollback_is_recorded_and_a_restart_is_not() {
    let (mock, environment) = create_store_environment().await;
    let first_config = config_with_upstream(&mock);
    let mut second_config = first_config.clone();
    second_config["default"] = json!("block");
    for config in [&first_config, &first_config, &second_config, &first_config] {
        environment.write_config(config);
        environment.serve().await.agent().get("/v1/capabilities").await.expect_status(200);
    }
    let records = environment.serve().await.fetch_records("event=config.activated").await;
    let records = records.as_array().unwrap().iter();
    let defaults: Vec<_> = records.map(|record| &record["inputs"]["default"]).collect();
    assert_eq!(defaults, ["passthrough", "block", "passthrough"]);
}

#[tokio::test]
async fn two_concurrently_active_configs_are_each_recorded_once() {
    let (mock, environment) = create_store_environment().await;
    let old_gateway = environment.serve().await;
    let mut config = config_with_upstream(&mock);
    config["default"] = json!("block");
    environment.write_config(&config);
    let new_gateway = environment.serve().await;
    for gateway in [&old_gateway, &new_gateway].repeat(5) {
        gateway.agent().get("/v1/capabilities").await.expect_status(200);
    }
    assert_eq!(
        new_gateway.fetch_records("event=config.activated").await.as_array().unwrap().len(),
        2
    );
}

/// Every name that belongs to the second organisation contains `rival`.
async fn create_two_organisations() -> (MockServer, TestEnvironment) {
    let (mock, environment) = create_environment(|config| {
        let url = config["mcpServers"]["up"]["url"].clone();
        config["mcpServers"] = json!({
            "up": { "url": url, "orgs": ["org_a", "org_rival"] },
            "rival": { "url": url, "orgs": ["org_rival"] },
            "rival2": { "url": url, "orgs": ["org_rival"], "prefix": "paused" },
            "paused": { "url": url, "orgs": ["org_a"], "disabled": true },
        });
        config["principals"].as_array_mut().unwrap().extend([
            json!({ "id": "agt_rival", "kind": "agent", "orgId": "org_rival", "scopes": ["a-rival-scope"] }),
            json!({ "id": "human.rival", "kind": "human", "orgId": "org_rival", "roles": ["approver"] }),
        ]);
        config["scopes"] = json!({
            "a-rival-scope": ["rival:*", "up:echo"], "unheld-rival": ["rival:echo", "echo_ping"], "reads": ["up:echo", "rival:echo"],
        });
        config["packs"] = json!({ "rival-pack": ["rival:*", "status"] });
        config["projects"] = json!({ "rival-project": { "servers": ["rival", "calc"], "prompt": "rival" } });
        config["rules"] = json!([
            { "tools": ["rival:write"], "policy": "rival-writes", "mode": "deny" },
            { "tools": ["up:write"], "when": "principal.orgId == 'org_rival'", "policy": "rival-only", "mode": "required" },
            { "tools": ["up:write", "rival:stall"], "when": "principal.id != 'agt_rival'", "mode": "required",
              "approvers": ["human.rival", "human.one"] },
            { "tools": ["up:stall", "rival:stall"], "mode": "required", "approvers": ["human.rival", "human.one"] },
            { "tools": ["up:echo"], "when": "principal.id.startsWith('rival-')", "mode": "deny" },
            { "tools": ["up:echo"], "mode": "autonomous",
              "spend": { "amountCents": "principal.orgId == 'org_rival' ? 50 : 100", "merchant": "https://shop.example" } },
            { "tools": ["paused:write"], "when": "principal.id == 'agt_main'", "mode": "deny" },
            { "tools": ["paused__write"], "policy": "rival-by-prefix", "mode": "deny" },
        ]);
        config["jwt"] = json!({
            "issuer": "https://login.example", "audience": "gateway", "secretEnv": "JWT_SECRET",
            "groups": { "rival-staff": "agt_rival", "staff": "agt_main" },
        });
    })
    .await;
    (mock, environment.with_variable("JWT_SECRET", &"j".repeat(40)))
}

#[tokio::test]
async fn no_route_shows_another_organisations_config() {
    let (_mock, environment) = create_two_organisations().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    request_approval(&agent, json!({})).await;

    let mut responses = vec![
        agent.list_tools(json!({ "mode": "full" })).await,
        agent.call_tool("context_need", json!({ "query": "zzzz" })).await,
        agent.call_tool("context_inspect", json!({})).await,
        gateway
            .human()
            .post("/v1/identities", json!({ "id": "new", "scopes": ["a-riva-scope"] }))
            .await,
    ];
    let routes = "audit audit/export capabilities context/packs context/tax locks principals projects upstreams";
    for route in routes.split(' ') {
        let response = gateway.human().get(&format!("/v1/{route}")).await;
        assert_eq!(response.status, 200, "{route}: {}", response.text);
        responses.push(response);
    }
    for response in responses {
        assert!(!response.text.contains("rival"), "{}", response.text);
    }

    let visible_config = gateway.fetch_records("event=config.activated").await[0]["inputs"].take();
    assert_eq!(visible_config["rules"][0], Value::Null);
    let shared_rule =
        json!({ "tools": ["up:stall"], "mode": "required", "approvers": ["human.one"] });
    assert_eq!(visible_config["rules"][3], shared_rule);
    assert_eq!(visible_config["rules"][6]["when"], "principal.id == 'agt_main'");
    assert_eq!(visible_config["scopes"]["reads"], json!(["up:echo"]));
    assert_eq!(visible_config["jwt"]["groups"], json!({ "staff": "agt_main" }));
}
