//! A lessee's lease, under ASC 842.

mod adjustment;
mod classify;
mod disclosure;
mod entries;
mod input;
mod judgments;
mod measurement;
mod remeasure;
mod schedule;
mod terms;
#[cfg(test)]
pub(super) mod tests;

use serde::Serialize;
use serde_json::value::RawValue;

use self::adjustment::Adjustment;
use self::classify::ClassificationTests;
use self::disclosure::{Balances, Disclosure, Maturities};
use self::input::{Classification, Input, Timing};
use self::judgments::Judgments;
use self::schedule::ScheduleRow;
use super::EngineError;
use super::journal::Journal;
use super::number::Money;

pub(super) const VERSION: u32 = 1;
pub(super) const COLUMNS: &str = "period openingLiability interest payment principal \
    closingLiability rouAmortization closingRou periodExpense variableCost";

const MAX_TEXT_BYTES: usize = 2000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Output {
    lease_id: Option<String>,
    description: Option<String>,
    classification: Classification,
    reasons: Vec<String>,
    classification_tests: ClassificationTests,
    payment_timing: Timing,
    periods_per_year: u32,
    /// Serialized as a JSON number. `None` if a short-term lease has no rate.
    periodic_rate: Option<Box<RawValue>>,
    initial_liability: Money,
    initial_rou: Money,
    payment_at_commencement: Money,
    amortization_periods: Option<u32>,
    total_payments: Money,
    total_interest: Money,
    total_lease_cost: Money,
    total_variable_cost: Money,
    remeasurement: Option<Adjustment>,
    balances: Balances,
    maturities: Option<Maturities>,
    judgments: Judgments,
    schedule: Vec<ScheduleRow>,
    journal_entries: Journal,
}

pub(super) fn measure_lease(input: Input) -> Result<Output, EngineError> {
    for (field, text) in [("leaseId", &input.lease_id), ("description", &input.description)] {
        let is_within_limit = text.as_ref().is_none_or(|text| text.len() <= MAX_TEXT_BYTES);
        EngineError::ensure_valid(
            is_within_limit,
            field,
            format!("must be at most {MAX_TEXT_BYTES} bytes"),
        )?;
    }
    let lease = remeasure::measure_with_history(input, 0)?;
    let Disclosure { balances, maturities } = Disclosure::new(&lease)?;
    let sum_column = |column: fn(&ScheduleRow) -> Money| lease.rows.iter().map(column).sum();
    let rate = lease.terms.periodic_rate.map(|rate| rate.round_dp(18).normalize().to_string());
    Ok(Output {
        judgments: Judgments::from_measurement(&lease),
        journal_entries: entries::build_journal(&lease)?,
        total_payments: sum_column(|row| row.payment),
        total_interest: sum_column(|row| row.interest),
        total_lease_cost: sum_column(|row| row.period_expense),
        total_variable_cost: sum_column(|row| row.variable_cost),
        lease_id: lease.input.lease_id,
        description: lease.input.description,
        classification: lease.classification,
        reasons: lease.reasons,
        classification_tests: lease.tests,
        payment_timing: lease.terms.timing,
        periods_per_year: lease.terms.periods_per_year,
        periodic_rate: rate.and_then(|text| RawValue::from_string(text).ok()),
        initial_liability: lease.liability,
        initial_rou: lease.rou,
        payment_at_commencement: lease.paid_at_commencement,
        amortization_periods: lease.amortization_periods,
        remeasurement: lease.adjustment,
        balances,
        maturities,
        schedule: lease.rows,
    })
}
