//! The Lambda Runtime API, delivering function URL events one at a time.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::launch::{Launch, Started};
use crate::protocol::connection::{Connection, Server};
use crate::protocol::expected::format_excerpt;
use crate::protocol::request::{FIRST_ID, Request};
use crate::system::process::Process;

const DOMAIN: &str = "benchmark.lambda-url.example";
const INVOCATION_HEADERS: &str = "lambda-runtime-aws-request-id: i1\r\n\
    lambda-runtime-deadline-ms: 4102444800000\r\n\
    lambda-runtime-invoked-function-arn: arn:aws:lambda:us-east-1:000000000000:function:mcp\r\n";

#[derive(Debug)]
pub(crate) struct Client {
    api: Arc<RuntimeApi>,
    results: mpsc::UnboundedReceiver<Bytes>,
}

#[derive(Debug)]
struct RuntimeApi {
    event: String,
    /// One permit for each event that the function has yet to fetch.
    pending: Semaphore,
    results: mpsc::UnboundedSender<Bytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    status_code: u16,
    body: String,
    is_base64_encoded: bool,
}

/// Does not wait for readiness: the function's first `/next` fetches the first event.
pub(super) fn start(mut launch: Launch) -> Result<Started<Client>> {
    let (sender, results) = mpsc::unbounded_channel();
    let api = Arc::new(RuntimeApi {
        event: build_event(&launch.request).to_string(),
        pending: Semaphore::new(0),
        results: sender,
    });
    let server = Server::bind(None)?;
    launch
        .command
        .env("AWS_LAMBDA_RUNTIME_API", server.address.to_string())
        .env("AWS_LAMBDA_FUNCTION_NAME", "mcp")
        .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128")
        .env("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST");

    let shared_api = Arc::clone(&api);
    let mut host_tasks = JoinSet::new();
    host_tasks.spawn(
        server.serve(move |connection| Arc::clone(&shared_api).handle_connection(connection)),
    );
    let process = Process::spawn(launch.command, launch.cores)?;
    let client = Client { api, results };
    Ok(Started { process, clients: vec![client], host_tasks })
}

impl Client {
    pub(super) async fn send_request(&mut self) -> Result<Bytes> {
        self.api.pending.add_permits(1);
        let result = self.results.recv().await.context("the API has stopped")?;
        let describe_failure = || format!("the invocation failed: {}", format_excerpt(&result));
        let response: Response = serde_json::from_slice(&result).with_context(describe_failure)?;
        ensure!(response.status_code == 200, describe_failure());
        Ok(if response.is_base64_encoded {
            BASE64_STANDARD.decode(response.body)?.into()
        } else {
            response.body.into()
        })
    }
}

impl RuntimeApi {
    async fn handle_connection(self: Arc<Self>, mut connection: Connection) -> Result<()> {
        loop {
            let request = connection.receive().await?;
            if request.get_path_or_status()?.ends_with("/next") {
                self.pending.acquire().await?.forget();
                connection.respond("200 OK", INVOCATION_HEADERS, &self.event).await?;
            } else {
                // The body is a response or an error; `Client::send_request` distinguishes them.
                connection.respond("202 Accepted", "", "").await?;
                self.results.send(request.body)?;
            }
        }
    }
}

fn build_event(request: &Request) -> Value {
    let host = ("host".to_owned(), DOMAIN.to_owned());
    let headers: Value = request.headers.iter().cloned().chain([host]).collect();
    json!({
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": "/mcp",
        "rawQueryString": "",
        "headers": headers,
        "requestContext": {
            "domainName": DOMAIN,
            "stage": "$default",
            "timeEpoch": 0,
            "http": { "method": "POST", "path": "/mcp" },
        },
        "body": request.format_body(FIRST_ID),
        "isBase64Encoded": false,
    })
}
