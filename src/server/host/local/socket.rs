//! A client's socket, whose writes time out if the client stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, interval_at};

use super::connection_limiter::ConnectionGuard;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Replaces `WRITE_TIMEOUT` while the connection's principal causes memory pressure.
const SHORT_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Socket {
    stream: TcpStream,
    connection: Arc<ConnectionGuard>,
    stall: Option<WriteStall>,
}

/// A period in which the socket has accepted no bytes.
struct WriteStall {
    started_at: Instant,
    timeout_checks: Interval,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, connection: Arc<ConnectionGuard>) -> Self {
        _ = stream.set_nodelay(true);
        Self { stream, connection, stall: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if result.is_ready() {
            if self.stall.take().is_some() {
                self.connection.record_activity();
            }
            return result;
        }
        let Self { stall, connection, .. } = &mut *self;
        let stall = stall.get_or_insert_with(|| {
            let now = Instant::now();
            let timeout_checks = interval_at(now + SHORT_WRITE_TIMEOUT, SHORT_WRITE_TIMEOUT);
            WriteStall { started_at: now, timeout_checks }
        });
        loop {
            ready!(stall.timeout_checks.poll_tick(context));
            if stall.started_at.elapsed() >= WRITE_TIMEOUT
                || connection.is_causing_memory_pressure()
            {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
