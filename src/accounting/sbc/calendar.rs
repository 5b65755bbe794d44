//! Service in calendar months, and the periods of a schedule. A date denotes the start of that day.

use jiff::Span;
use jiff::civil::Date;
use rust_decimal::Decimal;

use super::input::Input;
use crate::accounting::EngineError;

pub(super) const MONTHS_PER_YEAR: Decimal = Decimal::from_parts(12, 0, 0, false, 0);
const MAX_PERIODS: usize = 1200;

pub(super) fn require_date(
    field: &'static str,
    date: Option<Date>,
    reason: &'static str,
) -> Result<Date, EngineError> {
    validate_date(field, date.ok_or(EngineError::Missing(field, reason))?)
}

/// Restricts `date` to the years 1900 to 2999, so that date arithmetic cannot overflow.
pub(super) fn validate_date(field: &'static str, date: Date) -> Result<Date, EngineError> {
    EngineError::ensure_valid(
        (1900..3000).contains(&date.year()),
        field,
        "must be in a year from 1900 to 2999",
    )?;
    Ok(date)
}

/// Returns the whole months from `grant_date` to `date`, plus the elapsed fraction of the next
/// month.
pub(super) fn count_months(grant_date: Date, date: Date) -> Decimal {
    if date <= grant_date {
        return Decimal::ZERO;
    }
    let month_difference = i32::from(date.year() - grant_date.year()) * 12
        + i32::from(date.month() - grant_date.month());
    let whole_months =
        month_difference - i32::from(add_months(grant_date, month_difference) > date);
    let month_start = add_months(grant_date, whole_months);
    let count_hours_until =
        |later: Date| Decimal::from(later.duration_since(month_start).as_hours());
    Decimal::from(whole_months)
        + count_hours_until(date) / count_hours_until(add_months(grant_date, whole_months + 1))
}

/// Returns the first and last day of each period. The last period may be shorter.
pub(super) fn list_periods(input: &Input) -> Result<Vec<(Date, Date)>, EngineError> {
    let start = require_date(
        "periodStart",
        input.period_start,
        "it is the first day whose cost is requested",
    )?;
    let end =
        require_date("periodEnd", input.period_end, "it is the last day whose cost is requested")?;
    EngineError::ensure_valid(start <= end, "periodEnd", "must not be before `periodStart`")?;
    let per_year = i32::from(input.periods_per_year.unwrap_or(1));
    EngineError::ensure_valid(
        matches!(per_year, 1 | 2 | 4 | 12),
        "periodsPerYear",
        "must be 1, 2, 4 or 12",
    )?;
    let get_first_day = |index: i32| add_months(start, index * 12 / per_year);
    let all_periods =
        (0..).map(|index| (get_first_day(index), add_days(get_first_day(index + 1), -1).min(end)));
    let periods: Vec<_> =
        all_periods.take_while(|&(first, _)| first <= end).take(MAX_PERIODS + 1).collect();
    EngineError::ensure_valid(
        periods.len() <= MAX_PERIODS,
        "periodEnd",
        format!("must be within {MAX_PERIODS} periods of `periodStart`"),
    )?;
    Ok(periods)
}

pub(super) fn add_days(date: Date, days: i8) -> Date {
    date.saturating_add(Span::new().days(days))
}

/// Clamps the day to the last day of the resulting month.
fn add_months(date: Date, months: i32) -> Date {
    date.saturating_add(Span::new().months(months))
}
