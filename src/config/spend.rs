//! A principal's `spend`, a rule's `spend`, and `rails`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Template, unique};
use crate::money::{Cents, Currency, MerchantUrl};

/// A principal's spending caps. The default allows no spending.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `autoCapCents` and `totalCapCents`")]
pub(crate) struct Caps {
    pub(crate) currency: Currency,
    /// The maximum amount of one payment without a countersignature.
    pub(crate) auto_cap_cents: Cents,
    /// The maximum sum of all payments.
    pub(crate) total_cap_cents: Cents,
    /// The maximum amount of one payment.
    pub(crate) max_cents: Option<Cents>,
    /// The period after which `totalCapCents` resets. If omitted, it never resets.
    pub(crate) per: Option<Renewal>,
    /// The allowed merchants. If omitted, any merchant that a mandate covers.
    pub(crate) merchants: Option<Vec<MerchantUrl>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stripe_customer: Option<String>,
}

/// A calendar period in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Renewal {
    Day,
    Month,
}

/// The price of a call that the rule matches.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `amountCents` and `merchant`")]
pub(crate) struct PriceConfig {
    /// A CEL expression for the amount.
    pub(crate) amount_cents: String,
    pub(crate) merchant: MerchantUrl,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `stripe` or `x402`")]
pub(crate) struct RailsConfig {
    pub(crate) stripe: Option<StripeConfig>,
    pub(crate) x402: Option<X402Config>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `eventName` and `keyEnv`")]
pub(crate) struct StripeConfig {
    /// The event name of the Stripe meter.
    pub(crate) event_name: String,
    /// The environment variable that contains the API key.
    pub(crate) key_env: String,
    pub(crate) url: Option<Template>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `payTo`, `network` and `facilitatorUrl`")]
pub(crate) struct X402Config {
    /// The recipient's wallet address.
    pub(crate) pay_to: String,
    pub(crate) network: Network,
    pub(crate) facilitator_url: Template,
    /// Headers for a facilitator that requires authentication.
    #[serde(default, deserialize_with = "unique::deserialize_map")]
    pub(crate) headers: BTreeMap<String, Template>,
}

/// The CAIP-2 id of a network with a known USDC contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Network {
    #[serde(rename = "eip155:8453")]
    Base,
    #[serde(rename = "eip155:84532")]
    BaseSepolia,
}
