//! `connect`: authorizes the gateway at an OAuth server, through a browser and a loopback port.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::terminal::print_line;
use super::workspace::Workspace;
use crate::features::upstream_accounts::{AccountRef, begin_connection, finish_connection};
use crate::ledger::Actor;
use crate::runtime::HostMode;
use crate::upstream::oauth_client::{Callback, PendingAuthorization};

const CALLBACK_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    server: String,
    /// For a preset client, the port of its redirect URI, `http://127.0.0.1:PORT/callback` [default: any]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Whose account, if several organisations may use the server [default: the first]
    #[arg(long)]
    org: Option<String>,
    /// With `perUser`, the person whose account it is. Without one, it serves only `lock`
    #[arg(long = "for", value_name = "PERSON")]
    user_id: Option<String>,
}

pub(super) async fn run_command(args: &Args, workspace: &Workspace) -> Result<()> {
    let context = workspace.start_instance(HostMode::Command)?.create_context();
    let settings = context.settings();
    let is_requested = |org: &str| args.org.as_deref().is_none_or(|requested| requested == org);
    let org = settings
        .list_orgs()
        .into_iter()
        .find(|org| settings.is_server_available(&args.server, org) && is_requested(org))
        .context("no such organisation may use that server")?;
    let account = AccountRef::new(&context, org, &args.server, args.user_id.as_deref())?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?;
    let redirect_url = format!("http://{}/callback", listener.local_addr()?);
    let (authorization, url) = begin_connection(&context, &account, redirect_url).await?;
    print_line("Open this in a browser on this machine:");
    print_line(url);
    let callback = wait_for_callback(listener, Arc::new(authorization.clone()));
    let callback = tokio::time::timeout(CALLBACK_TIMEOUT, callback)
        .await
        .context("timed out after 10 minutes waiting for the OAuth callback; run it again")??;
    finish_connection(&context, &account, &Actor::new_operator(), authorization, &callback).await?;
    print_line(format_args!("{} is connected; `governed-mcp lock` pins its tools", args.server));
    Ok(())
}

/// Serves each connection in its own task, because a browser opens connections that it never uses.
async fn wait_for_callback(
    listener: TcpListener,
    authorization: Arc<PendingAuthorization>,
) -> io::Result<Callback> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, _) = accepted?;
                connections.spawn(serve_connection(stream, Arc::clone(&authorization)));
            }
            Some(finished) = connections.join_next() => {
                if let Ok(Some(callback)) = finished {
                    return Ok(callback);
                }
            }
        }
    }
}

/// Serves one request, and returns its query if that is the callback of `authorization`.
async fn serve_connection(
    stream: TcpStream,
    authorization: Arc<PendingAuthorization>,
) -> Option<Callback> {
    let received_callback = Mutex::new(None);
    let service = service_fn(|request: Request<_>| {
        let callback = serde_urlencoded::from_str(request.uri().query().unwrap_or(""))
            .ok()
            .filter(|callback| authorization.matches_callback(callback));
        let (status, text) = if callback.is_some() {
            (StatusCode::OK, "Go back to the terminal.")
        } else {
            (StatusCode::NOT_FOUND, "")
        };
        *received_callback.lock() = callback;
        let mut response = Response::new(Full::<Bytes>::from(text));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, !>(response))
    });
    // The callback is valid even if the browser does not receive the response.
    _ = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await;
    received_callback.into_inner()
}
