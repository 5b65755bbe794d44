//! The journal entries of a lease measurement.

use super::input::Classification;
use super::measurement::Measurement;
use super::schedule::ScheduleRow;
use crate::accounting::EngineError;
use crate::accounting::journal::Journal;
use crate::accounting::number::Money;

const ASSET: &str = "Right-of-use asset";
const LIABILITY: &str = "Lease liability";
const CASH: &str = "Cash";
const PREPAID: &str = "Prepaid rent";
const ACCRUED: &str = "Prepaid or accrued rent";
const PROPERTY: &str = "Property and equipment";

pub(super) fn build_journal(lease: &Measurement) -> Result<Journal, EngineError> {
    let mut journal = Journal::default();
    post_opening_entry(&mut journal, lease)?;
    let last_period = lease.terms.start + lease.terms.periods;
    let mut already_paid = lease.paid_at_commencement;
    for row in &lease.rows {
        if row.period > last_period {
            let cost = row.rou_amortization;
            journal.post_entry(
                row.period,
                "Depreciation",
                &[("Depreciation expense", cost), (PROPERTY, -cost)],
            )?;
            continue;
        }
        let paid = row.payment - std::mem::take(&mut already_paid);
        post_period_entry(&mut journal, lease.classification, row, paid)?;
        if row.period == last_period {
            let remaining_rou = row.closing_rou;
            journal.post_entry(
                last_period,
                "Transfer of ownership",
                &[(PROPERTY, remaining_rou), (ASSET, -remaining_rou)],
            )?;
        }
    }
    Ok(journal)
}

fn post_opening_entry(journal: &mut Journal, lease: &Measurement) -> Result<(), EngineError> {
    let terms = &lease.terms;
    let prepaid = (PREPAID, -terms.prepaid);
    let cash = (CASH, terms.incentives - terms.direct_costs - lease.paid_at_commencement);
    match lease.adjustment {
        Some(adjustment) => {
            let asset = (ASSET, adjustment.rou_after - adjustment.rou_before);
            let gain = ("Gain on remeasurement", -adjustment.gain);
            journal.post_entry(
                terms.start,
                "Remeasurement",
                &[asset, (LIABILITY, -adjustment.adjustment), gain, prepaid, cash],
            )
        }
        None if lease.classification == Classification::ShortTerm => journal.post_entry(
            0,
            "Commencement",
            &[(ACCRUED, terms.sum_capitalized_costs()), prepaid, cash],
        ),
        None => journal.post_entry(
            0,
            "Commencement",
            &[(ASSET, lease.rou), (LIABILITY, -lease.liability), prepaid, cash],
        ),
    }
}

fn post_period_entry(
    journal: &mut Journal,
    classification: Classification,
    row: &ScheduleRow,
    paid: Money,
) -> Result<(), EngineError> {
    let variable = ("Variable lease cost", row.variable_cost);
    let cash = (CASH, -(paid + row.variable_cost));
    let liability = (LIABILITY, paid - row.interest);
    let asset = (ASSET, -row.rou_amortization);
    let cost = row.period_expense;
    let lines: &[_] = match classification {
        Classification::Finance => &[
            ("Interest expense", row.interest),
            ("Amortization expense", row.rou_amortization),
            variable,
            liability,
            asset,
            cash,
        ],
        Classification::Operating => {
            &[("Operating lease cost", cost), variable, liability, asset, cash]
        }
        Classification::ShortTerm => {
            &[("Short-term lease cost", cost), variable, (ACCRUED, paid - cost), cash]
        }
    };
    journal.post_entry(row.period, "Lease cost and payment", lines)
}
