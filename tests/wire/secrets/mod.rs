//! Callers receive no secrets and none of the gateway's own files.

mod classification;
mod encodings;
mod eviction;
mod exposure;
mod gateway;

use serde_json::{Value, json};

use crate::support::{
    GatewayProcess, MockServer, ProtocolMode, TestEnvironment, config_with_upstream,
};

/// Creates an environment whose server `up` echoes its arguments and is configured with `headers`.
async fn create_environment(headers: Value) -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = headers;
    (mock, TestEnvironment::new(&config))
}

/// Returns what the agent receives when the server `up` returns `message`.
async fn echo_message(gateway: &GatewayProcess, message: &str) -> String {
    let response = gateway.agent().call_tool("up__echo", json!({ "message": message })).await;
    response.output()["message"].as_str().unwrap().to_owned()
}
