//! Posts notifications to the operator's webhook, signed as Standard Webhooks specifies.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method};

use crate::crypto::SigningKey;
use crate::http_client::BodyPolicy;
use crate::time::Time;
use crate::upstream::{
    EndpointConfig, ServiceEndpoint, ServiceRequest, UpstreamConfigError, UpstreamContext,
    UpstreamError,
};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Webhook {
    endpoint: ServiceEndpoint,
}

impl Webhook {
    /// Returns `None` if the config has no `approvals.webhook`.
    pub(crate) fn new(context: &UpstreamContext) -> Option<Result<Self, UpstreamConfigError>> {
        let url = context.config.settings.approvals.webhook.as_ref()?;
        let endpoint = ServiceEndpoint::new(EndpointConfig::new(url), context);
        Some(endpoint.map(|endpoint| Self { endpoint }))
    }

    pub(crate) async fn post(
        &self,
        key: &SigningKey,
        id: &str,
        body: String,
        now: Time,
    ) -> Result<(), UpstreamError> {
        let timestamp = now.0.as_second().to_string();
        let signature = key.sign(format!("{id}.{timestamp}.{body}").as_bytes());
        let signature = format!("v1a,{}", BASE64_STANDARD.encode(signature.as_bytes()));
        let add_headers = |headers: &mut HeaderMap| {
            for (name, value) in [
                ("webhook-id", id),
                ("webhook-timestamp", &timestamp),
                ("webhook-signature", &signature),
            ] {
                if let Ok(value) = value.parse() {
                    headers.insert(name, value);
                }
            }
        };
        let request = ServiceRequest {
            method: Method::POST,
            uri: self.endpoint.uri(),
            body: body.into(),
            timeout: WEBHOOK_TIMEOUT,
            body_policy: BodyPolicy::Discard,
        };
        let status = self.endpoint.send(request, add_headers).await?.status();
        if status.is_success() { Ok(()) } else { Err(UpstreamError::from_status(status)) }
    }
}
