//! Vercel's production handshake: HTTP, with lifecycle messages on a Unix socket.

use anyhow::{Result, ensure};
use memchr::memmem;
use tempfile::TempDir;
use tokio::io::{self, AsyncBufReadExt, BufReader};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use super::http::{Client, Endpoint};
use super::launch::{Launch, Started};
use crate::protocol::expected::format_excerpt;
use crate::system::process::Process;

/// These headers make the runtime report the end of each invocation, as in production.
const INVOCATION_HEADERS: [(&str, &str); 2] =
    [("x-vercel-internal-invocation-id", "i1"), ("x-vercel-internal-request-id", "1")];

pub(super) async fn start(mut launch: Launch) -> Result<Started<Client>> {
    for (name, value) in INVOCATION_HEADERS {
        launch.request.add_header(name, value);
    }
    let directory = TempDir::new()?;
    let socket = directory.path().join("ipc");
    let listener = UnixListener::bind(&socket)?;
    let endpoint = Endpoint::on_unused_port()?;
    launch
        .command
        .env("VERCEL_IPC_PATH", socket)
        .env("VERCEL_DEV_PORT", endpoint.address.port().to_string());
    let process = Process::spawn(launch.command, launch.cores)?;

    let mut messages = BufReader::new(listener.accept().await?.0);
    let mut first_message = Vec::new();
    messages.read_until(0, &mut first_message).await?;
    let started = memmem::find(&first_message, br#""server-started""#).is_some();
    ensure!(started, "expected `server-started`: {}", format_excerpt(&first_message));

    let mut host_tasks = JoinSet::new();
    host_tasks.spawn(async move {
        // Kept until the instance ends, so that cold-start times exclude its removal.
        let _directory = directory;
        // The runtime would block if nobody read its `end` messages.
        io::copy_buf(&mut messages, &mut io::sink()).await?;
        Ok(())
    });
    let clients = endpoint.connect(&launch.request, launch.connections).await?;
    Ok(Started { process, clients, host_tasks })
}
