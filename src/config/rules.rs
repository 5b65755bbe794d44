//! `rules`, `approvals`, and a principal's `limits`.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PriceConfig, Template};

const DEFAULT_TTL_SECONDS: NonZeroU32 = NonZeroU32::new(3_600).unwrap();
const DEFAULT_RETAIN_DAYS: NonZeroU32 = NonZeroU32::new(400).unwrap();

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "a rule: an object with `tools` and `mode`")]
pub(crate) struct RuleConfig {
    /// Patterns of the tools that the rule applies to.
    pub(crate) tools: Vec<String>,
    /// A condition in CEL, such as `args.amount > 100`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) when: Option<String>,
    /// The rule's name in errors and ledger records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<String>,
    pub(crate) mode: Mode,
    /// The fraction of calls that `sampled` sends for review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sample_rate: Option<f64>,
    /// Paths such as `args.amount`, whose values are written to the ledger.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) record: Vec<String>,
    /// Restricts approval to the humans with these ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approvers: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) independent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) spend: Option<PriceConfig>,
}

impl RuleConfig {
    pub(crate) fn requires_store(&self) -> bool {
        matches!(self.mode, Mode::Required | Mode::Reviewed | Mode::Sampled) || self.spend.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Deny,
    Required,
    Reviewed,
    Sampled,
    Autonomous,
}

/// The decision for a call that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fallback {
    #[default]
    Passthrough,
    Block,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ApprovalsConfig {
    /// How long a call waits for a decision before it returns a pending status.
    wait_timeout_ms: u32,
    /// How long an approval is valid.
    ttl_seconds: NonZeroU32,
    /// How long an approval request is stored.
    retain_days: NonZeroU32,
    /// A URL that is notified when a human decision is required.
    pub(crate) webhook: Option<Template>,
}

impl Default for ApprovalsConfig {
    fn default() -> Self {
        Self {
            wait_timeout_ms: 20_000,
            ttl_seconds: DEFAULT_TTL_SECONDS,
            retain_days: DEFAULT_RETAIN_DAYS,
            webhook: None,
        }
    }
}

impl ApprovalsConfig {
    pub(crate) fn wait_timeout(&self) -> Duration {
        Duration::from_millis(self.wait_timeout_ms.into())
    }

    pub(crate) fn ttl(&self) -> Duration {
        Duration::from_secs(self.ttl_seconds.get().into())
    }

    /// Returns `retainDays`, but at least `ttlSeconds`.
    pub(crate) fn get_retention(&self) -> Duration {
        Duration::from_hours(24 * u64::from(self.retain_days.get())).max(self.ttl())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a limit: an object with `tools`, `calls` and `per`")]
pub(crate) struct LimitConfig {
    /// Patterns of the tools whose calls count towards the limit.
    pub(crate) tools: Vec<String>,
    pub(crate) calls: u32,
    pub(crate) per: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Period {
    Minute,
    Hour,
    Day,
}

impl Period {
    pub(crate) fn duration(self) -> Duration {
        match self {
            Self::Minute => Duration::from_mins(1),
            Self::Hour => Duration::from_hours(1),
            Self::Day => Duration::from_hours(24),
        }
    }
}
