//! The gateway's OAuth authorization server and browser sign-in.

mod clients;
mod codes;
mod consent;
mod discovery;
mod forgery;
mod grants;
mod session;
mod sso;
mod subjects;
mod without_store;

use serde_json::{Value, json};

use super::approvals;
use crate::support::{Client, GatewayProcess, MockServer, TestEnvironment, TestResponse};

const PUBLIC_URL: &str = "https://gateway.example";
/// The key of `human.two`, an approver who may delegate only to `agt_other`.
const SECOND_HUMAN_KEY: &str = "wire-test-second-human-key";

/// Creates an environment in which `up__write` requires approval.
async fn create_environment(edit: impl FnOnce(&mut Value)) -> (MockServer, TestEnvironment) {
    let (mock, environment) = approvals::create_environment(|config| {
        config["publicUrl"] = json!(PUBLIC_URL);
        config["scopes"] = json!({ "read": ["up:echo"], "ping": ["echo_ping"] });
        config["principals"].as_array_mut().unwrap().push(json!({
            "id": "human.two", "kind": "human", "orgId": "org_a", "keyEnv": "SECOND_HUMAN_KEY",
            "roles": ["approver"], "delegates": ["agt_other"],
        }));
        edit(config);
    })
    .await;
    (mock, environment.with_variable("SECOND_HUMAN_KEY", SECOND_HUMAN_KEY))
}

async fn start_gateway() -> (MockServer, TestEnvironment, GatewayProcess) {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    (mock, environment, gateway)
}

fn create_token_client(gateway: &GatewayProcess, tokens: &Value) -> Client {
    gateway.client(tokens["access_token"].as_str().unwrap())
}

/// Returns the HTTP status of `tools/list`, which always checks the token against the store.
async fn fetch_token_status(gateway: &GatewayProcess, tokens: &Value) -> u16 {
    create_token_client(gateway, tokens).list_tools(json!({})).await.status
}

#[track_caller]
fn assert_error(response: TestResponse, error: &str) {
    assert_eq!(response.expect_status(400)["error"], error);
}
