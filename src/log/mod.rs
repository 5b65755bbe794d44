//! Operator logs on standard error, written with the `tracing` macros.
//!
//! | Macro | Output |
//! |---|---|
//! | `info!` | The message, verbatim |
//! | `warn!` | `warning: ` and the message, escaped by [`printable`] |
//! | `error!` | `error: ` and the message, verbatim |
//!
//! Fields follow the message as ` name=value`, escaped by [`printable`].

mod failures;
mod nonblocking;
mod output;
mod subscriber;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use failures::FailureCounter;
pub(crate) use output::{Output, STDERR, WriteFailures, get_stdout};

use self::output::STDOUT;
use self::subscriber::LineSubscriber;

/// A longer line is truncated, so that it cannot delay the ledger's records on the same stream.
const MAX_LINE_BYTES: usize = 64 << 10;
/// How long a flush waits for a stream that accepts no bytes.
const EXIT_STALL_TIMEOUT: Duration = Duration::from_secs(2);
const FREEZE_STALL_TIMEOUT: Duration = Duration::from_millis(100);

static IS_NONBLOCKING: AtomicBool = AtomicBool::new(false);

/// Installs the process's subscriber, unless it already has one. Earlier events are discarded.
pub(crate) fn init() {
    _ = tracing::subscriber::set_global_default(LineSubscriber { write_line });
}

/// Makes logging drop lines instead of blocking. A process that serves requests calls this.
pub(crate) fn set_nonblocking() {
    IS_NONBLOCKING.store(true, Relaxed);
}

pub(crate) fn is_flushed() -> bool {
    STDERR.is_flushed()
}

/// Flushes standard error, since a serverless platform may freeze the writer thread after a response.
pub(crate) async fn flush_before_freeze() {
    STDERR.flush(FREEZE_STALL_TIMEOUT).await;
}

pub(crate) fn flush_before_exit() {
    STDOUT.flush_blocking(EXIT_STALL_TIMEOUT);
    STDERR.flush_blocking(EXIT_STALL_TIMEOUT);
}

/// Escapes the control and invisible characters in `text`.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped
}

fn write_line(mut line: String) {
    if IS_NONBLOCKING.load(Relaxed) {
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        line.push('\n');
        STDERR.write_line(line.into_bytes());
    } else {
        line.push('\n');
        // There is no other stream on which to report a failure.
        _ = io::stderr().write_all(line.as_bytes());
    }
}
