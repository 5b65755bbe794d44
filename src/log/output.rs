//! A standard stream that never blocks its callers. Bytes that it does not accept immediately are
//! queued for a writer thread.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::timeout_at;

use super::nonblocking::NonBlockingWriter;

const MAX_LINE_QUEUE_BYTES: usize = 1 << 20;
const MAX_RECORD_QUEUE_BYTES: usize = 16 << 20;
/// Progress is recorded after each write of this size.
const WRITE_CHUNK_BYTES: usize = 16 << 10;

pub(super) static STDOUT: Output = Output::new(Stream::Stdout);
pub(crate) static STDERR: Output = Output::new(Stream::Stderr);

#[derive(Clone, Copy, Debug)]
enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug)]
pub(crate) struct Output {
    stream: Stream,
    direct_writer: OnceLock<Option<NonBlockingWriter>>,
    queue: Mutex<Queue>,
    /// Signalled when the queue gains or loses an entry.
    changed: Condvar,
    written: Notify,
}

/// The number of failed writes and the kind of the last error, or `None` if no write has failed.
pub(crate) type WriteFailures = Option<(u64, ErrorKind)>;

#[derive(Debug)]
struct Queue {
    /// Written before any of `lines`: ledger records, and the rest of a partly written line.
    records: VecDeque<Vec<u8>>,
    /// Totals since the start, so that a writer can wait for its own records.
    queued_record_bytes: usize,
    written_record_bytes: usize,
    lines: VecDeque<Vec<u8>>,
    line_bytes: usize,
    dropped_line_count: u64,
    /// When the thread last made progress. `None` if the queue is empty.
    progressed_at: Option<Instant>,
    has_thread: bool,
    failures: WriteFailures,
}

/// Returns `STDERR` if both streams are the same file or pipe, where two writers could interleave
/// partial lines.
pub(crate) fn get_stdout() -> &'static Output {
    if are_streams_merged() { &STDERR } else { &STDOUT }
}

#[cfg(unix)]
fn are_streams_merged() -> bool {
    use std::os::fd::{AsFd, BorrowedFd};
    use std::os::unix::fs::MetadataExt;

    let get_file_id = |descriptor: BorrowedFd<'_>| {
        let metadata =
            std::fs::File::from(descriptor.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    get_file_id(io::stdout().as_fd())
        .is_some_and(|id| get_file_id(io::stderr().as_fd()) == Some(id))
}

#[cfg(not(unix))]
fn are_streams_merged() -> bool {
    false
}

impl Output {
    const fn new(stream: Stream) -> Self {
        let queue = Queue {
            records: VecDeque::new(),
            queued_record_bytes: 0,
            written_record_bytes: 0,
            lines: VecDeque::new(),
            line_bytes: 0,
            dropped_line_count: 0,
            progressed_at: None,
            has_thread: false,
            failures: None,
        };
        Self {
            stream,
            direct_writer: OnceLock::new(),
            queue: Mutex::new(queue),
            changed: Condvar::new(),
            written: Notify::const_new(),
        }
    }

    /// Drops and counts `line` if the queue is full.
    pub(super) fn write_line(&'static self, line: Vec<u8>) {
        let mut queue = self.queue.lock();
        if queue.progressed_at.is_none() {
            self.write_in_order(&mut queue, &line);
        } else if queue.line_bytes + line.len() > MAX_LINE_QUEUE_BYTES {
            queue.dropped_line_count += 1;
        } else {
            queue.line_bytes += line.len();
            queue.lines.push_back(line);
        }
    }

    /// Never drops `records`. The caller bounds the queue with `check_capacity`.
    pub(crate) fn write_records(&'static self, records: &[u8]) {
        self.write_in_order(&mut self.queue.lock(), records);
    }

    /// Fails if no more records may be queued. Returns the failures so far.
    pub(crate) fn check_capacity(&self) -> Result<WriteFailures, ErrorKind> {
        let queue = self.queue.lock();
        if queue.queued_record_bytes - queue.written_record_bytes > MAX_RECORD_QUEUE_BYTES {
            return Err(ErrorKind::TimedOut);
        }
        Ok(queue.failures)
    }

    /// Waits for the records queued so far, until the stream has accepted no bytes for `stall_timeout`.
    pub(crate) async fn wait_for_records(
        &self,
        stall_timeout: Duration,
    ) -> Result<WriteFailures, ErrorKind> {
        let queued_bytes = self.queue.lock().queued_record_bytes;
        self.wait_until(|queue| queue.written_record_bytes >= queued_bytes, stall_timeout).await
    }

    pub(super) async fn flush(&self, stall_timeout: Duration) {
        _ = self.wait_until(|queue| queue.progressed_at.is_none(), stall_timeout).await;
    }

    pub(super) fn flush_blocking(&self, stall_timeout: Duration) {
        let mut queue = self.queue.lock();
        while let Some(progressed_at) = queue.progressed_at
            && progressed_at.elapsed() < stall_timeout
        {
            self.changed.wait_until(&mut queue, progressed_at + stall_timeout);
        }
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.queue.lock().progressed_at.is_none()
    }

    async fn wait_until(
        &self,
        is_done: impl Fn(&Queue) -> bool,
        stall_timeout: Duration,
    ) -> Result<WriteFailures, ErrorKind> {
        loop {
            let written = self.written.notified();
            let deadline = {
                let queue = self.queue.lock();
                match queue.progressed_at {
                    Some(progressed_at) if !is_done(&queue) => progressed_at + stall_timeout,
                    _ => return Ok(queue.failures),
                }
            };
            if Instant::now() >= deadline {
                return Err(ErrorKind::TimedOut);
            }
            _ = Box::pin(timeout_at(deadline.into(), written)).await;
        }
    }

    fn write_in_order(&'static self, queue: &mut Queue, mut bytes: &[u8]) {
        let direct_writer = self.direct_writer.get_or_init(|| match self.stream {
            Stream::Stdout => NonBlockingWriter::open(&io::stdout()),
            Stream::Stderr => NonBlockingWriter::open(&io::stderr()),
        });
        if let Some(writer) = direct_writer
            && queue.progressed_at.is_none()
        {
            match writer.write(bytes) {
                Ok(written_bytes) => bytes = bytes.get(written_bytes..).unwrap_or_default(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return queue.count_failure(&error),
            }
        }
        if bytes.is_empty() {
            return;
        }
        if !queue.has_thread {
            if let Err(error) = std::thread::Builder::new().spawn(|| self.run_writer()) {
                return queue.count_failure(&error);
            }
            queue.has_thread = true;
        }
        queue.queued_record_bytes += bytes.len();
        queue.records.push_back(bytes.to_vec());
        queue.progressed_at.get_or_insert_with(Instant::now);
        self.changed.notify_all();
    }

    fn run_writer(&self) {
        let mut queue = self.queue.lock();
        loop {
            if let Some(records) = queue.records.pop_front() {
                self.write_blocking(&mut queue, &records);
                queue.written_record_bytes += records.len();
            } else if let Some(line) = queue.pop_line() {
                self.write_blocking(&mut queue, &line);
            } else {
                queue.progressed_at = None;
            }
            self.written.notify_waiters();
            self.changed.notify_all();
            while queue.progressed_at.is_none() {
                self.changed.wait(&mut queue);
            }
        }
    }

    fn write_blocking(&self, queue: &mut MutexGuard<'_, Queue>, bytes: &[u8]) {
        for chunk in bytes.chunks(WRITE_CHUNK_BYTES) {
            let result = MutexGuard::unlocked(queue, || match self.stream {
                Stream::Stdout => io::stdout().write_all(chunk),
                Stream::Stderr => io::stderr().write_all(chunk),
            });
            queue.progressed_at = Some(Instant::now());
            if let Err(error) = result {
                return queue.count_failure(&error);
            }
        }
    }
}

impl Queue {
    /// Returns the next line or, after the last one, a warning with `dropped_line_count`.
    fn pop_line(&mut self) -> Option<Vec<u8>> {
        if let Some(line) = self.lines.pop_front() {
            self.line_bytes -= line.len();
            return Some(line);
        }
        let count = std::mem::take(&mut self.dropped_line_count);
        (count > 0).then(|| {
            format!("warning: dropped {count} log lines, because standard error was not read\n")
                .into_bytes()
        })
    }

    fn count_failure(&mut self, error: &io::Error) {
        self.failures = Some((self.failures.map_or(1, |(count, _)| count + 1), error.kind()));
    }
}
