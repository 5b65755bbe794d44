//! Checks whether each upstream responds, and whether its definitions match the lockfile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use crate::config::ServerConfig;
use crate::error::RequestError;
use crate::features::upstream_accounts::load_operator_values;
use crate::runtime::{RequestContext, Snapshot, get_server, get_server_with_values};
use crate::upstream::{ChangeKind, Server, UpstreamError};

/// Below the request timeout of AWS API Gateway.
const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServerHealth {
    name: String,
    status: ServerStatus,
    /// The number of pinned tools.
    tools: usize,
    latency_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// `null` if the server's definitions were not fetched.
    drift: Option<ServerDrift>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ServerStatus {
    Ok,
    Drifted,
    Down,
    Disabled,
}

/// The names of the definitions that differ from the lockfile.
#[derive(Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
struct ServerDrift {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum HealthError {
    #[error(transparent)]
    Disabled(#[from] RequestError),
    #[error("it {0}")]
    Down(#[from] UpstreamError),
}

/// Checks all servers of `org` concurrently.
pub(super) async fn check_servers(context: &RequestContext, org: &str) -> Vec<ServerHealth> {
    let mut checks = Vec::new();
    for (name, config) in context.settings().list_enabled_servers() {
        if config.is_available_to(org) {
            checks.push(check_server(context, name, config, org));
        }
    }
    join_all(checks).await
}

async fn check_server(
    context: &RequestContext,
    name: &str,
    config: &ServerConfig,
    org: &str,
) -> ServerHealth {
    let started_at = Instant::now();
    let result: Result<_, HealthError> = async {
        let server = get_operator_server(context, name, config, org).await?;
        let drift = timeout(HEALTH_CHECK_TIMEOUT, fetch_drift(&context.snapshot, name, &server));
        Ok(drift.await.map_err(|_| UpstreamError::DeadlineExceeded(HEALTH_CHECK_TIMEOUT))??)
    }
    .await;
    let status = match &result {
        Ok(Some(drift)) if *drift != ServerDrift::default() => ServerStatus::Drifted,
        Ok(_) => ServerStatus::Ok,
        Err(HealthError::Down(_)) => ServerStatus::Down,
        Err(HealthError::Disabled(_)) => ServerStatus::Disabled,
    };
    ServerHealth {
        name: name.to_owned(),
        status,
        tools: context.catalog().get_server_tools(name).len(),
        latency_ms: started_at.elapsed().as_millis(),
        error: result.as_ref().err().map(ToString::to_string),
        drift: result.ok().flatten(),
    }
}

/// Returns the server with the credentials of `org`, never those of a user.
async fn get_operator_server(
    context: &RequestContext,
    name: &str,
    config: &ServerConfig,
    org: &str,
) -> Result<Arc<Server>, RequestError> {
    if config.oauth.is_none() {
        return get_server(context, name, org, None).await;
    }
    let values = load_operator_values(context, name, org).await?;
    Ok(get_server_with_values(context, name, org, values)?)
}

/// Returns `None` if `server` is reachable but this host cannot fetch its definitions.
async fn fetch_drift(
    snapshot: &Snapshot,
    name: &str,
    server: &Server,
) -> Result<Option<ServerDrift>, UpstreamError> {
    let upstream_context = &snapshot.upstreams.context;
    server.check_reachable().await?;
    if !server.can_fetch_definitions(upstream_context) {
        return Ok(None);
    }
    let definitions = server.fetch_definitions(upstream_context).await?;
    let mut drift = ServerDrift::default();
    for change in definitions.list_drift(snapshot.catalog.get_pinned_server(name)) {
        let names = match change.kind {
            ChangeKind::Added => &mut drift.added,
            ChangeKind::Changed => &mut drift.changed,
            ChangeKind::Removed => &mut drift.removed,
        };
        names.push(change.section.format_key(&change.pin.name));
    }
    Ok(Some(drift))
}
