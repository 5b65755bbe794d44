//! `serve` and `stdio`. Standard output carries the ledger or the protocol, so all other output goes to
//! standard error.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::available_parallelism;

use anyhow::{Result, bail};
use secrecy::ExposeSecret;
use tokio::runtime::Builder;

use super::workspace::Workspace;
use crate::auth::{AGENT_KEY_VARIABLE, demo};
use crate::error::ErrorKind;
use crate::runtime::{HostMode, Instance, ReadOnlyContext};
use crate::server::host::local;
use crate::server::host::stdio::StdioServer;
use crate::server::http::Service;
use crate::{app, log};

#[derive(Debug, Default, clap::Args)]
pub(super) struct Args {
    /// The address to listen on [default: 127.0.0.1:7474, or PORT on loopback]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub(super) fn serve_http(args: Args, workspace: &Workspace) -> Result<()> {
    let listener = local::bind_listener(args.listen, workspace.env)?;
    let address = listener.local_addr()?;
    let host_mode = if address.ip().is_loopback() { HostMode::Loopback } else { HostMode::Network };
    let instance = start_server_instance(workspace, host_mode)?;
    let runtime = instance.runtime;
    runtime.platform_url.get_or_init(|| format!("http://{address}"));
    tracing::info!("{}", format_banner(address, &instance.create_context()));

    let has_one_core = available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut builder =
        if has_one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let service = Service::new(Ok(instance), host_mode, workspace.source.embedded);
    builder.enable_all().build()?.block_on(async {
        let result = local::run(listener, service).await;
        runtime.close().await;
        Ok(result?)
    })
}

pub(super) async fn serve_stdio(project: Option<String>, workspace: &Workspace) -> Result<()> {
    let instance = start_server_instance(workspace, HostMode::Stdio)?;
    let runtime = instance.runtime;
    let key = match workspace.env.get_secret(AGENT_KEY_VARIABLE) {
        Some(key) => Some(key.expose_secret().into()),
        None if runtime.is_demo => demo::get_key(AGENT_KEY_VARIABLE).map(Vec::from),
        None => None,
    };
    // `instance` must outlive `close`: dropping it would kill the upstreams instead of closing them.
    let server = match StdioServer::authenticate(Arc::clone(&instance), key, project).await {
        Err(error) if matches!(error.code.kind, ErrorKind::Unauthenticated(_)) => bail!(
            "stdio acts as the holder of {AGENT_KEY_VARIABLE}; set it to a principal's key (not its hash, nor a demo key)"
        ),
        result => result?,
    };
    let result = server.run().await;
    runtime.close().await;
    Ok(result?)
}

/// Also makes logging non-blocking, and logs the config's errors and warnings.
fn start_server_instance(workspace: &Workspace, host_mode: HostMode) -> Result<Arc<Instance>> {
    let instance = workspace.start_instance(host_mode)?;
    log::set_nonblocking();
    let context = instance.create_context();
    for warning in app::list_config_errors(&context)
        .into_iter()
        .chain(context.catalog().list_warnings().iter().map(ToString::to_string))
    {
        tracing::warn!("{warning}");
    }
    Ok(Arc::new(instance))
}

fn format_banner(address: SocketAddr, context: &ReadOnlyContext) -> String {
    let (key, note) = match demo::get_key(AGENT_KEY_VARIABLE) {
        Some(key) if context.is_demo() => {
            (key, "Demo mode: the published demo keys work. `governed-mcp init` makes real ones.")
        }
        _ => ("<GATEWAY_AGENT_KEY>", "Put in the key from .env or from your environment."),
    };
    format!(
        r#"governed-mcp {version}
  MCP      http://{address}/mcp
  Console  http://{address}/
  Health   http://{address}/health
  Ledger   {store}

Add it to an MCP client:
  {{"mcpServers": {{"governed": {{"type": "http", "url": "http://{address}/mcp",
    "headers": {{"Authorization": "Bearer {key}"}}}}}}}}

{note}"#,
        version = env!("CARGO_PKG_VERSION"),
        store = context.store_name(),
    )
}
