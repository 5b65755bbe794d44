//! The HTTP+SSE transport of 2024. Responses arrive on one event stream, whose `endpoint` event
//! gives the URL for requests.

use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use http::Method;

use super::connection::{Connection, MessageSink};
use super::dispatcher::Dispatcher;
use super::incoming::IncomingMessage;
use crate::memory::{Account, MAX_UNTRACKED_BYTES};
use crate::protocol::headers::is_event_stream;
use crate::upstream::UpstreamError;
use crate::upstream::http::{Endpoint, EventReader, MemoryMeter};
use crate::upstream::scrub::Scrubber;

pub(super) async fn connect(
    endpoint: &Arc<Endpoint>,
    account: Option<Account>,
) -> Result<Connection, UpstreamError> {
    let response = endpoint.send(Method::GET, &endpoint.uri, |_| {}, Bytes::new()).await?;
    if !response.status().is_success() || !is_event_stream(response.headers()) {
        return Err(UpstreamError::from_status(response.status()));
    }
    let mut events = EventReader::new(response.into_body());
    let target = read_endpoint_event(&mut events).await?;
    let target = resolve_reference(endpoint.uri.path(), target.trim());
    let uri = endpoint.resolve_same_origin(target.as_bytes()).ok_or(UpstreamError::Redirected)?;

    let sink = MessageSink::Post(Arc::clone(endpoint), uri);
    let dispatcher = Arc::new(Dispatcher::new(sink, account, endpoint.client.max_response_bytes));
    let (connection, mut stop_signal) = Connection::new(Arc::clone(&dispatcher));
    let scrubber = Arc::clone(&endpoint.scrubber);
    tokio::spawn(async move {
        let result = tokio::select! {
            result = read_messages(&mut events, &scrubber, &dispatcher) => result,
            _ = stop_signal.recv() => Ok(()),
        };
        dispatcher.close(match result {
            Ok(()) => "its event stream ended".to_owned(),
            Err(error) => format!("it {error}"),
        });
    });
    Ok(connection)
}

async fn read_endpoint_event(events: &mut EventReader) -> Result<String, UpstreamError> {
    let mut meter = MemoryMeter::with_limit_only(MAX_UNTRACKED_BYTES);
    while let Ok(Some(event)) = events.read_event(&mut meter).await {
        if event.event.as_deref() == Some("endpoint") {
            return Ok(event.data.unwrap_or_default());
        }
    }
    Err(UpstreamError::Unreachable("its event stream named no endpoint".to_owned()))
}

async fn read_messages(
    events: &mut EventReader,
    scrubber: &Scrubber,
    dispatcher: &Dispatcher,
) -> Result<(), UpstreamError> {
    let mut meter = dispatcher.create_meter();
    loop {
        let Poll::Ready(event) = events.read_window().await else {
            dispatcher.reserve_memory(&mut meter, events.extend_window()).await?;
            continue;
        };
        let Some(event) = event? else { return Ok(()) };
        let data = event.data.unwrap_or_default();
        let length = data.len();
        dispatcher.reserve_memory(&mut meter, length).await?;
        if let Some(message) = IncomingMessage::parse(&data, scrubber) {
            drop(data);
            dispatcher.dispatch_message(message, length).await;
        }
        meter.release();
    }
}

/// Resolves `target`, which may be relative to `base_path`, to a URL or an absolute path.
fn resolve_reference(base_path: &str, target: &str) -> String {
    if target.starts_with('?') {
        return format!("{base_path}{target}");
    }
    if target.starts_with('/') || target.contains("://") {
        return target.to_owned();
    }
    let directory = base_path.rsplit_once('/').map_or("", |(directory, _)| directory);
    format!("{directory}/{target}")
}
