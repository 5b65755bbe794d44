//! Routes the messages that a connection's reader task receives to the requests that wait for them.

use std::collections::BTreeMap;
use std::mem::DropGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::connection::MessageSink;
use super::incoming::IncomingMessage;
use super::monitor::Activity;
use crate::http_client::BodyBudget;
use crate::memory::{Account, MAX_UNTRACKED_BYTES, Reservation};
use crate::protocol::meta;
use crate::upstream::http::MemoryMeter;
use crate::upstream::{Notification, Reply, UpstreamError};

/// Bounds a send that no call awaits, since the server may have stopped reading.
const BACKGROUND_SEND_TIMEOUT: Duration = Duration::from_secs(10);
const SLOT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The state that the reader task shares with the requests.
#[derive(Debug)]
pub(super) struct Dispatcher {
    pub(super) sink: MessageSink,
    pub(super) activity: Activity,
    pub(super) max_message_bytes: usize,
    /// Log notifications have no request id, so a connection of several callers drops them.
    is_shared: bool,
    /// Holds the memory of the message that is being read.
    reservation: Reservation,
    is_waiting_for_memory: AtomicBool,
    /// The requests in flight by id, or the reason that the connection closed.
    pending: Mutex<Result<BTreeMap<u64, PendingRequest>, String>>,
}

#[derive(Debug)]
pub(super) struct PendingRequest {
    pub(super) reply_sender: oneshot::Sender<(Reply, Option<MemoryTransfer>)>,
    pub(super) notification_sender: mpsc::Sender<(Notification, Reservation)>,
    /// The reservation of the request's batch.
    pub(super) reservation: Option<Reservation>,
}

/// The memory of a large reply. The reader task continues when this is dropped.
#[derive(Debug)]
pub(super) struct MemoryTransfer {
    pub(super) source: Reservation,
    pub(super) length: usize,
    _done: oneshot::Sender<()>,
}

impl Dispatcher {
    /// `account` is the memory account of the connection's only caller, if it has one.
    pub(super) fn new(
        sink: MessageSink,
        account: Option<Account>,
        max_message_bytes: usize,
    ) -> Self {
        Self {
            sink,
            activity: Activity::default(),
            max_message_bytes,
            is_shared: account.is_none(),
            reservation: Reservation::new(account.unwrap_or_else(Account::new)),
            is_waiting_for_memory: AtomicBool::new(false),
            pending: Mutex::new(Ok(BTreeMap::new())),
        }
    }

    pub(super) fn create_meter(&self) -> MemoryMeter<'_> {
        MemoryMeter::for_connection(&self.reservation, self.max_message_bytes)
    }

    /// Waits until `length` bytes of the next message may be held.
    pub(super) async fn reserve_memory(
        &self,
        meter: &mut MemoryMeter<'_>,
        length: usize,
    ) -> Result<(), UpstreamError> {
        if length <= MAX_UNTRACKED_BYTES {
            return Ok(());
        }
        self.is_waiting_for_memory.store(true, Relaxed);
        let _reset = DropGuard::new((), |()| self.is_waiting_for_memory.store(false, Relaxed));
        tokio::select! {
            biased;
            reserved = meter.reserve(length) => reserved,
            // Such a batch keeps its slot until this connection has been read, so waiting could deadlock.
            () = self.wait_for_batch_with_slot() => Ok(()),
        }
    }

    pub(super) fn is_waiting_for_memory(&self) -> bool {
        self.is_waiting_for_memory.load(Relaxed)
    }

    /// `length` is the size of `message` in bytes, as it was read.
    pub(super) async fn dispatch_message(&self, message: IncomingMessage, length: usize) {
        match message {
            IncomingMessage::Reply(id, reply) => {
                // Dropping the rest of `PendingRequest` ends the request's notifications.
                let Some(sender) = self.remove_request(id).map(|request| request.reply_sender)
                else {
                    return;
                };
                if length <= MAX_UNTRACKED_BYTES {
                    _ = sender.send((reply, None));
                    return;
                }
                let (done, transferred) = oneshot::channel();
                let transfer =
                    MemoryTransfer { source: self.reservation.clone(), length, _done: done };
                _ = sender.send((reply, Some(transfer)));
                _ = transferred.await;
            }
            IncomingMessage::Request { response } => self.send_in_background(response),
            IncomingMessage::Notification(notification) => {
                self.queue_notification(notification, length);
            }
            IncomingMessage::UncorrelatedError(_) => {}
        }
    }

    /// Fails if the connection has closed.
    pub(super) fn register_request(
        &self,
        id: u64,
        request: PendingRequest,
    ) -> Result<(), UpstreamError> {
        let mut pending = self.pending.lock();
        pending
            .as_mut()
            .map_err(|reason| UpstreamError::SessionLost(format!(": {reason}")))?
            .insert(id, request);
        Ok(())
    }

    pub(super) fn remove_request(&self, id: u64) -> Option<PendingRequest> {
        self.activity.count_request();
        self.pending.lock().as_mut().ok()?.remove(&id)
    }

    /// Fails every request in flight. Only the first `reason` is stored.
    pub(super) fn close(&self, reason: String) {
        let mut pending = self.pending.lock();
        if pending.is_ok() {
            *pending = Err(reason);
        }
    }

    /// Closes only if no request is in flight, so that a later request fails before it is sent.
    pub(super) fn try_close_idle(&self) -> bool {
        let mut pending = self.pending.lock();
        let is_idle = pending.as_ref().is_ok_and(BTreeMap::is_empty);
        if is_idle {
            *pending = Err("it was idle".to_owned());
        }
        is_idle
    }

    pub(super) fn is_closed(&self) -> bool {
        self.pending.lock().is_err()
    }

    /// Returns an empty string if the dispatcher is not closed.
    pub(super) fn get_close_reason(&self) -> String {
        self.pending.lock().as_ref().err().cloned().unwrap_or_default()
    }

    pub(super) fn send_in_background(&self, message: Vec<u8>) {
        let sink = self.sink.clone();
        tokio::spawn(timeout(BACKGROUND_SEND_TIMEOUT, async move { sink.send(message).await }));
    }

    /// Drops `notification` if its request's queue is full, or the account has no memory for it.
    fn queue_notification(&self, notification: Notification, length: usize) {
        let Ok(pending) = &*self.pending.lock() else { return };
        let recipient = if notification.is_progress {
            let id: Option<u64> = notification.params.get_as(meta::PROGRESS_TOKEN).ok().flatten();
            id.and_then(|id| pending.get(&id))
        } else if self.is_shared {
            None
        } else {
            pending.values().next_back()
        };
        let Some(request) = recipient else { return };
        let reservation = Reservation::new(self.reservation.get_account());
        if reservation.try_grow(length) {
            _ = request.notification_sender.try_send((notification, reservation));
        }
    }

    async fn wait_for_batch_with_slot(&self) {
        let has_slot = |request: &PendingRequest| {
            request.reservation.as_ref().is_some_and(Reservation::has_slot)
        };
        while !self.pending.lock().as_ref().is_ok_and(|pending| pending.values().any(has_slot)) {
            sleep(SLOT_CHECK_INTERVAL).await;
        }
    }
}
