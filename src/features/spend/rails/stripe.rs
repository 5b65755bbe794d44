//! Stripe's meter events. An event adds usage to a customer's invoice, and moves no money itself.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::Deserialize;

use crate::config::{StripeConfig, Template};
use crate::features::spend::model::{Delivery, MeterEvent, Proposal, Rail, Settlement};
use crate::protocol::headers::JSON;
use crate::time::{Clock, Time};
use crate::upstream::{
    EndpointConfig, ServiceEndpoint, UpstreamConfigError, UpstreamContext, UpstreamError,
};

const DEFAULT_URL: &str = "https://api.stripe.com";
const METER_EVENTS_PATH: &str = "/v1/billing/meter_events";
const API_VERSION: &str = "2026-12-16.endive";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The delay before each request.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1)];

#[derive(Debug)]
pub(crate) struct Stripe {
    endpoint: ServiceEndpoint,
    event_name: String,
    key_env: String,
}

struct RequestFailure {
    /// The predicate of a sentence whose subject is "Stripe".
    reason: String,
    may_have_counted: bool,
    is_retryable: bool,
}

#[derive(Default, Deserialize)]
struct ErrorBody {
    error: StripeError,
}

#[derive(Default, Deserialize)]
struct StripeError {
    r#type: Option<String>,
    code: Option<String>,
    message: Option<String>,
}

impl Stripe {
    pub(super) fn new(
        config: &StripeConfig,
        context: &UpstreamContext,
    ) -> Result<Self, UpstreamConfigError> {
        #[expect(clippy::expect_used, reason = "`DEFAULT_URL` is a compile-time constant")]
        let url = config.url.clone().unwrap_or_else(|| {
            Template::try_from(DEFAULT_URL.to_owned()).expect("`DEFAULT_URL` is a valid template")
        });
        let authorization = Template::try_from(format!("Bearer ${{{}}}", config.key_env))
            .map_err(|_| UpstreamConfigError::InvalidHeader("Authorization".to_owned()))?;
        let headers = &[("Authorization".to_owned(), authorization)].into();
        Ok(Self {
            endpoint: ServiceEndpoint::new(
                EndpointConfig { headers, ..EndpointConfig::new(&url) },
                context,
            )?,
            event_name: config.event_name.clone(),
            key_env: config.key_env.clone(),
        })
    }

    pub(crate) fn build_event(
        &self,
        proposal: &Proposal,
        customer_id: &str,
        now: Time,
    ) -> MeterEvent {
        let identifier = Rail::Stripe.format_reference(&proposal.id);
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("event_name", &self.event_name)
            .append_pair("identifier", &identifier)
            .append_pair("timestamp", &now.0.as_second().to_string())
            .append_pair("payload[stripe_customer_id]", customer_id)
            .append_pair("payload[value]", &proposal.terms.total_cents.get().to_string())
            .finish();
        // With the same key Stripe would replay an earlier round's error. `identifier` still counts once.
        let idempotency_key = match proposal.rounds {
            0 => identifier.clone(),
            round_count => format!("{identifier}_{}", round_count.saturating_add(1)),
        };
        MeterEvent { identifier, idempotency_key, form }
    }

    pub(super) async fn send_event(&self, event: &MeterEvent, clock: Clock) -> Delivery {
        let mut reason = String::new();
        let mut may_have_counted = false;
        for delay in RETRY_DELAYS {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let Err(failure) = self.post_event(event).await else {
                let reference = event.identifier.clone();
                return Delivery::Confirmed(Settlement::new(Rail::Stripe, reference, clock.now()));
            };
            reason = format!("Stripe {}", failure.reason);
            may_have_counted |= failure.may_have_counted;
            if !failure.is_retryable {
                break;
            }
        }
        if may_have_counted { Delivery::Unknown(reason) } else { Delivery::Refused(reason) }
    }

    async fn post_event(&self, event: &MeterEvent) -> Result<(), RequestFailure> {
        let add_headers = |headers: &mut HeaderMap| {
            headers.insert(
                CONTENT_TYPE,
                HeaderValue::from_static("application/x-www-form-urlencoded"),
            );
            headers.insert(ACCEPT, JSON);
            headers.insert("stripe-version", HeaderValue::from_static(API_VERSION));
            if let Ok(key) = event.idempotency_key.parse() {
                headers.insert("idempotency-key", key);
            }
        };
        let response = self
            .endpoint
            .post(METER_EVENTS_PATH, add_headers, &event.form, REQUEST_TIMEOUT)
            .await?;
        self.check_response(&response)
    }

    /// Succeeds if Stripe has the event, from this request or an earlier one.
    fn check_response(&self, response: &Response<Bytes>) -> Result<(), RequestFailure> {
        let status = response.status();
        let ErrorBody { error } = serde_json::from_slice(response.body()).unwrap_or_default();
        let message = error.message.unwrap_or_default();
        let is_duplicate = error.code.as_deref() == Some("duplicate_meter_event")
            || message.starts_with("An event already exists with identifier");
        if status.is_success() || is_duplicate {
            return Ok(());
        }
        let is_indeterminate = !status.is_client_error() || status == StatusCode::CONFLICT;
        let should_retry =
            response.headers().get("stripe-should-retry").map(|value| value == "true");
        Err(RequestFailure {
            reason: match status {
                // Stripe's message would contain part of the key.
                StatusCode::UNAUTHORIZED => format!("rejected the key in {}", self.key_env),
                _ => format!("returned HTTP {status}: {}", self.endpoint.sanitize_text(&message)),
            },
            may_have_counted: is_indeterminate
                || error.r#type.as_deref() == Some("idempotency_error"),
            is_retryable: should_retry
                .unwrap_or(is_indeterminate || status == StatusCode::TOO_MANY_REQUESTS),
        })
    }
}

impl From<UpstreamError> for RequestFailure {
    fn from(error: UpstreamError) -> Self {
        let reason = match error {
            UpstreamError::Timeout(timeout) => format!("timed out after {timeout:?}"),
            _ => error.to_string(),
        };
        Self { reason, may_have_counted: error.may_have_run(), is_retryable: true }
    }
}
