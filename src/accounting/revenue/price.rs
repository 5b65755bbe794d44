//! Variable consideration and its constraint (606-10-32-8 to 32-12).

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::accounting::EngineError;
use crate::accounting::number::{Money, Number};

const MAX_ITEMS: usize = 100;
const MAX_OUTCOMES: usize = 100;

/// A bonus, or a penalty if its amount is negative.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Item {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes: Option<Vec<Outcome>>,
    /// A precomputed estimate, instead of `outcomes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<Number>,
    /// The amount included in the price after the constraint.
    #[serde(skip_serializing)]
    included: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    ExpectedValue,
    MostLikelyAmount,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Outcome {
    amount: Number,
    probability: Number,
}

#[derive(Debug, Serialize)]
struct EstimatedItem {
    #[serde(flatten)]
    item: Item,
    estimate: Money,
    included: Money,
}

/// The current items and their totals.
#[derive(Debug, Default, Serialize)]
#[serde(transparent)]
pub(super) struct VariableConsideration {
    items: Vec<EstimatedItem>,
    #[serde(skip)]
    pub(super) estimate: Money,
    #[serde(skip)]
    pub(super) included: Money,
    /// The method of every named item so far, because an item's method must not change (32-9).
    #[serde(skip)]
    methods: BTreeMap<String, Method>,
}

impl VariableConsideration {
    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn reassess_items(&mut self, items: Vec<Item>) -> Result<(), EngineError> {
        EngineError::ensure_valid(
            items.len() <= MAX_ITEMS,
            "variableConsideration",
            format!("must list at most {MAX_ITEMS} items"),
        )?;
        self.items.clear();
        for item in items {
            if let Some(name) = &item.name {
                let first_method = *self.methods.entry(name.clone()).or_insert(item.method);
                EngineError::ensure_valid(
                    first_method == item.method,
                    "method",
                    "of an item must stay the same throughout the contract",
                )?;
            }
            let estimate = Money::round(item.compute_estimate()?);
            let included = item.included.map_or(estimate, |included| Money::round(*included));
            EngineError::ensure_valid(
                included <= estimate,
                "included",
                format!("must not be above the item's estimate, {estimate}"),
            )?;
            self.items.push(EstimatedItem { item, estimate, included });
        }
        self.estimate = self.items.iter().map(|item| item.estimate).sum();
        self.included = self.items.iter().map(|item| item.included).sum();
        Ok(())
    }
}

impl Item {
    fn compute_estimate(&self) -> Result<Decimal, EngineError> {
        let outcomes = match (&self.outcomes, self.amount) {
            (Some(outcomes), None) => outcomes,
            (None, Some(amount)) => return Ok(*amount),
            (None, None) => {
                return Err(EngineError::Missing(
                    "outcomes",
                    "an item needs them, or its estimate as `amount`",
                ));
            }
            (Some(_), Some(_)) => {
                return Err(EngineError::Invalid(
                    "amount",
                    "cannot be given with `outcomes`".into(),
                ));
            }
        };
        EngineError::ensure_valid(
            outcomes.len() <= MAX_OUTCOMES,
            "outcomes",
            format!("must list at most {MAX_OUTCOMES}"),
        )?;
        let probabilities = || outcomes.iter().map(|outcome| *outcome.probability);
        let is_distribution = probabilities().all(|probability| probability >= Decimal::ZERO)
            && probabilities().sum::<Decimal>() == Decimal::ONE;
        EngineError::ensure_valid(
            is_distribution,
            "probability",
            "must be from 0 to 1, and sum to 1 over an item's outcomes",
        )?;
        match self.method {
            Method::ExpectedValue => {
                Ok(outcomes.iter().map(|outcome| *outcome.amount * *outcome.probability).sum())
            }
            Method::MostLikelyAmount => find_most_likely_amount(outcomes),
        }
    }
}

fn find_most_likely_amount(outcomes: &[Outcome]) -> Result<Decimal, EngineError> {
    let mut probability_by_amount = BTreeMap::<Decimal, Decimal>::new();
    for outcome in outcomes {
        *probability_by_amount.entry(*outcome.amount).or_default() += *outcome.probability;
    }
    let highest = probability_by_amount.values().max();
    let mut most_likely =
        probability_by_amount.iter().filter(|&(_, probability)| Some(probability) == highest);
    match (most_likely.next(), most_likely.next()) {
        (Some((&amount, _)), None) => Ok(amount),
        _ => Err(EngineError::Invalid(
            "outcomes",
            "have no single most likely amount; give yours as `amount`".into(),
        )),
    }
}
