//! A contract's position at a date. Amounts are cumulative, so a period's amounts are differences.

use rust_decimal::{Decimal, RoundingStrategy};
use serde::Serialize;

use super::facts::{Facts, Method};
use super::input::{LossBasis, Policy};
use crate::accounting::number::{Fixed, Money, prorate};

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    /// Null while progress cannot be measured.
    poc: Option<Fixed<4>>,
    price: Money,
    pub(super) revenue_to_date: Money,
    pub(super) costs_to_date: Money,
    estimated_total_loss: Money,
    pub(super) loss_provision: Money,
    pub(super) gross_profit_to_date: Money,
    pub(super) billings: Money,
    pub(super) contract_asset: Money,
    pub(super) contract_liability: Money,
    /// Includes `loss_provision`.
    pub(super) cost_of_revenue: Money,
    /// Costs held as an asset until control transfers.
    #[serde(skip)]
    pub(super) deferred_costs: Money,
}

impl Position {
    pub(super) fn new(facts: &Facts, policy: Policy) -> Self {
        let (progress, revenue) = facts.compute_progress(policy);
        let expensed =
            if facts.method == Method::AwaitingTransfer { facts.waste } else { facts.costs };
        let proceeds = if policy.loss_basis == LossBasis::Unconstrained {
            facts.estimated_price
        } else {
            facts.price
        };
        let loss = (facts.total_cost - proceeds).max(Money::ZERO);
        // The provision is the part of the loss not yet in the gross margin (605-35-25-46).
        let is_provided = loss > Money::ZERO && policy.loss_basis != LossBasis::None;
        let provision =
            if is_provided { (loss - (expensed - revenue)).max(Money::ZERO) } else { Money::ZERO };
        Self {
            poc: progress.map(Fixed::round),
            price: facts.price,
            revenue_to_date: revenue,
            costs_to_date: facts.costs,
            estimated_total_loss: loss,
            loss_provision: provision,
            gross_profit_to_date: revenue - expensed - provision,
            billings: facts.billings,
            contract_asset: (revenue - facts.billings).max(Money::ZERO),
            contract_liability: (facts.billings - revenue).max(Money::ZERO),
            cost_of_revenue: expensed + provision,
            deferred_costs: facts.costs - expensed,
        }
    }
}

impl Facts {
    /// Returns the change in the revenue of the work completed at `previous` under these estimates.
    pub(super) fn compute_catch_up(&self, previous: &Self, policy: Policy) -> Money {
        // New waste raises the total without being a new estimate of the work.
        let total_cost = (self.total_cost - self.waste + previous.waste).max(previous.costs);
        let method = if self.method == Method::CostToCost { self.method } else { previous.method };
        let restated = Self { method, price: self.price, total_cost, ..*previous };
        let (_, restated_revenue) = restated.compute_progress(policy);
        let (_, previous_revenue) = previous.compute_progress(policy);
        restated_revenue - previous_revenue
    }

    /// Returns the fraction complete, if it is measurable, and the revenue to date.
    fn compute_progress(&self, policy: Policy) -> (Option<Decimal>, Money) {
        match self.method {
            Method::AwaitingTransfer => (Some(Decimal::ZERO), Money::ZERO),
            Method::Transferred => (Some(Decimal::ONE), self.price),
            Method::Recoverable(recoverable) => {
                (None, recoverable.min(self.costs - self.waste).min(self.price))
            }
            Method::CostToCost => {
                // Materials and waste are excluded from progress. Materials earn revenue at cost
                // (55-21).
                let excluded_costs = self.materials + self.waste;
                let mut completed = (self.costs - excluded_costs).get();
                let mut total = (self.total_cost - excluded_costs).get();
                if let Some(places) = policy.progress_places {
                    completed = prorate(Decimal::ONE, completed, total)
                        .round_dp_with_strategy(places, RoundingStrategy::MidpointAwayFromZero);
                    total = Decimal::ONE;
                }
                let work_revenue =
                    Money::round(prorate((self.price - self.materials).get(), completed, total));
                (Some(prorate(Decimal::ONE, completed, total)), self.materials + work_revenue)
            }
        }
    }
}
