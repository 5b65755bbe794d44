//! The rollforward. Balances and cumulative costs are rounded, and each flow is a difference of
//! those, so every row reconciles and the last needs no rounding adjustment.

use rust_decimal::Decimal;
use serde::Serialize;

use super::terms::Terms;
use crate::accounting::number::Money;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScheduleRow {
    pub(super) period: u32,
    pub(super) opening_liability: Money,
    pub(super) interest: Money,
    pub(super) payment: Money,
    pub(super) principal: Money,
    pub(super) closing_liability: Money,
    pub(super) rou_amortization: Money,
    pub(super) closing_rou: Money,
    pub(super) period_expense: Money,
    /// Paid and expensed on top of `payment` and `period_expense`.
    pub(super) variable_cost: Money,
}

/// How the lease cost is recognized in the income statement.
#[derive(Clone, Copy, Debug)]
pub(super) enum CostPattern {
    /// Interest, plus straight-line amortization of the asset over `periods`.
    Amortized { periods: u32 },
    /// The total cost, straight-line. The asset is amortized by the cost less interest.
    StraightLine(Money),
    /// The total cost, straight-line, with no asset or liability.
    Unrecognized(Money),
}

/// Builds the schedule from each period's opening liability and the initial asset, `rou`.
pub(super) fn build_schedule(
    terms: &Terms,
    opening_liabilities: &[Money],
    rou: Money,
    cost: CostPattern,
) -> Vec<ScheduleRow> {
    let (total, period_count) = match cost {
        CostPattern::Amortized { periods } => (rou, periods),
        CostPattern::StraightLine(total) | CostPattern::Unrecognized(total) => {
            (total, terms.periods)
        }
    };
    let get_amount =
        |amounts: &[Money], index: u32| amounts.get(index as usize).copied().unwrap_or_default();
    let mut allocated = Money::ZERO;
    let mut closing_rou = rou;
    let build_row = |index: u32| {
        let period_number: u32 = index + 1;
        let to_date = Money::round(
            total.get() * Decimal::from(period_number.min(period_count))
                / Decimal::from(period_count),
        );
        let period_share = to_date - allocated;
        allocated = to_date;

        let rent = get_amount(&terms.rents, index);
        let payment =
            if period_number == terms.periods { rent + terms.final_payment } else { rent };
        let opening_liability = get_amount(opening_liabilities, index);
        let closing_liability = get_amount(opening_liabilities, period_number);
        let principal = opening_liability - closing_liability;
        let interest = payment - principal;
        let (interest, rou_amortization, period_expense) = match cost {
            CostPattern::Amortized { .. } => (interest, period_share, interest + period_share),
            CostPattern::StraightLine(_) => (interest, period_share - interest, period_share),
            CostPattern::Unrecognized(_) => (Money::ZERO, Money::ZERO, period_share),
        };
        closing_rou = closing_rou - rou_amortization;
        ScheduleRow {
            period: terms.start + period_number,
            opening_liability,
            interest,
            payment,
            principal,
            closing_liability,
            rou_amortization,
            closing_rou,
            period_expense,
            variable_cost: get_amount(&terms.variable, index),
        }
    };
    (0..terms.periods.max(period_count)).map(build_row).collect()
}
