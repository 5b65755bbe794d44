//! One upstream of any kind, with its timeout, secret scrubbing and redaction.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::deadline::with_timeout;
use super::http::Endpoint;
use super::mcp::{ChildCommand, McpServer, OutgoingRequest};
use super::redact::{RedactionCounts, Redactor};
use super::scrub::Scrubber;
use super::{Reply, UpstreamCall, UpstreamConfigError, UpstreamContext, UpstreamError, openapi};
use crate::config::VaultValues;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it closes its sessions and child processes, so a call in flight holds a reference.
/// It may outlive the config version that it was built from.
#[derive(Debug)]
pub(crate) struct Server {
    pub(super) name: String,
    pub(super) kind: ServerKind,
    timeout: Duration,
    scrubber: Arc<Scrubber>,
    redactor: Redactor,
}

#[derive(Debug)]
pub(super) enum ServerKind {
    Mcp(Arc<McpServer>),
    OpenApi(Endpoint),
}

impl Server {
    /// Opens no connection and starts no process. Every setting that affects the returned server
    /// must also be a field of `ServerKey`.
    pub(crate) fn new(
        name: &str,
        context: &UpstreamContext,
        vault: &VaultValues,
    ) -> Result<Self, UpstreamConfigError> {
        let config = context
            .config
            .settings
            .mcp_servers
            .get(name)
            .ok_or(UpstreamConfigError::NotConfigured)?;
        let pinned = context.config.lockfile.servers().get(name);
        let scrubber;
        let kind = if config.command.is_some() {
            let command = ChildCommand::new(name, config, context, vault)?;
            if !config.expose_gateway_files {
                command.check_exposure(context)?;
            }
            scrubber = Arc::clone(&command.scrubber);
            ServerKind::Mcp(Arc::new(McpServer::from_command(command, config.shared, pinned)))
        } else {
            let endpoint = Endpoint::for_server(config, context, vault)?;
            scrubber = Arc::clone(&endpoint.scrubber);
            if config.openapi.is_some() {
                ServerKind::OpenApi(endpoint)
            } else {
                ServerKind::Mcp(Arc::new(McpServer::from_endpoint(endpoint, pinned)))
            }
        };
        Ok(Self {
            name: name.to_owned(),
            kind,
            timeout: config.timeout(),
            scrubber,
            redactor: Redactor::new(&config.redact),
        })
    }

    /// Counts the matches of the server's `redact` rules in `redactions`.
    pub(crate) async fn send(
        &self,
        call: &UpstreamCall<'_>,
        redactions: &RedactionCounts,
    ) -> Result<Reply, UpstreamError> {
        let filter = self.redactor.create_filter(redactions)?;
        let exchange = async {
            match &self.kind {
                ServerKind::Mcp(server) => {
                    let reply =
                        server.send_request(&OutgoingRequest::for_call(call, filter)).await?;
                    Ok(filter.redact_reply(reply))
                }
                ServerKind::OpenApi(endpoint) => {
                    Box::pin(openapi::call_operation(endpoint, call, filter)).await
                }
            }
        };
        let redact = |detail: &str| filter.redact_text(&self.scrubber.scrub_text(detail));
        tokio::select! {
            biased;
            result = with_timeout(self.timeout, call.forwarded.deadline, exchange) => {
                result.map_err(|error| error.redact_detail(redact))
            }
            () = call.forwarded.wait_for_cancellation() => Err(UpstreamError::Cancelled),
        }
    }

    pub(crate) async fn close(&self) {
        if let ServerKind::Mcp(server) = &self.kind {
            _ = tokio::time::timeout(CLOSE_TIMEOUT, server.close()).await;
        }
    }

    /// Applies the timeout and the scrubber to a request that the gateway makes for itself.
    pub(super) async fn run_internal_request<T>(
        &self,
        request: impl Future<Output = Result<T, UpstreamError>>,
    ) -> Result<T, UpstreamError> {
        let result = with_timeout(self.timeout, None, request).await;
        result.map_err(|error| self.scrubber.scrub_error(error))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let ServerKind::Mcp(server) = &self.kind
            && let Ok(runtime) = Handle::try_current()
        {
            let server = Arc::clone(server);
            runtime.spawn(async move { tokio::time::timeout(CLOSE_TIMEOUT, server.close()).await });
        }
    }
}
