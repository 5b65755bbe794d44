//! A persistent, multiplexed connection: a child's pipes, or the event stream of HTTP+SSE.

use std::mem::DropGuard;
use std::sync::Arc;

use http::{Method, StatusCode, Uri};
use tokio::sync::{mpsc, oneshot};

use super::dispatcher::{Dispatcher, MemoryTransfer, PendingRequest};
use super::outgoing::{self, OutgoingRequest};
use crate::json::{self, Object};
use crate::upstream::http::{Endpoint, MemoryMeter};
use crate::upstream::{Reply, UpstreamError, deadline};

/// Notifications beyond this are dropped, so that a slow client cannot block other requests.
const MAX_QUEUED_NOTIFICATIONS: usize = 1_024;

/// Dropping it ends the reader task, which closes the stream or stops the child process.
#[derive(Debug)]
pub(super) struct Connection {
    dispatcher: Arc<Dispatcher>,
    stop_sender: mpsc::Sender<()>,
    /// Empty for a modern server.
    pub(super) initialize_result: Object<'static>,
}

#[derive(Clone, Debug)]
pub(super) enum MessageSink {
    Pipe(mpsc::Sender<Vec<u8>>),
    Post(Arc<Endpoint>, Uri),
}

impl Connection {
    /// Also returns the stop signal, which the reader task must hold until it ends.
    pub(super) fn new(dispatcher: Arc<Dispatcher>) -> (Self, mpsc::Receiver<()>) {
        let (stop_sender, stop_signal) = mpsc::channel(1);
        (Self { dispatcher, stop_sender, initialize_result: Object::default() }, stop_signal)
    }

    pub(super) async fn initialize(&mut self) -> Result<(), UpstreamError> {
        // No call has been sent, whichever way the handshake fails.
        let to_unsent_error = |error| match error {
            UpstreamError::SessionLost(_) => {
                UpstreamError::Unreachable(self.dispatcher.get_close_reason())
            }
            error => error.into_unsent(),
        };
        let initialize_result = self
            .send_and_receive(0, outgoing::build_initialize_request(), None)
            .await
            .map_err(to_unsent_error)?
            .into_result()?;
        self.dispatcher
            .sink
            .send(outgoing::build_initialized_notification())
            .await
            .map_err(to_unsent_error)?;
        self.initialize_result = initialize_result;
        Ok(())
    }

    pub(super) async fn send_request(
        &self,
        request: &OutgoingRequest<'_>,
        id: u64,
        is_modern: bool,
    ) -> Result<Reply, UpstreamError> {
        if request.may_change_state() {
            self.dispatcher.activity.record_state_change();
        }
        self.send_and_receive(id, request.serialize_body(id, is_modern, Some(id)), Some(request))
            .await
    }

    pub(super) fn is_closed(&self) -> bool {
        self.dispatcher.is_closed()
    }

    pub(super) async fn close(&self) {
        _ = self.stop_sender.try_send(());
        self.stop_sender.closed().await;
    }

    async fn send_and_receive(
        &self,
        id: u64,
        body: Vec<u8>,
        request: Option<&OutgoingRequest<'_>>,
    ) -> Result<Reply, UpstreamError> {
        let (reply_sender, reply_receiver) = oneshot::channel();
        let (notification_sender, mut notification_receiver) =
            mpsc::channel(MAX_QUEUED_NOTIFICATIONS);
        let memory = request.and_then(OutgoingRequest::get_memory);
        let reservation = memory.and_then(|memory| memory.get_existing_reservation().cloned());
        self.dispatcher.register_request(
            id,
            PendingRequest { reply_sender, notification_sender, reservation },
        )?;
        let timeout = deadline::get_timeout();
        let cancel_guard = DropGuard::new(&self.dispatcher, |dispatcher| {
            if dispatcher.remove_request(id).is_none() {
                return;
            }
            dispatcher.send_in_background(outgoing::build_cancelled_notification(id));
            if dispatcher.is_waiting_for_memory() {
                deadline::record_memory_wait();
            } else if let Some(timeout) = timeout {
                dispatcher.activity.record_dropped_request(timeout);
            }
        });
        if let Err(error) = self.dispatcher.sink.send(body).await {
            let dispatcher = DropGuard::dismiss(cancel_guard);
            dispatcher.remove_request(id);
            if matches!(error, UpstreamError::SessionLost(_)) {
                dispatcher.close("it has closed the session".to_owned());
            }
            return Err(error);
        }
        let forward_notifications = async {
            while let Some((notification, _reservation)) = notification_receiver.recv().await {
                if let Some(request) = request {
                    request.forward_notification(notification).await;
                }
            }
        };
        let receive_reply = async {
            let (reply, transfer) = reply_receiver
                .await
                .map_err(|_| UpstreamError::ConnectionClosed(self.dispatcher.get_close_reason()))?;
            if let Some(MemoryTransfer { source, length, .. }) = &transfer {
                let mut meter = MemoryMeter::for_mcp(memory, self.dispatcher.max_message_bytes);
                meter.transfer_reservation(source, *length)?;
                meter.retain_reservation();
            }
            Ok(reply)
        };
        tokio::join!(forward_notifications, receive_reply).1
    }
}

impl MessageSink {
    pub(super) async fn send(&self, message: Vec<u8>) -> Result<(), UpstreamError> {
        let (endpoint, uri) = match self {
            Self::Pipe(pipe) => {
                return pipe
                    .send(json::into_line(message))
                    .await
                    .map_err(|_| UpstreamError::SessionLost(String::new()));
            }
            Self::Post(endpoint, uri) => (endpoint, uri),
        };
        let response = endpoint.send(Method::POST, uri, |_| {}, message.into()).await?;
        match response.status() {
            status if status.is_success() => endpoint.read_body(response).await.map(drop),
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                Err(UpstreamError::SessionLost(String::new()))
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                Err(UpstreamError::Unauthorized(status))
            }
            status => Err(UpstreamError::from_status(status)),
        }
    }
}
