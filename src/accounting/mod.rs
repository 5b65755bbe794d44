//! Accounting engines for ASC 842, 606 and 718. Judgments are inputs: an engine never makes one.
//! Each is a pure function in decimal arithmetic, so its output is identical on every machine.

mod error;
mod journal;
mod lease;
mod number;
mod revenue;
mod sbc;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use error::EngineError;

use crate::json;

/// An accounting engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// A lessee's lease, under ASC 842.
    Lease,
    /// A contract's revenue, under ASC 606.
    Revenue,
    /// Share-based compensation, under ASC 718.
    Sbc,
}

impl Engine {
    /// The result fields that a summary omits.
    pub(crate) const DETAIL_FIELDS: [&str; 2] = ["schedule", "journalEntries"];

    /// Measures `input`, a JSON object, and returns the result as a JSON object.
    ///
    /// # Errors
    ///
    /// If a fact is missing or malformed, or the case is not supported.
    pub fn measure_json(self, input: &str) -> Result<Box<RawValue>, EngineError> {
        match self {
            Self::Lease => run_measurement(lease::measure_lease, input),
            Self::Revenue => run_measurement(revenue::measure_revenue, input),
            Self::Sbc => run_measurement(sbc::measure_award, input),
        }
    }

    /// Returns the output version. Increment it whenever the output for any input changes, because
    /// evidence packs are verified against the exact bytes.
    pub(crate) fn get_version(self) -> u32 {
        match self {
            Self::Lease => lease::VERSION,
            Self::Revenue => revenue::VERSION,
            Self::Sbc => sbc::VERSION,
        }
    }

    /// Returns the space-separated field names of a `schedule` row.
    pub(crate) fn get_schedule_columns(self) -> &'static str {
        match self {
            Self::Lease => lease::COLUMNS,
            Self::Revenue => revenue::COLUMNS,
            Self::Sbc => sbc::COLUMNS,
        }
    }
}

fn run_measurement<I: DeserializeOwned, O: Serialize>(
    measure: fn(I) -> Result<O, EngineError>,
    input: &str,
) -> Result<Box<RawValue>, EngineError> {
    let input = json::from_str(input).map_err(EngineError::Malformed)?;
    Ok(json::to_raw(&measure(input)?))
}
