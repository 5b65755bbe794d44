//! Reads server-sent events within a size limit, and reserves memory before it reads.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use sse_stream::{Sse, SseStream};

use super::MemoryMeter;
use crate::http_client::{BodyBudget, HttpError};
use crate::memory::MAX_UNTRACKED_BYTES;
use crate::upstream::UpstreamError;

/// An event stream that is read no further than memory has been reserved.
pub(in crate::upstream) struct EventReader {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    window: Arc<Window>,
}

/// Both fields count from the end of the previous event.
#[derive(Default)]
struct Window {
    received_bytes: AtomicUsize,
    reserved_bytes: AtomicUsize,
}

/// `max_bytes` limits each event, and not the length of the stream.
pub(crate) fn read_events(
    body: Incoming,
    max_bytes: usize,
) -> BoxStream<'static, Result<Sse, UpstreamError>> {
    let events = stream::unfold(EventReader::new(body), move |mut reader| async move {
        let event =
            reader.read_event(&mut MemoryMeter::with_limit_only(max_bytes)).await.transpose()?;
        Some((event, reader))
    });
    events.boxed()
}

impl EventReader {
    pub(crate) fn new(body: Incoming) -> Self {
        let window = Arc::new(Window::default());
        let shared_window = Arc::clone(&window);
        let mut body = body.into_data_stream();
        let chunks = stream::poll_fn(move |context| {
            // No waker is needed: `read_event` sees the full window, and polls again.
            if shared_window.is_full() {
                return Poll::Pending;
            }
            let chunk = ready!(body.poll_next_unpin(context));
            if let Some(Ok(chunk)) = &chunk {
                shared_window.received_bytes.fetch_add(chunk.len(), Relaxed);
            }
            Poll::Ready(chunk)
        });
        Self { events: SseStream::from_bytes_stream(chunks).boxed(), window }
    }

    /// Releases the previous event's memory, and reserves the next one's with `meter`.
    pub(crate) async fn read_event(
        &mut self,
        meter: &mut MemoryMeter<'_>,
    ) -> Result<Option<Sse>, UpstreamError> {
        meter.release();
        loop {
            match self.read_window().await {
                Poll::Ready(event) => {
                    let length = event.as_ref().map_or(0, |event| get_data_length(event.as_ref()));
                    meter.reserve(length).await?;
                    return event;
                }
                Poll::Pending => meter.reserve(self.extend_window()).await?,
            }
        }
    }

    /// Reads up to the next event. `Pending` means that the window filled first.
    pub(crate) async fn read_window(&mut self) -> Poll<Result<Option<Sse>, UpstreamError>> {
        let event = poll_fn(|context| match self.events.poll_next_unpin(context) {
            Poll::Pending if !self.window.is_full() => Poll::Pending,
            polled => Poll::Ready(polled),
        });
        event.await.map(|event| {
            self.window.received_bytes.store(0, Relaxed);
            self.window.reserved_bytes.store(0, Relaxed);
            event.transpose().map_err(|error| HttpError::from_read_error(&error).into())
        })
    }

    /// Lets one more chunk be read, and returns the length to reserve first.
    pub(crate) fn extend_window(&self) -> usize {
        let received_bytes = self.window.received_bytes.load(Relaxed);
        self.window.reserved_bytes.store(received_bytes, Relaxed);
        received_bytes
    }

    /// Reads to the end, which returns the connection to the pool, unless a large event comes.
    pub(crate) async fn drain(mut self) {
        while let Poll::Ready(Ok(Some(_))) = self.read_window().await {}
    }
}

impl Window {
    fn is_full(&self) -> bool {
        self.received_bytes.load(Relaxed)
            > MAX_UNTRACKED_BYTES.max(self.reserved_bytes.load(Relaxed))
    }
}

fn get_data_length(event: Option<&Sse>) -> usize {
    event.and_then(|event| event.data.as_ref()).map_or(0, String::len)
}
