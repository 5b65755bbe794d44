//! A window opens with its first call and ends by the store's clock. Each call is counted in the commit
//! that lets it be sent, so a limit is exact however many instances race.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::LimitConfig;
use crate::crypto::Sha256Digest;
use crate::error::{CallError, ErrorCode, ErrorDetail};
use crate::policy::EvaluatedCall;
use crate::store::{Counter, Stored, Write};
use crate::time::Time;

/// Its row's amount is the call count.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Window {
    /// Only earlier releases read this, after a rollback. The row's expiry ends the window.
    ends: Time,
}

impl Stored for Window {
    const KIND: &'static str = "window";
}

#[derive(Debug)]
pub(super) struct Limit<'a> {
    pub(super) row_id: String,
    config: &'a LimitConfig,
}

impl<'a> Limit<'a> {
    /// Limits with the same `tools` and `per` share a row, so they are merged, and the lowest applies.
    pub(super) fn list_for(call: &EvaluatedCall<'a>) -> Vec<Self> {
        let mut limits: Vec<Self> = Vec::new();
        for config in call.list_limits() {
            let digest =
                Sha256Digest::hash_json(&(&call.caller().principal.id, &config.tools, config.per));
            let row_id = digest.prefix::<16>().to_string();
            match limits.iter_mut().find(|limit| limit.row_id == row_id) {
                Some(limit) if config.calls < limit.config.calls => limit.config = config,
                Some(_) => {}
                None => limits.push(Self { row_id, config }),
            }
        }
        limits
    }

    pub(super) fn get_period(&self) -> Duration {
        self.config.per.duration()
    }

    /// The write conflicts if the limit is reached.
    pub(super) fn prepare_increment(&self, now: Time) -> Write {
        let period = self.get_period();
        Write::add::<Window>(&self.row_id, 1, 0..=self.config.calls.into())
            .with_value(&Window { ends: now.saturating_add(period) })
            .with_ttl(period)
    }

    pub(super) fn check_window(&self, window: Option<Counter>) -> Result<(), CallError> {
        let LimitConfig { calls, per, .. } = self.config;
        if window.map_or(0, |window| window.amount) < (*calls).into() {
            return Ok(());
        }
        let period_millis = i64::try_from(per.duration().as_millis()).unwrap_or(i64::MAX);
        let remaining_millis = window.map_or(period_millis, |window| window.ttl_millis);
        let detail = ErrorDetail::new(
            ErrorCode::RATE_LIMITED,
            format!("the limit of {calls} per {per:?} on these calls is reached").to_lowercase(),
            "Wait retryAfterMs, then call again.",
        );
        Err(CallError::RateLimited {
            retry_after_ms: remaining_millis.clamp(1, period_millis),
            detail,
        })
    }
}
