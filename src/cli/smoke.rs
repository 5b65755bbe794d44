//! `smoke`: runs a directory's health check, and compares the deployment's config with the local one.

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Response, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::remote::{GatewayRequest, RemoteGateway, check_response};
use super::terminal::print_line;
use super::workspace::Workspace;
use crate::auth::{AGENT_KEY_VARIABLE, demo};
use crate::config::{Config, Env};
use crate::protocol::{GATEWAY, Revision};

const DIRECTORY_KEY_VARIABLE: &str = "GATEWAY_DIRECTORY_KEY";

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The deployment, with or without /mcp. The key is `GATEWAY_DIRECTORY_KEY`, or else `GATEWAY_AGENT_KEY`
    url: String,
}

pub(super) async fn run_command(args: &Args, workspace: &Workspace) -> Result<()> {
    let local_digest = Config::load(&workspace.source)?.get_digest().to_string();
    let remote = RemoteGateway::new(&args.url, workspace.env)?;

    let request = GatewayRequest {
        method: Method::GET,
        path: "/health",
        key: None,
        headers: &[],
        body: None,
    };
    let response = remote.send_request(request).await?;
    let health = check_step("health", &response, StatusCode::OK, "/configDigest")?;
    let key = select_key(&health, workspace.env).with_context(|| {
        format!("set {DIRECTORY_KEY_VARIABLE} or {AGENT_KEY_VARIABLE} to a key of the deployment")
    })?;
    check_mcp_endpoint(&remote, &key).await?;

    if health.get("configDigest").is_none_or(|digest| *digest != local_digest) {
        bail!(
            "the deployment works, but its config digest differs from the one here; deploy again, or run this where its config is"
        );
    }
    print_line("ok  the config digest matches");
    Ok(())
}

fn select_key(health: &Value, env: &Env) -> Option<SecretString> {
    if health.get("demo") == Some(&Value::Bool(true))
        && let Some(key) = demo::get_key(AGENT_KEY_VARIABLE)
    {
        return Some(key.into());
    }
    env.get_secret(DIRECTORY_KEY_VARIABLE).or_else(|| env.get_secret(AGENT_KEY_VARIABLE))
}

async fn check_mcp_endpoint(remote: &RemoteGateway, key: &SecretString) -> Result<()> {
    let revision = Revision::LATEST_LEGACY.as_str();
    let headers = [("mcp-protocol-version", revision)];
    let post_message = |key, message| {
        remote.send_request(GatewayRequest {
            method: Method::POST,
            path: "/mcp",
            key,
            headers: &headers,
            body: Some(message),
        })
    };

    let params = json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": GATEWAY });
    let initialize = build_rpc_request("initialize", &params);
    let response = post_message(None, initialize.clone()).await?;
    check_step("a request without a key is refused", &response, StatusCode::UNAUTHORIZED, "")?;

    let response = post_message(Some(key), initialize).await?;
    check_step("initialize", &response, StatusCode::OK, "/result/serverInfo")?;

    let initialized = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let response = post_message(Some(key), initialized).await?;
    check_step("notifications/initialized", &response, StatusCode::ACCEPTED, "")?;

    let response = post_message(Some(key), build_rpc_request("tools/list", &json!({}))).await?;
    let list = check_step("tools/list", &response, StatusCode::OK, "/result/tools/0")?;

    let tools = list.pointer("/result/tools").and_then(Value::as_array).into_iter().flatten();
    let mut tool_names = tools.filter_map(|tool| tool.get("name"));
    if tool_names.any(|name| name == "echo_ping" || name == "echo.ping") {
        let params = json!({ "name": "echo_ping", "arguments": {} });
        let response = post_message(Some(key), build_rpc_request("tools/call", &params)).await?;
        check_step("echo_ping", &response, StatusCode::OK, "/result/structuredContent/pong")?;
    }
    Ok(())
}

fn build_rpc_request(method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

/// Calls [`check_response`], and reports the result under the name `step`.
fn check_step(
    step: &str,
    response: &Response<Bytes>,
    expected_status: StatusCode,
    pointer: &str,
) -> Result<Value> {
    let body = check_response(response, expected_status, pointer)
        .map_err(|error| anyhow!("{step}: {error}"))?;
    print_line(format_args!("ok  {step}"));
    Ok(body)
}
