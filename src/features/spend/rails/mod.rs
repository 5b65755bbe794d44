//! Clients for the payment rails.

mod stripe;
mod x402;

pub(super) use stripe::Stripe;
pub(super) use x402::{Challenge, PaymentError, X402};

use super::model::{Delivery, Order, Rail};
use crate::error::{CallError, DomainError, ErrorCode};
use crate::runtime::{FeatureState, ReadOnlyContext, Snapshot};
use crate::time::Clock;
use crate::upstream::UpstreamConfigError;

#[derive(Debug)]
pub(super) struct Rails {
    stripe: Result<Stripe, RailConfigError>,
    x402: Result<X402, RailConfigError>,
}

#[derive(Debug, thiserror::Error)]
enum RailConfigError {
    #[error("that payment rail is not configured; add `rails.{}` to the config", .0.as_str())]
    Absent(Rail),
    #[error("`rails.{name}` cannot be used: {1}", name = .0.as_str())]
    Disabled(Rail, UpstreamConfigError),
}

impl DomainError for RailConfigError {
    fn code(&self) -> ErrorCode {
        ErrorCode::unavailable("rail_not_configured")
    }
}

/// Returns a message for each rail that is configured but disabled.
pub(crate) fn list_config_errors(context: &ReadOnlyContext) -> Vec<String> {
    let rails = context.snapshot.get_state::<Rails>();
    let errors = [rails.stripe.as_ref().err(), rails.x402.as_ref().err()].into_iter().flatten();
    errors
        .filter(|error| matches!(error, RailConfigError::Disabled(..)))
        .map(ToString::to_string)
        .collect()
}

impl FeatureState for Rails {
    fn build(snapshot: &Snapshot) -> Self {
        let context = &snapshot.upstreams.context;
        let config = &context.config.settings.rails;
        let stripe = config.stripe.as_ref().map(|config| Stripe::new(config, context));
        let x402 = config.x402.as_ref().map(|config| X402::new(config, context));
        Self {
            stripe: require_client(Rail::Stripe, stripe),
            x402: require_client(Rail::X402, x402),
        }
    }
}

impl Rails {
    pub(super) fn get_stripe(&self) -> Result<&Stripe, CallError> {
        self.stripe.as_ref().map_err(CallError::misconfigured)
    }

    pub(super) fn get_x402(&self) -> Result<&X402, CallError> {
        self.x402.as_ref().map_err(CallError::misconfigured)
    }

    pub(super) async fn send_order(&self, order: &Order, clock: Clock) -> Delivery {
        match (order, &self.stripe, &self.x402) {
            (Order::Stripe(event), Ok(stripe), _) => stripe.send_event(event, clock).await,
            (Order::X402(payment), _, Ok(x402)) => x402.settle_payment(payment, clock).await,
            _ => Delivery::Refused(format!(
                "`rails.{}` is no longer configured",
                order.rail().as_str()
            )),
        }
    }
}

fn require_client<T>(
    rail: Rail,
    client: Option<Result<T, UpstreamConfigError>>,
) -> Result<T, RailConfigError> {
    client
        .ok_or(RailConfigError::Absent(rail))?
        .map_err(|cause| RailConfigError::Disabled(rail, cause))
}
