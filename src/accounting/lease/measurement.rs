//! A lease, classified and rolled forward from its commencement or its remeasurement.

use super::adjustment::{Adjustment, OpeningBalances};
use super::classify::ClassificationTests;
use super::input::{Classification, Input, Timing, validate_range};
use super::schedule::{self, CostPattern, ScheduleRow};
use super::terms::{MAX_PERIODS, Terms};
use crate::accounting::EngineError;
use crate::accounting::number::Money;

#[derive(Debug)]
pub(super) struct Measurement {
    /// Includes the terms inherited from an original lease.
    pub(super) input: Input,
    pub(super) terms: Terms,
    pub(super) tests: ClassificationTests,
    pub(super) classification: Classification,
    pub(super) reasons: Vec<String>,
    /// A first payment in advance: in the asset and the first row, but not in `liability`.
    pub(super) paid_at_commencement: Money,
    pub(super) liability: Money,
    pub(super) rou: Money,
    pub(super) adjustment: Option<Adjustment>,
    /// `Some` only for a finance lease.
    pub(super) amortization_periods: Option<u32>,
    pub(super) rows: Vec<ScheduleRow>,
}

impl Measurement {
    /// `opening_balances` is `None` at commencement.
    pub(super) fn new(
        input: Input,
        opening_balances: Option<OpeningBalances>,
    ) -> Result<Self, EngineError> {
        let terms = Terms::from_input(
            &input,
            opening_balances.map_or(0, |opening_balances| opening_balances.period),
        )?;
        let tests = ClassificationTests::evaluate(&input, &terms)?;
        let (classification, mut reasons) = tests.classify_lease(&input, &terms)?;
        // Omitted facts must not reclassify a finance lease as an operating lease.
        let is_operating_by_default = classification == Classification::Operating
            && input.classification.is_none()
            && tests.lacks_life_and_value();
        if is_operating_by_default
            && opening_balances.is_some_and(|opening_balances| opening_balances.was_finance)
        {
            return Err(EngineError::Missing(
                "classification",
                "give it, or the facts to test this finance lease again",
            ));
        }

        let is_recognized = classification != Classification::ShortTerm;
        let opening_liabilities = if is_recognized {
            let missing = EngineError::Missing("annualIbr", "the payments are discounted at it");
            terms.compute_present_values(terms.final_payment).ok_or(missing)?
        } else {
            Vec::new()
        };
        let opening_liability = opening_liabilities.first().copied().unwrap_or_default();
        let adjustment = opening_balances
            .map(|opening_balances| {
                opening_balances
                    .compute_adjustment(opening_liability, terms.sum_capitalized_costs())
            })
            .transpose()?;
        let rou = match adjustment {
            Some(adjustment) => adjustment.rou_after,
            None if is_recognized => opening_liability + terms.sum_capitalized_costs(),
            None => Money::ZERO,
        };
        if rou < Money::ZERO {
            return Err(EngineError::Unsupported(
                "`incentives` that exceed the right-of-use asset",
            ));
        }

        let mut amortization_periods = None;
        let cost = match classification {
            Classification::Finance => {
                let periods =
                    get_amortization_periods(&input, &terms, opening_balances, &mut reasons)?;
                amortization_periods = Some(periods);
                CostPattern::Amortized { periods }
            }
            Classification::Operating => {
                CostPattern::StraightLine(terms.sum_payments() + rou - opening_liability)
            }
            Classification::ShortTerm => {
                CostPattern::Unrecognized(terms.sum_payments() + terms.sum_capitalized_costs())
            }
        };
        let rows = schedule::build_schedule(&terms, &opening_liabilities, rou, cost);
        let pays_at_commencement =
            is_recognized && opening_balances.is_none() && terms.timing == Timing::Advance;
        let paid_at_commencement = match terms.rents.first() {
            Some(&rent) if pays_at_commencement => rent,
            _ => Money::ZERO,
        };
        let liability = opening_liability - paid_at_commencement;
        Ok(Self {
            input,
            terms,
            tests,
            classification,
            reasons,
            paid_at_commencement,
            liability,
            rou,
            adjustment,
            amortization_periods,
            rows,
        })
    }
}

/// Returns the periods over which a finance lease's asset is amortized (ASC 842-20-35-8).
fn get_amortization_periods(
    input: &Input,
    terms: &Terms,
    opening_balances: Option<OpeningBalances>,
    reasons: &mut Vec<String>,
) -> Result<u32, EngineError> {
    let (field, life) = match input.useful_life_periods {
        Some(life) => ("usefulLifePeriods", Some(life)),
        None => ("economicLifePeriods", input.economic_life_periods),
    };
    let life = life.or(opening_balances.and_then(|opening_balances| opening_balances.owned_life));
    let periods = match life {
        Some(life) if input.will_own_asset() => life,
        Some(life) => life.min(terms.periods),
        None => {
            if input.will_own_asset() {
                reasons.push(
                    "no useful life was given, so the asset is amortized over the term".into(),
                );
            }
            terms.periods
        }
    };
    validate_range(field, periods, 1, MAX_PERIODS)
}
