//! Black-Scholes-Merton, with continuous rates.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::is_between;
use super::math::{exp, ln, normal_cdf, power};
use crate::accounting::EngineError;
use crate::accounting::number::Number;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct OptionTerms {
    share_price: Number,
    exercise_price: Number,
    expected_term_years: Number,
    volatility: Number,
    risk_free_rate: Number,
    #[serde(default)]
    dividend_yield: Number,
}

impl OptionTerms {
    pub(super) fn with_expected_term(self, expected_term_years: Number) -> Self {
        Self { expected_term_years, ..self }
    }

    /// Returns the value of one call option.
    pub(super) fn compute_call_value(self) -> Result<Decimal, EngineError> {
        self.validate_ranges()?;
        let years = *self.expected_term_years;
        let discounted_share = *self.share_price * exp(-*self.dividend_yield * years);
        let discounted_strike = *self.exercise_price * exp(-*self.risk_free_rate * years);
        let deviation = *self.volatility * power(years, Decimal::new(5, 1));
        // The limit of the formula, where it would divide by zero.
        if deviation < Decimal::new(1, 22) || self.exercise_price.is_zero() {
            return Ok((discounted_share - discounted_strike).max(Decimal::ZERO));
        }
        let drift = (*self.risk_free_rate - *self.dividend_yield) * years;
        let d1 = (ln(*self.share_price) - ln(*self.exercise_price) + drift) / deviation
            + deviation / Decimal::TWO;
        Ok((discounted_share * normal_cdf(d1) - discounted_strike * normal_cdf(d1 - deviation))
            .max(Decimal::ZERO))
    }

    /// These bounds prevent decimal overflow, and reject most percentages passed instead of
    /// fractions.
    fn validate_ranges(self) -> Result<(), EngineError> {
        let zero = Decimal::ZERO;
        let half = Decimal::new(5, 1);
        EngineError::ensure_valid(
            *self.share_price > zero,
            "option.sharePrice",
            "must be above zero",
        )?;
        EngineError::ensure_valid(
            *self.exercise_price >= zero,
            "option.exercisePrice",
            "must not be negative",
        )?;
        EngineError::ensure_valid(
            is_between(self.expected_term_years, zero, Decimal::ONE_HUNDRED),
            "expectedTermYears",
            "must be from 0 to 100",
        )?;
        EngineError::ensure_valid(
            is_between(self.volatility, zero, Decimal::from(5)),
            "option.volatility",
            "must be a fraction from 0 to 5, such as 0.3 for 30%",
        )?;
        EngineError::ensure_valid(
            is_between(self.risk_free_rate, Decimal::new(-1, 1), half),
            "option.riskFreeRate",
            "must be a fraction from -0.1 to 0.5",
        )?;
        EngineError::ensure_valid(
            is_between(self.dividend_yield, zero, half),
            "option.dividendYield",
            "must be a fraction from 0 to 0.5",
        )
    }
}
