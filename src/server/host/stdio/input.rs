//! Reads lines of bounded length from standard input.

use std::io::{self, BufRead, BufReader, Read};

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use crate::protocol::MAX_MESSAGE_BYTES;

const PIPE_BUFFER_BYTES: usize = 64 << 10;

pub(crate) enum Line {
    Message(Vec<u8>),
    /// It exceeded `MAX_MESSAGE_BYTES` and was discarded.
    TooLong,
}

/// Lines that arrive together are sent as one batch, which takes one thread switch.
pub(super) fn read_lines() -> impl Stream<Item = io::Result<Line>> {
    let (sender, mut batches) = mpsc::channel(2);
    // There is no portable way to read standard input without blocking a thread.
    std::thread::spawn(move || {
        let mut input = BufReader::with_capacity(PIPE_BUFFER_BYTES, io::stdin());
        let mut batch = Vec::new();
        while let Some(line) = read_line(&mut input).transpose() {
            batch.push(line);
            let has_buffered_line = memchr::memchr(b'\n', input.buffer()).is_some();
            if !has_buffered_line && sender.blocking_send(std::mem::take(&mut batch)).is_err() {
                break;
            }
        }
    });
    stream::poll_fn(move |context| batches.poll_recv(context)).flat_map(stream::iter)
}

/// Returns `None` at the end of `input`.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Line::TooLong));
    }
    Ok((!line.is_empty()).then_some(Line::Message(line)))
}
