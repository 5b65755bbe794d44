//! ASC 606: one performance obligation, measured cost-to-cost or at a point in time.

mod facts;
mod input;
mod position;
mod price;
mod schedule;
#[cfg(test)]
pub(super) mod tests;

use serde::Serialize;

use self::facts::{Contract, Facts};
use self::input::{Input, Policy};
use self::position::Position;
use self::schedule::ScheduleRow;
use super::EngineError;
use super::journal::Journal;

pub(super) const VERSION: u32 = 1;
pub(super) const COLUMNS: &str = "period label estimatedPrice price estimatedTotalCost costsToDate uninstalledMaterials wastedCosts poc periodRevenue catchUp periodCost periodGrossProfit revenueToDate costOfRevenue grossProfitToDate estimatedTotalLoss lossProvision billings contractAsset contractLiability";

const MAX_PERIODS: usize = 1200;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Output {
    #[serde(skip_serializing_if = "Option::is_none")]
    contract_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// The position at the end of the last period.
    #[serde(flatten)]
    position: Position,
    judgments: Judgments,
    schedule: Vec<ScheduleRow>,
    journal_entries: Journal,
}

/// The judgments in effect in the last period. The schedule shows earlier values.
#[derive(Debug, Serialize)]
struct Judgments {
    #[serde(flatten)]
    policy: Policy,
    #[serde(flatten)]
    contract: Contract,
}

pub(super) fn measure_revenue(mut input: Input) -> Result<Output, EngineError> {
    let policy = input.resolve_policy()?;
    let is_series = input.periods.is_some();
    let periods = input.periods.take().unwrap_or_else(|| vec![input::Period::default()]);
    EngineError::ensure_valid(
        (1..=MAX_PERIODS).contains(&periods.len()),
        "periods",
        format!("must list 1 to {MAX_PERIODS} periods"),
    )?;
    let contract_id = input.contract_id.take();
    let description = input.description.take();
    let mut contract = Contract::default();
    contract.apply_period(input.into_period())?;

    let mut schedule = Vec::with_capacity(periods.len());
    let mut journal_entries = Journal::default();
    let mut previous: Option<(Facts, Position)> = None;
    for (period_number, mut period) in (1..).zip(periods) {
        let label = period.label.take();
        let facts = contract.apply_period(period).and_then(|()| contract.resolve_facts(policy));
        let facts = facts.map_err(|error| {
            if is_series { EngineError::InPeriod(period_number, error.into()) } else { error }
        })?;
        let position = Position::new(&facts, policy);
        let (opening, catch_up) = previous.map_or_default(|(previous_facts, opening)| {
            (opening, facts.compute_catch_up(&previous_facts, policy))
        });
        schedule::post_entries(&mut journal_entries, period_number, &opening, &position)?;
        schedule.push(ScheduleRow::new(period_number, label, &facts, &opening, position, catch_up));
        previous = Some((facts, position));
    }
    let position = previous.map_or_default(|(_, position)| position);
    Ok(Output {
        contract_id,
        description,
        position,
        judgments: Judgments { policy, contract },
        schedule,
        journal_entries,
    })
}
