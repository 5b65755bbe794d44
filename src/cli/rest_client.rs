//! Calls `/v1` routes with a human's key, on a deployment or on an in-process gateway. A command
//! therefore has no logic of its own, and no permission that the routes do not grant.

use std::fmt::Display;
use std::io::{self, IsTerminal, Stdin};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{Method, Response, StatusCode};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::remote::{GatewayRequest, RemoteGateway, check_response};
use super::terminal::print_table;
use super::workspace::Workspace;
use crate::auth::{HUMAN_KEY_VARIABLE, demo};
use crate::runtime::HostMode;
use crate::server::http::{LocalPlatform, Service};

#[derive(Debug, clap::Args)]
pub(super) struct TargetArgs {
    /// Act on this deployment instead of the local store
    #[arg(long, global = true, value_name = "URL")]
    pub(super) remote: Option<String>,
}

pub(super) struct RestClient {
    target: Target,
    key: SecretString,
}

enum Target {
    Local(&'static Service),
    Remote(RemoteGateway),
}

impl RestClient {
    pub(super) fn new(args: &TargetArgs, workspace: &Workspace) -> Result<Self> {
        let mut demo_key = None;
        let target = if let Some(url) = &args.remote {
            Target::Remote(RemoteGateway::new(url, workspace.env)?)
        } else {
            let instance = workspace.start_instance(HostMode::Command)?;
            if instance.runtime.is_demo {
                demo_key = demo::get_key(HUMAN_KEY_VARIABLE);
            }
            let files = workspace.source.embedded;
            Target::Local(Service::new(Ok(Arc::new(instance)), HostMode::Loopback, files))
        };
        let configured_key =
            workspace.env.get(HUMAN_KEY_VARIABLE).filter(|key| !key.starts_with("sha256:"));
        let key = match configured_key.as_deref().or(demo_key) {
            Some(key) => key.into(),
            None => read_secret("A human's key", read_first_line)?,
        };
        Ok(Self { target, key })
    }

    /// `path` is relative to `/v1/`. Fails unless the status is 200.
    pub(super) async fn send_request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Response<Bytes>> {
        let path = format!("/v1/{path}");
        let request =
            GatewayRequest { method, path: &path, key: Some(&self.key), headers: &[], body };
        let response = match &self.target {
            Target::Remote(remote) => remote.send_request(request).await?,
            Target::Local(service) => {
                let request = request.to_http_request("", &[])?;
                let (head, body) = service.handle(request, &LocalPlatform).await.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?;
                Response::from_parts(head, body.to_bytes())
            }
        };
        check_response(&response, StatusCode::OK, "")?;
        Ok(response)
    }

    pub(super) async fn request_json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        let response = self.send_request(method, path, body).await?;
        serde_json::from_slice(response.body())
            .context("the response is not from the gateway; check the URL")
    }

    pub(super) async fn post_json(&self, path: &str, body: Value) -> Result<Value> {
        self.request_json(Method::POST, path, Some(body)).await
    }

    pub(super) async fn delete_resource(&self, path: &str, body: Option<Value>) -> Result<Value> {
        self.request_json(Method::DELETE, path, body).await
    }

    /// Prints the members `columns` of each item of the list at `path`.
    pub(super) async fn print_list<const N: usize>(
        &self,
        path: &str,
        columns: [&str; N],
    ) -> Result<()> {
        let response: Value = self.request_json(Method::GET, path, None).await?;
        let list = response.as_object().and_then(|body| body.values().find_map(Value::as_array));
        let format_row = |item| columns.map(|column| format_member(item, column));
        print_table(columns, list.into_iter().flatten().map(format_row));
        Ok(())
    }
}

/// Returns the member `key` of `object` for display: a string without quotes, and `null` as empty.
pub(super) fn format_member(object: &Value, key: &str) -> String {
    match object.get(key) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

pub(super) fn encode_path_segment(name: &str) -> impl Display {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}

/// Prompts without echo on a terminal, and otherwise calls `read_piped`. A secret is never taken from
/// an argument, which other users and the shell's history could read.
pub(super) fn read_secret(
    prompt: &str,
    read_piped: fn(Stdin) -> io::Result<String>,
) -> Result<SecretString> {
    let input = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("{prompt}: "))?
    } else {
        read_piped(io::stdin())?
    };
    let secret = input.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() {
        bail!("{prompt} is needed; type it, or send it on standard input");
    }
    Ok(secret.into())
}

fn read_first_line(input: Stdin) -> io::Result<String> {
    input.lines().next().unwrap_or(Ok(String::new()))
}
