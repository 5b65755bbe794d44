//! Runs a handler for each input line, with cancellation and graceful shutdown.

use std::io;
use std::pin::pin;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::input::{Line, read_lines};
use super::output::write_lines;
use crate::memory::Buffer;
use crate::protocol::Message;
use crate::server::host::signal::ShutdownSignals;

/// With this many requests in flight, no further input is read.
const MAX_IN_FLIGHT: usize = 1_024;
/// With this many messages unwritten, a request waits before it sends another.
const MAX_QUEUED_MESSAGES: usize = 64;
const MAX_QUEUED_NOTIFICATIONS: usize = 16;
const NOTIFICATION_SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// The senders that cancel the requests in flight, by the JSON text of the request's id.
#[derive(Default)]
struct Cancellations(HashMap<String, oneshot::Sender<()>>);

/// Serves until the input ends or a signal arrives, and then until every request has completed or a
/// second signal arrives. `handle_line` gets a line and a channel for notifications, which closes if
/// the request is cancelled.
pub(crate) async fn run<F>(handle_line: impl Fn(Line, mpsc::Sender<Buffer>) -> F) -> io::Result<()>
where
    F: Future<Output = Buffer> + Send + 'static,
{
    let mut signals = ShutdownSignals::new()?;
    let (shutdown_sender, shutdown) = watch::channel(false);
    let mut serving = pin!(serve_lines(handle_line, shutdown));
    if let Some(result) = signals.run_until_signal(&mut serving).await {
        return result;
    }
    shutdown_sender.send_replace(true);
    signals.run_until_signal(serving).await.unwrap_or(Ok(()))
}

async fn serve_lines<F>(
    handle_line: impl Fn(Line, mpsc::Sender<Buffer>) -> F,
    mut shutdown: watch::Receiver<bool>,
) -> io::Result<()>
where
    F: Future<Output = Buffer> + Send + 'static,
{
    let (output, queued_messages) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let writer = tokio::spawn(write_lines(queued_messages, shutdown.clone()));
    let mut lines = pin!(read_lines().take_until(shutdown.changed()));
    let mut requests = JoinSet::new();
    let mut cancellations = Cancellations::default();
    let mut read_result = Ok(());
    while let Some(line) = lines.next().await {
        let line = match line {
            Err(error) => {
                read_result = Err(error);
                break;
            }
            Ok(Line::Message(message)) if message.trim_ascii().is_empty() => continue,
            Ok(line) => line,
        };
        cancellations.remove_completed(requests.len());
        let cancelled = cancellations.process_line(&line);
        while requests.try_join_next().is_some() {}
        if requests.len() >= MAX_IN_FLIGHT {
            requests.join_next().await;
        }
        let (sender, notifications) = mpsc::channel(MAX_QUEUED_NOTIFICATIONS);
        let work = Box::pin(handle_line(line, sender));
        requests.spawn(run_request(work, notifications, cancelled, output.clone()));
    }
    while requests.join_next().await.is_some() {}
    drop(output);
    writer.await?;
    read_result
}

impl Cancellations {
    /// Registers `line` if it is a request, or cancels its target if it is `notifications/cancelled`.
    /// The returned receiver gets a value if `line` itself is cancelled later.
    fn process_line(&mut self, line: &Line) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let Line::Message(bytes) = line else { return receiver };
        match serde_json::from_slice(bytes) {
            Ok(Message { id: Some(id), .. }) => _ = self.0.insert(id.get().to_owned(), sender),
            Ok(Message { method: Some(method), params: Some(params), .. })
                if method.0 == "notifications/cancelled" =>
            {
                if let Some(id) = params.get("requestId")
                    && let Some(target) = self.0.remove(id.get())
                {
                    _ = target.send(());
                }
            }
            _ => {}
        }
        receiver
    }

    /// Scans only when most entries are stale, so that the amortized cost for each line is constant.
    fn remove_completed(&mut self, in_flight_count: usize) {
        if self.0.len() > 2 * in_flight_count + 16 {
            self.0.retain(|_, sender| !sender.is_closed());
        }
    }
}

/// After a cancellation nothing more is written for the request, but `work` runs to completion.
async fn run_request(
    work: impl Future<Output = Buffer>,
    notifications: mpsc::Receiver<Buffer>,
    cancelled: oneshot::Receiver<()>,
    output: mpsc::Sender<Buffer>,
) {
    let output = &output;
    let forward_until_cancelled = async move {
        tokio::select! {
            biased;
            Ok(()) = cancelled => true,
            () = forward_notifications(notifications, output) => false,
        }
    };
    let (reply, is_cancelled) = tokio::join!(work, forward_until_cancelled);
    if !is_cancelled && !reply.bytes.is_empty() {
        _ = output.send(reply).await;
    }
}

/// Drops notifications while the client is not reading. Waiting for it would make the call time out
/// although its result is available.
async fn forward_notifications(
    mut notifications: mpsc::Receiver<Buffer>,
    output: &mpsc::Sender<Buffer>,
) {
    let mut is_client_reading = true;
    while let Some(notification) = notifications.recv().await {
        is_client_reading = if is_client_reading {
            output.send_timeout(notification, NOTIFICATION_SEND_TIMEOUT).await.is_ok()
        } else {
            output.try_send(notification).is_ok()
        };
    }
}
