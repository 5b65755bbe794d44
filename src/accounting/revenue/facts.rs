//! The accumulated contract inputs, and the validated facts that they yield for one period.

use rust_decimal::Decimal;
use serde::Serialize;

use super::input::{Period, Policy, Timing};
use super::price::VariableConsideration;
use crate::accounting::EngineError;
use crate::accounting::number::{Money, Number};

/// The current value of each input. A value applies until a later period replaces it.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Contract {
    transaction_price: Option<Money>,
    #[serde(skip_serializing_if = "VariableConsideration::is_empty")]
    variable_consideration: VariableConsideration,
    #[serde(skip_serializing_if = "Option::is_none")]
    constrained_price: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_total_cost: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uninstalled_materials: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wasted_costs: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress_measurable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recoverable_costs: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    control_transferred: Option<bool>,
    #[serde(skip)]
    costs: Option<Money>,
    #[serde(skip)]
    billings: Option<Money>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub(super) method: Method,
    /// The price before the constraint on variable consideration.
    pub(super) estimated_price: Money,
    pub(super) price: Money,
    /// Invariant: `total_cost >= costs >= materials + waste`.
    pub(super) total_cost: Money,
    pub(super) costs: Money,
    pub(super) materials: Money,
    pub(super) waste: Money,
    pub(super) billings: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    CostToCost,
    /// Progress cannot be measured, so revenue is the costs that will be recovered (25-37).
    Recoverable(Money),
    AwaitingTransfer,
    Transferred,
}

impl Contract {
    pub(super) fn apply_period(&mut self, period: Period) -> Result<(), EngineError> {
        let is_repriced = period.variable_consideration.is_some()
            || period.transaction_price.is_some_and(|price| {
                self.transaction_price.is_some_and(|earlier| earlier != Money::round(*price))
            });
        if is_repriced && self.constrained_price.is_some() && period.constrained_price.is_none() {
            return Err(EngineError::Missing(
                "constrainedPrice",
                "the price has changed, so its constraint must be stated again",
            ));
        }
        for (field, stated, current) in [
            ("transactionPrice", period.transaction_price, &mut self.transaction_price),
            ("constrainedPrice", period.constrained_price, &mut self.constrained_price),
            ("estimatedTotalCost", period.estimated_total_cost, &mut self.estimated_total_cost),
            ("costsIncurredToDate", period.costs_incurred_to_date, &mut self.costs),
            ("uninstalledMaterials", period.uninstalled_materials, &mut self.uninstalled_materials),
            ("wastedCosts", period.wasted_costs, &mut self.wasted_costs),
            ("recoverableCosts", period.recoverable_costs, &mut self.recoverable_costs),
            ("billingsToDate", period.billings_to_date, &mut self.billings),
        ] {
            *current = validate_amount(field, stated)?.or(*current);
        }
        if let Some(to_complete) =
            validate_amount("estimatedCostToComplete", period.estimated_cost_to_complete)?
        {
            let total = Some(self.require_costs()? + to_complete);
            EngineError::ensure_valid(
                period.estimated_total_cost.is_none() || self.estimated_total_cost == total,
                "estimatedCostToComplete",
                "must be `estimatedTotalCost` less `costsIncurredToDate`",
            )?;
            self.estimated_total_cost = total;
        }
        self.progress_measurable = period.progress_measurable.or(self.progress_measurable);
        self.control_transferred = period.control_transferred.or(self.control_transferred);
        if period.progress_measurable == Some(true) && period.recoverable_costs.is_none() {
            self.recoverable_costs = None;
        }
        if let Some(items) = period.variable_consideration {
            self.variable_consideration.reassess_items(items)?;
        }
        Ok(())
    }

    pub(super) fn resolve_facts(&self, policy: Policy) -> Result<Facts, EngineError> {
        let fixed_price = self
            .transaction_price
            .ok_or(EngineError::Missing("transactionPrice", "revenue is a share of it"))?;
        let unconstrained = fixed_price + self.variable_consideration.included;
        EngineError::ensure_valid(
            unconstrained >= Money::ZERO,
            "variableConsideration",
            "must not take the price below zero",
        )?;
        let price = self.constrained_price.unwrap_or(unconstrained);
        EngineError::ensure_valid(
            price <= unconstrained,
            "constrainedPrice",
            format!("must not be above the transaction price, {unconstrained}"),
        )?;

        let method = self.select_method(policy.timing)?;
        let costs = self.require_costs()?;
        let materials = self.uninstalled_materials.unwrap_or_default();
        let waste = self.wasted_costs.unwrap_or_default();
        EngineError::ensure_valid(
            waste <= costs,
            "wastedCosts",
            "must be part of `costsIncurredToDate`",
        )?;
        EngineError::ensure_valid(
            materials + waste <= costs,
            "uninstalledMaterials",
            "must be part of `costsIncurredToDate`, and not also waste",
        )?;
        EngineError::ensure_valid(
            materials <= price,
            "uninstalledMaterials",
            "must not be above the price",
        )?;
        Ok(Facts {
            method,
            estimated_price: fixed_price + self.variable_consideration.estimate,
            price,
            // An estimate below the costs incurred would understate a loss.
            total_cost: self.estimated_total_cost.unwrap_or_default().max(costs),
            costs,
            materials,
            waste,
            billings: self.billings.unwrap_or_default(),
        })
    }

    fn require_costs(&self) -> Result<Money, EngineError> {
        self.costs
            .ok_or(EngineError::Missing("costsIncurredToDate", "give 0 if there are none yet"))
    }

    fn select_method(&self, timing: Timing) -> Result<Method, EngineError> {
        if timing == Timing::PointInTime {
            EngineError::ensure_valid(
                self.recoverable_costs.is_none(),
                "recoverableCosts",
                "applies only when `timing` is over_time",
            )?;
            let is_transferred = self.control_transferred.ok_or(EngineError::Missing(
                "controlTransferred",
                "at a point in time, it decides whether there is revenue",
            ))?;
            return Ok(if is_transferred { Method::Transferred } else { Method::AwaitingTransfer });
        }
        EngineError::ensure_valid(
            self.control_transferred.is_none(),
            "controlTransferred",
            "applies only when `timing` is point_in_time",
        )?;
        if self.progress_measurable == Some(false) {
            return self.recoverable_costs.map(Method::Recoverable).ok_or(EngineError::Missing(
                "recoverableCosts",
                "they are the revenue while progress cannot be measured",
            ));
        }
        EngineError::ensure_valid(
            self.recoverable_costs.is_none(),
            "recoverableCosts",
            "applies only when `progressMeasurable` is false",
        )?;
        let total = self.estimated_total_cost.ok_or(EngineError::Missing(
            "estimatedTotalCost",
            "progress needs it, or `estimatedCostToComplete`",
        ))?;
        EngineError::ensure_valid(total > Money::ZERO, "estimatedTotalCost", "must be above zero")?;
        Ok(Method::CostToCost)
    }
}

fn validate_amount(
    field: &'static str,
    stated: Option<Number>,
) -> Result<Option<Money>, EngineError> {
    EngineError::ensure_valid(
        stated.is_none_or(|amount| *amount >= Decimal::ZERO),
        field,
        "must not be negative",
    )?;
    Ok(stated.map(|amount| Money::round(*amount)))
}
