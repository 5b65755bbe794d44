//! ASC 718: the cost of one equity award, valued at grant and spread over its service.

mod award;
mod calendar;
mod events;
mod input;
mod math;
mod option;
mod schedule;
#[cfg(test)]
pub(super) mod tests;
mod vesting;

use rust_decimal::Decimal;
use serde::Serialize;

use self::award::{Award, Policy};
use self::input::{Classification, Condition, Input};
use self::option::OptionTerms;
use self::schedule::{ScheduleRow, Summary};
use super::EngineError;
use super::journal::Journal;
use super::number::{Fixed, Money, Number};

pub(super) const VERSION: u32 = 1;
pub(super) const COLUMNS: &str = "period periodStart periodEnd yearsElapsed annualForfeitureRate totalForfeitureRate performanceProbable forfeitedThisPeriod expectedToVest totalCost cumulativeBefore periodCost cumulativeCost remaining";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Output {
    #[serde(skip_serializing_if = "Option::is_none")]
    grant_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    unit_fv: Number,
    /// The model's value, before it is rounded to `unit_fv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    option_value: Option<Fixed<10>>,
    #[serde(flatten)]
    cost: Option<Cost>,
    judgments: Judgments,
    schedule: Vec<ScheduleRow>,
    journal_entries: Journal,
}

#[derive(Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Cost {
    AtGrant {
        total_cost: Money,
    },
    OverService {
        #[serde(flatten)]
        summary: Summary,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tranches: Vec<vesting::TrancheCost>,
    },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Judgments {
    classification: Classification,
    condition: Condition,
    #[serde(skip_serializing_if = "Option::is_none")]
    grant_date_fv: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    option: Option<OptionTerms>,
    #[serde(flatten)]
    policy: Option<Policy>,
    /// The estimates in effect at `periodEnd`. The schedule shows earlier values.
    #[serde(flatten)]
    estimates: Option<events::Estimates>,
}

pub(super) fn measure_award(input: Input) -> Result<Output, EngineError> {
    if input.classification == Classification::Liability {
        return Err(EngineError::Unsupported(
            "a liability `classification`, which is valued again at each reporting date",
        ));
    }
    if input.option.is_some() && input.condition == Condition::Market {
        return Err(EngineError::Unsupported(
            "Black-Scholes-Merton for a market `condition`; give a lattice or Monte Carlo value as `grantDateFv`",
        ));
    }
    EngineError::ensure_valid(
        input.option.is_none() || input.grant_date_fv.is_none(),
        "option",
        "cannot be given with `grantDateFv`",
    )?;
    let option_value = input.option.map(OptionTerms::compute_call_value).transpose()?;
    let unit_fv = option_value
        .map(award::round_to_four_places)
        .or(input.grant_date_fv.map(award::normalize_fair_value));

    let mut judgments = Judgments {
        classification: input.classification,
        condition: input.condition,
        grant_date_fv: input.grant_date_fv,
        option: input.option,
        policy: None,
        estimates: None,
    };
    let mut schedule = Vec::new();
    let mut journal_entries = Journal::default();
    let (unit_fv, cost) = match unit_fv {
        Some(unit_fv) if input.is_valuation_only() => {
            let value = input
                .shares
                .map(|shares| award::compute_total_value(*shares, unit_fv))
                .transpose()?;
            (unit_fv, value.map(|value| Cost::AtGrant { total_cost: Money::round(value) }))
        }
        _ => {
            let award = Award::new(&input, unit_fv)?;
            let mut vesting = vesting::Vesting::new(&award, &input)?;
            let summary = schedule::append_periods(
                &mut schedule,
                &mut journal_entries,
                &mut vesting,
                &input,
            )?;
            judgments.policy = Some(award.policy);
            judgments.estimates = Some(vesting.estimates);
            let tranches =
                if input.tranches.is_some() { vesting.list_tranche_costs() } else { Vec::new() };
            (award.compute_average_unit_fv(), Some(Cost::OverService { summary, tranches }))
        }
    };
    Ok(Output {
        grant_id: input.grant_id,
        description: input.description,
        unit_fv: Number(unit_fv),
        option_value: option_value.map(Fixed::round),
        cost,
        judgments,
        schedule,
        journal_entries,
    })
}

fn is_between(value: Number, min: Decimal, max: Decimal) -> bool {
    (min..=max).contains(&*value)
}
