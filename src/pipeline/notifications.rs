//! Takes an upstream's notifications through the result stages to the client.

use futures_util::future::BoxFuture;

use super::{Call, Completion, ResultStage};
use crate::json;
use crate::memory::Buffer;
use crate::protocol::{GovernedMeta, Request, meta};
use crate::upstream::{Notification, NotificationSink};

pub(super) struct NotificationForwarder<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) stages: &'static [&'static dyn ResultStage],
}

/// Sets `_meta.governed` of each notification to the principal, and removes any that the upstream set.
#[derive(Debug)]
pub(crate) struct NotificationPrincipalStage;

impl NotificationSink for NotificationForwarder<'_> {
    /// Drops a notification that the client did not request, or that its principal has no memory to queue.
    fn send(&self, notification: Notification) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let Some(client) = self.call.forwarded.client_stream else { return };
            if client.accepts_notifications
                && let Some(message) = self.build_message(notification)
            {
                // A closed channel means that the client has disconnected.
                _ = client.sender.send(message).await;
            }
        })
    }
}

impl NotificationForwarder<'_> {
    fn build_message(&self, mut notification: Notification) -> Option<Buffer> {
        let forwarded = &self.call.forwarded;
        let method = if notification.is_progress {
            let token = forwarded.meta.get(meta::PROGRESS_TOKEN)?;
            notification.params.set(meta::PROGRESS_TOKEN, token.to_owned());
            "notifications/progress"
        } else {
            let level = notification.params.get_as("level").ok().flatten();
            if level < Some(forwarded.log_level?) {
                return None;
            }
            "notifications/message"
        };
        if !self.stages.iter().all(|stage| stage.process_notification(self.call, &mut notification))
        {
            return None;
        }
        let params = notification.params;
        let message = json::to_vec(&Request::notification(method, &params), params.estimate_size());
        drop(params);
        Buffer::try_new(&self.call.caller().principal, message)
    }
}

impl ResultStage for NotificationPrincipalStage {
    fn applies_to(&self, _call: &Call<'_>, _completion: &Completion) -> bool {
        false
    }

    fn process_notification(&self, call: &Call<'_>, notification: &mut Notification) -> bool {
        let mut metadata = notification.params.take_object("_meta").unwrap_or_default();
        metadata.retain(|key| !key.eq_ignore_ascii_case(meta::GOVERNED));
        metadata.set(
            meta::GOVERNED,
            json::to_raw(&GovernedMeta { principal: &call.caller().principal_json }),
        );
        notification.params.set("_meta", json::to_raw(&metadata));
        true
    }
}
