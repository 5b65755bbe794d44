//! A program that exchanges JSON lines on its standard streams, which all clients share.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use memchr::memmem;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use super::launch::{Launch, Started};
use crate::protocol::expected::format_excerpt;
use crate::protocol::request::FIRST_ID;
use crate::system::process::Process;

const PIPE_CAPACITY: usize = 64 * 1024;

/// Response channels by JSON-RPC id. Each client has a unique id.
type ResponseSenders = HashMap<u16, mpsc::UnboundedSender<Result<Bytes>>>;

#[derive(Debug)]
pub(crate) struct Client {
    line: String,
    input: Arc<Mutex<pipe::Sender>>,
    channel: mpsc::UnboundedReceiver<Result<Bytes>>,
}

/// Does not wait for readiness: the first request waits in the pipe.
pub(super) fn start(mut launch: Launch) -> Result<Started<Client>> {
    let (stdin, input) = io::pipe()?;
    let (output, stdout) = io::pipe()?;
    launch.command.stdin(stdin).stdout(stdout);
    let input = Arc::new(Mutex::new(pipe::Sender::from_owned_fd(input.into())?));
    let output = pipe::Receiver::from_owned_fd(output.into())?;

    let mut senders = ResponseSenders::new();
    let mut clients = Vec::new();
    for id in FIRST_ID..=launch.connections {
        let (sender, channel) = mpsc::unbounded_channel();
        senders.insert(id, sender);
        clients.push(Client {
            line: launch.request.format_body(id) + "\n",
            input: Arc::clone(&input),
            channel,
        });
    }
    let mut host_tasks = JoinSet::new();
    host_tasks.spawn(route_responses(output, senders));
    let process = Process::spawn(launch.command, launch.cores)?;
    Ok(Started { process, clients, host_tasks })
}

impl Client {
    pub(super) async fn send_request(&mut self) -> Result<Bytes> {
        let line = self.line.as_bytes();
        self.input.lock().await.write_all(line).await?;
        self.channel.recv().await.context("the output was closed")?
    }
}

async fn route_responses(output: pipe::Receiver, senders: ResponseSenders) -> Result<()> {
    let mut output = BufReader::with_capacity(PIPE_CAPACITY, output);
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).await? > 0 {
        if let Some(channel) = parse_id(&line).and_then(|id| senders.get(&id)) {
            channel.send(Ok(Bytes::copy_from_slice(&line)))?;
        } else {
            for channel in senders.values() {
                channel.send(Err(anyhow!(
                    "a response has no known request id: {}",
                    format_excerpt(&line)
                )))?;
            }
        }
        line.clear();
    }
    Ok(())
}

/// Parses the first id in `line`, to avoid parsing the result that follows it.
fn parse_id(line: &[u8]) -> Option<u16> {
    let key = br#""id":"#;
    let rest = line.get(memmem::find(line, key)? + key.len()..)?;
    let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
