//! The balance sheet at one date, and the maturity table of ASC 842-20-50-6.

use serde::Serialize;

use super::input::{Classification, validate_range};
use super::measurement::Measurement;
use crate::accounting::EngineError;
use crate::accounting::number::Money;

#[derive(Debug)]
pub(super) struct Disclosure {
    pub(super) balances: Balances,
    /// A short-term lease has no liability to reconcile to.
    pub(super) maturities: Option<Maturities>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Balances {
    as_of_period: u32,
    rou: Money,
    liability: Money,
    /// The decrease in the liability over the next 12 months.
    current_liability: Money,
    noncurrent_liability: Money,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Maturities {
    years: [Money; 5],
    thereafter: Money,
    total_undiscounted: Money,
    imputed_interest: Money,
    liability: Money,
}

impl Disclosure {
    pub(super) fn new(lease: &Measurement) -> Result<Self, EngineError> {
        let terms = &lease.terms;
        let as_of = lease.input.as_of_period.unwrap_or(terms.start);
        validate_range(
            "asOfPeriod",
            as_of,
            terms.start,
            lease.rows.last().map_or(terms.start, |row| row.period),
        )?;
        let (past_rows, future_rows) =
            lease.rows.split_at(lease.rows.partition_point(|row| row.period <= as_of));
        let (liability, rou, already_paid) = match past_rows.last() {
            Some(row) => (row.closing_liability, row.closing_rou, Money::ZERO),
            None => (lease.liability, lease.rou, lease.paid_at_commencement),
        };

        let by_year = future_rows.chunks(terms.periods_per_year as usize);
        let liability_after_year = by_year
            .clone()
            .next()
            .and_then(<[_]>::last)
            .map_or(Money::ZERO, |row| row.closing_liability);
        let current_liability = (liability - liability_after_year).min(liability).max(Money::ZERO);

        let mut yearly_payments =
            by_year.map(|rows| rows.iter().map(|row| row.payment).sum::<Money>());
        let years = [already_paid, Money::ZERO, Money::ZERO, Money::ZERO, Money::ZERO]
            .map(|paid| yearly_payments.next().unwrap_or_default() - paid);
        let thereafter = yearly_payments.sum();
        let total_undiscounted = years.into_iter().sum::<Money>() + thereafter;
        let maturities = Maturities {
            years,
            thereafter,
            total_undiscounted,
            imputed_interest: total_undiscounted - liability,
            liability,
        };
        Ok(Self {
            balances: Balances {
                as_of_period: as_of,
                rou,
                liability,
                current_liability,
                noncurrent_liability: liability - current_liability,
            },
            maturities: (lease.classification != Classification::ShortTerm).then_some(maturities),
        })
    }
}
