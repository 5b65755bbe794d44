//! Wall-clock time. Only [`Clock`] reads it; domain logic takes `now` as a parameter.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// The source of wall-clock time, injected so that a test can control it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock(pub(crate) fn() -> Timestamp);

impl Clock {
    #[expect(clippy::disallowed_methods, reason = "the only read of the system clock")]
    pub(crate) const SYSTEM: Self = Self(Timestamp::now);

    pub(crate) fn now(self) -> Time {
        Time((self.0)())
    }
}

/// An instant, serialized as UTC with milliseconds so that its text sorts chronologically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[schemars(with = "String", description = "An instant.", extend("format" = "date-time"))]
pub(crate) struct Time(pub(crate) Timestamp);

impl Time {
    pub(crate) fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(Timestamp::MAX))
    }

    /// Returns zero if `earlier` is later than `self`.
    pub(crate) fn saturating_duration_since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or(Duration::ZERO)
    }

    /// Use this for the age of a cached value, since the wall clock can also step backwards.
    pub(crate) fn abs_diff(self, other: Self) -> Duration {
        self.0.duration_since(other.0).unsigned_abs()
    }

    pub(crate) fn to_utc_date(self) -> jiff::civil::Date {
        jiff::tz::Offset::UTC.to_datetime(self.0).date()
    }

    pub(crate) fn as_millis(self) -> i64 {
        self.0.as_millisecond()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.0))
    }
}
