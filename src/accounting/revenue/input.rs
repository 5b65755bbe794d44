//! The revenue engine's input.

use serde::{Deserialize, Serialize};

use super::price::Item;
use crate::accounting::EngineError;
use crate::accounting::number::Number;

const MAX_PROGRESS_PLACES: u32 = 10;

/// Repeats the fields of [`Period`], because `Number` cannot be deserialized through `flatten`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(in crate::accounting) struct Input {
    pub(super) contract_id: Option<String>,
    pub(super) description: Option<String>,
    pub(super) periods: Option<Vec<Period>>,
    timing: Option<Timing>,
    loss_basis: Option<LossBasis>,
    progress_places: Option<u32>,
    transaction_price: Option<Number>,
    variable_consideration: Option<Vec<Item>>,
    constrained_price: Option<Number>,
    estimated_total_cost: Option<Number>,
    estimated_cost_to_complete: Option<Number>,
    costs_incurred_to_date: Option<Number>,
    uninstalled_materials: Option<Number>,
    wasted_costs: Option<Number>,
    billings_to_date: Option<Number>,
    progress_measurable: Option<bool>,
    recoverable_costs: Option<Number>,
    control_transferred: Option<bool>,
}

/// The inputs that changed by the end of a period. Every amount is cumulative.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Period {
    pub(super) label: Option<String>,
    pub(super) transaction_price: Option<Number>,
    pub(super) variable_consideration: Option<Vec<Item>>,
    pub(super) constrained_price: Option<Number>,
    pub(super) estimated_total_cost: Option<Number>,
    pub(super) estimated_cost_to_complete: Option<Number>,
    pub(super) costs_incurred_to_date: Option<Number>,
    pub(super) uninstalled_materials: Option<Number>,
    pub(super) wasted_costs: Option<Number>,
    pub(super) billings_to_date: Option<Number>,
    pub(super) progress_measurable: Option<bool>,
    pub(super) recoverable_costs: Option<Number>,
    pub(super) control_transferred: Option<bool>,
}

/// The judgments that apply to the whole contract.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Policy {
    pub(super) timing: Timing,
    pub(super) loss_basis: LossBasis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) progress_places: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Timing {
    OverTime,
    PointInTime,
}

/// The price against which a loss is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LossBasis {
    Constrained,
    Unconstrained,
    /// The contract is outside ASC 605-35, so no loss is provided for.
    None,
}

impl Input {
    pub(super) fn resolve_policy(&self) -> Result<Policy, EngineError> {
        let progress_places = self.progress_places;
        EngineError::ensure_valid(
            progress_places.is_none_or(|places| (1..=MAX_PROGRESS_PLACES).contains(&places)),
            "progressPlaces",
            format!("must be from 1 to {MAX_PROGRESS_PLACES}"),
        )?;
        Ok(Policy {
            timing: self.timing.unwrap_or(Timing::OverTime),
            loss_basis: self.loss_basis.unwrap_or(LossBasis::Constrained),
            progress_places,
        })
    }

    pub(super) fn into_period(self) -> Period {
        Period {
            label: None,
            transaction_price: self.transaction_price,
            variable_consideration: self.variable_consideration,
            constrained_price: self.constrained_price,
            estimated_total_cost: self.estimated_total_cost,
            estimated_cost_to_complete: self.estimated_cost_to_complete,
            costs_incurred_to_date: self.costs_incurred_to_date,
            uninstalled_materials: self.uninstalled_materials,
            wasted_costs: self.wasted_costs,
            billings_to_date: self.billings_to_date,
            progress_measurable: self.progress_measurable,
            recoverable_costs: self.recoverable_costs,
            control_transferred: self.control_transferred,
        }
    }
}
