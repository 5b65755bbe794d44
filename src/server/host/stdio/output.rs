//! Writes messages to standard output, one on each line.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};

use crate::json;
use crate::memory::Buffer;

const MAX_WRITE_BYTES: usize = 256 << 10;
/// The timeout of each write after a shutdown signal.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Small messages that are ready at the same time share one write.
pub(super) async fn write_lines(
    mut messages: mpsc::Receiver<Buffer>,
    mut shutdown: watch::Receiver<bool>,
) {
    let mut stdout = tokio::io::stdout();
    while let Some(Buffer { bytes, reservation }) = messages.recv().await {
        let mut lines = json::into_line(bytes);
        let mut reservations = Vec::from_iter(reservation);
        while lines.len() < MAX_WRITE_BYTES
            && let Ok(message) = messages.try_recv()
        {
            lines.extend(json::into_line(message.bytes));
            reservations.extend(message.reservation);
        }
        for chunk in lines.chunks(MAX_WRITE_BYTES) {
            let write = async {
                stdout.write_all(chunk).await?;
                stdout.flush().await
            };
            let shutdown_timeout = async {
                _ = shutdown.wait_for(|&is_shutting_down| is_shutting_down).await;
                tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
            };
            tokio::select! {
                biased;
                // An error is ignored: a client that exits also closes the input, which ends the process.
                _ = write => {}
                () = shutdown_timeout => return,
            }
        }
        drop(reservations);
    }
}
