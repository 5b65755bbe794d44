//! The change between two dates, as schedule rows and as journal entries.

use jiff::civil::Date;
use serde::Serialize;

use super::calendar;
use super::input::Input;
use super::vesting::{Position, Vesting};
use crate::accounting::EngineError;
use crate::accounting::journal::Journal;
use crate::accounting::number::{Fixed, Money, Number};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    expected_to_vest: Fixed<2>,
    total_cost: Money,
    years_elapsed: Fixed<4>,
    cumulative_before: Money,
    period_cost: Money,
    cumulative_cost: Money,
    remaining: Money,
    forfeited_this_period: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScheduleRow {
    period: u32,
    period_start: Date,
    period_end: Date,
    annual_forfeiture_rate: Option<Number>,
    total_forfeiture_rate: Option<Number>,
    performance_probable: Option<bool>,
    #[serde(flatten)]
    summary: Summary,
}

impl Summary {
    fn from_positions(opening: Position, closing: Position) -> Self {
        Self {
            expected_to_vest: closing.shares,
            total_cost: closing.total_cost,
            years_elapsed: closing.years,
            cumulative_before: opening.earned,
            period_cost: closing.earned - opening.earned,
            cumulative_cost: closing.earned,
            remaining: closing.total_cost - closing.earned,
            forfeited_this_period: closing.forfeited - opening.forfeited,
        }
    }
}

/// Appends a row and a journal entry for each period, and returns the summary of all periods.
pub(super) fn append_periods(
    rows: &mut Vec<ScheduleRow>,
    journal: &mut Journal,
    vesting: &mut Vesting<'_>,
    input: &Input,
) -> Result<Summary, EngineError> {
    let periods = calendar::list_periods(input)?;
    let initial = vesting.advance_to(periods.first().map_or_default(|&(start, _)| start))?;
    let mut opening = initial;
    for (period, (period_start, period_end)) in (1..).zip(periods) {
        let closing = vesting.advance_to(calendar::add_days(period_end, 1))?;
        let summary = Summary::from_positions(opening, closing);
        let estimates = vesting.estimates;
        let cost = summary.period_cost;
        journal.post_entry(
            period,
            "Share-based compensation",
            &[("Compensation cost", cost), ("Additional paid-in capital", -cost)],
        )?;
        rows.push(ScheduleRow {
            period,
            period_start,
            period_end,
            annual_forfeiture_rate: estimates.annual_forfeiture_rate,
            total_forfeiture_rate: estimates.total_forfeiture_rate,
            performance_probable: estimates.performance_probable,
            summary,
        });
        opening = closing;
    }
    Ok(Summary::from_positions(initial, opening))
}
