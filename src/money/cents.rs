use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Currency;

/// Fifteen digits: the most that Stripe accepts, and exact in every JSON parser.
const MAX_MINOR_UNITS: i64 = 999_999_999_999_999;

/// A whole number of a currency's minor units, never negative.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "i64")]
#[schemars(extend("minimum" = 0, "maximum" = MAX_MINOR_UNITS))]
pub(crate) struct Cents(i64);

#[derive(Debug, thiserror::Error)]
pub(crate) enum AmountError {
    #[error(
        "an amount is digits with at most one point, such as \"12.00\": no sign, exponent or comma"
    )]
    Malformed,
    #[error("{currency} has {} decimal places, and the amount has more; round it", currency.decimals())]
    TooPrecise { currency: Currency },
    #[error("an amount is from 0 to {MAX_MINOR_UNITS} minor units")]
    OutOfRange,
}

impl Cents {
    /// Parses an amount in major units, such as `12.50`.
    pub(crate) fn parse(text: &str, currency: Currency) -> Result<Self, AmountError> {
        let is_digits =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let (whole, fraction) = match text.split_once('.') {
            Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) => (whole, fraction),
            None if is_digits(text) => (text, ""),
            _ => return Err(AmountError::Malformed),
        };
        let decimals = currency.decimals();
        if fraction.len() > decimals {
            return Err(AmountError::TooPrecise { currency });
        }
        let minor_units = format!("{whole}{fraction:0<decimals$}").parse::<i64>();
        minor_units.map_err(|_| AmountError::OutOfRange)?.try_into()
    }

    pub(crate) fn get(self) -> i64 {
        self.0
    }

    /// Formats the amount in major units, such as `12.50 USD`.
    pub(crate) fn format_in(self, currency: Currency) -> String {
        let decimals = currency.decimals();
        let mut text = format!("{:0width$}", self.0, width = decimals + 1);
        if decimals > 0 {
            text.insert(text.len() - decimals, '.');
        }
        format!("{text} {currency}")
    }
}

impl TryFrom<i64> for Cents {
    type Error = AmountError;

    fn try_from(minor_units: i64) -> Result<Self, AmountError> {
        (0..=MAX_MINOR_UNITS)
            .contains(&minor_units)
            .then_some(Self(minor_units))
            .ok_or(AmountError::OutOfRange)
    }
}
