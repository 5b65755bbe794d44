//! The lease engine's input, and validation of its fields.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::accounting::EngineError;
use crate::accounting::number::{Money, Number};

/// With a `remeasurement`, the fields describe the remaining term and the facts at that date.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(in crate::accounting) struct Input {
    pub(super) lease_id: Option<String>,
    pub(super) description: Option<String>,

    pub(super) amount: Option<Number>,
    pub(super) periods: Option<u32>,
    pub(super) annual_escalation: Option<Number>,
    pub(super) rent_free_periods: Option<u32>,
    pub(super) payments: Option<Vec<Number>>,
    pub(super) payment_timing: Option<Timing>,
    pub(super) periods_per_year: Option<u32>,
    pub(super) annual_ibr: Option<Number>,
    pub(super) rate_basis: Option<RateBasis>,

    pub(super) initial_direct_costs: Option<Number>,
    pub(super) prepaid_rent: Option<Number>,
    pub(super) incentives: Option<Number>,
    pub(super) incentives_receivable: Option<Vec<PeriodAmount>>,
    pub(super) variable_payments: Option<Vec<PeriodAmount>>,
    pub(super) purchase_option: Option<PurchaseOption>,
    pub(super) residual_guarantee: Option<ResidualGuarantee>,
    pub(super) termination_penalty: Option<Number>,

    pub(super) classification: Option<Classification>,
    pub(super) short_term_election: Option<bool>,
    pub(super) transfers_ownership: Option<bool>,
    pub(super) specialized_asset: Option<bool>,
    pub(super) economic_life_periods: Option<u32>,
    pub(super) total_economic_life_periods: Option<u32>,
    pub(super) useful_life_periods: Option<u32>,
    pub(super) fair_value: Option<Number>,
    pub(super) life_threshold: Option<Number>,
    pub(super) value_threshold: Option<Number>,

    pub(super) as_of_period: Option<u32>,
    pub(super) remeasurement: Option<Remeasurement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Timing {
    #[default]
    Arrears,
    Advance,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RateBasis {
    #[default]
    IncrementalBorrowing,
    Implicit,
    RiskFree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Classification {
    Finance,
    Operating,
    /// Derived from the term and `shortTermElection`, so it is not accepted as input.
    #[serde(skip_deserializing)]
    ShortTerm,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PeriodAmount {
    pub(super) period: u32,
    pub(super) amount: Number,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct PurchaseOption {
    pub(super) price: Option<Number>,
    pub(super) reasonably_certain: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ResidualGuarantee {
    pub(super) amount: Number,
    pub(super) probable_payment: Number,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Remeasurement {
    pub(super) reason: Option<Reason>,
    pub(super) after_period: Option<u32>,
    /// A nested [`Input`], parsed only after its nesting depth has been checked.
    pub(super) original: Option<Box<RawValue>>,
    pub(super) liability_before: Option<Number>,
    pub(super) rou_before: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reason {
    Term,
    PurchaseOption,
    Modification,
    Guarantee,
    Contingency,
    Index,
    PartialTermination,
}

impl Input {
    pub(super) fn elects_short_term(&self) -> bool {
        self.short_term_election.unwrap_or(true)
    }

    pub(super) fn life_threshold(&self) -> Number {
        self.life_threshold.unwrap_or(Number(Decimal::new(75, 2)))
    }

    pub(super) fn value_threshold(&self) -> Number {
        self.value_threshold.unwrap_or(Number(Decimal::new(90, 2)))
    }

    pub(super) fn will_purchase(&self) -> bool {
        self.purchase_option.is_some_and(|option| option.reasonably_certain)
    }

    pub(super) fn will_own_asset(&self) -> bool {
        self.will_purchase() || self.transfers_ownership == Some(true)
    }
}

/// Rejects a negative `amount` and rounds it to the cent. An absent `amount` is zero.
pub(super) fn validate_amount(
    field: &'static str,
    amount: Option<Number>,
) -> Result<Money, EngineError> {
    let amount = amount.unwrap_or_default().0;
    if amount < Decimal::ZERO {
        return Err(EngineError::Invalid(field, "must not be negative".into()));
    }
    Ok(Money::round(amount))
}

pub(super) fn validate_fraction(
    field: &'static str,
    number: Number,
) -> Result<Decimal, EngineError> {
    let is_in_range = (Decimal::ZERO..=Decimal::ONE).contains(&number.0);
    EngineError::ensure_valid(
        is_in_range,
        field,
        "must be a fraction from 0 to 1, such as 0.05 for 5%",
    )?;
    Ok(number.0)
}

pub(super) fn validate_range(
    field: &'static str,
    count: u32,
    min: u32,
    max: u32,
) -> Result<u32, EngineError> {
    EngineError::ensure_valid(
        (min..=max).contains(&count),
        field,
        format!("must be from {min} to {max}"),
    )?;
    Ok(count)
}
