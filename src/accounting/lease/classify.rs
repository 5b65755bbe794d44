//! The five tests of ASC 842-10-25-2, and the short-term election.

use rust_decimal::Decimal;
use serde::Serialize;

use super::input::{Classification, Input, validate_amount, validate_fraction};
use super::terms::Terms;
use crate::accounting::EngineError;
use crate::accounting::number::{Fixed, Money, Number};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClassificationTests {
    transfers_ownership: ClassificationTest,
    purchase_option: ClassificationTest,
    economic_life: ClassificationTest,
    fair_value: ClassificationTest,
    specialized_asset: ClassificationTest,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ClassificationTest {
    result: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    ratio: Option<Fixed<4>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    present_value: Option<Money>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Met,
    NotMet,
    NotAssessed,
    /// The life test, in the last quarter of the asset's life (842-10-55-2).
    NotApplicable,
}

impl ClassificationTests {
    pub(super) fn evaluate(input: &Input, terms: &Terms) -> Result<Self, EngineError> {
        Ok(Self {
            transfers_ownership: ClassificationTest::from_fact(input.transfers_ownership),
            purchase_option: ClassificationTest::from_fact(
                input.purchase_option.map(|option| option.reasonably_certain),
            ),
            economic_life: evaluate_life_test(input, terms)?,
            fair_value: evaluate_value_test(input, terms)?,
            specialized_asset: ClassificationTest::from_fact(input.specialized_asset),
        })
    }

    pub(super) fn lacks_life_and_value(&self) -> bool {
        [self.economic_life, self.fair_value].iter().all(|test| test.result == Outcome::NotAssessed)
    }

    /// Returns the classification and the reasons for it.
    pub(super) fn classify_lease(
        &self,
        input: &Input,
        terms: &Terms,
    ) -> Result<(Classification, Vec<String>), EngineError> {
        // A judgment may overrule a threshold, which is only a policy, but not the contract.
        let is_finance_by_contract =
            input.will_own_asset() || input.specialized_asset == Some(true);
        let contradicts =
            is_finance_by_contract && input.classification == Some(Classification::Operating);
        EngineError::ensure_valid(
            !contradicts,
            "classification",
            "cannot be operating with a title transfer, a reasonably certain purchase or a specialized asset",
        )?;

        let with_outcome = |outcome| {
            self.list_tests().into_iter().filter(move |(test, ..)| test.result == outcome)
        };
        let mut reasons: Vec<_> =
            with_outcome(Outcome::Met).map(|(.., reason)| reason.to_owned()).collect();
        let mut classification = match input.classification {
            Some(stated) => {
                reasons.insert(
                    0,
                    "the classification was given as a judgment, in place of the tests".into(),
                );
                stated
            }
            None if reasons.is_empty() => {
                reasons.push("no assessed finance test is met".into());
                Classification::Operating
            }
            None => Classification::Finance,
        };
        let is_short = terms.periods <= terms.periods_per_year && input.remeasurement.is_none();
        // Only ownership precludes the election (842-20-25-2), but the default election must not
        // override a finance test.
        let is_elected = match input.short_term_election {
            Some(true) if input.classification.is_none() => !with_outcome(Outcome::Met)
                .any(|(_, name, _)| matches!(name, "transfersOwnership" | "purchaseOption")),
            _ => classification == Classification::Operating && input.elects_short_term(),
        };
        if is_short && is_elected {
            classification = Classification::ShortTerm;
            reasons
                .push("the term is 12 months or less, and the short-term election applies".into());
        }
        let unassessed: Vec<_> =
            with_outcome(Outcome::NotAssessed).map(|(_, name, _)| name).collect();
        if !unassessed.is_empty() {
            reasons.push(format!("not assessed: {}", unassessed.join(", ")));
        }
        Ok((classification, reasons))
    }

    /// Returns each test with its output name and the reason reported when it is met.
    fn list_tests(&self) -> [(ClassificationTest, &'static str, &'static str); 5] {
        [
            (self.transfers_ownership, "transfersOwnership", "ownership transfers to the lessee"),
            (self.purchase_option, "purchaseOption", "a purchase is reasonably certain"),
            (
                self.economic_life,
                "economicLife",
                "the term is the major part of the remaining economic life",
            ),
            (
                self.fair_value,
                "fairValue",
                "the present value is substantially all of the fair value",
            ),
            (
                self.specialized_asset,
                "specializedAsset",
                "the asset has no other use to the lessor",
            ),
        ]
    }
}

impl ClassificationTest {
    fn from_fact(fact: Option<bool>) -> Self {
        let result = match fact {
            Some(true) => Outcome::Met,
            Some(false) => Outcome::NotMet,
            None => Outcome::NotAssessed,
        };
        Self { result, ratio: None, threshold: None, present_value: None }
    }

    /// Met if the unrounded ratio is at least `threshold`. `denominator` is at least 0.01.
    fn from_ratio(numerator: Decimal, denominator: Decimal, threshold: Decimal) -> Self {
        Self {
            ratio: Some(Fixed::round(numerator / denominator)),
            threshold: Some(Number(threshold)),
            ..Self::from_fact(Some(numerator >= denominator * threshold))
        }
    }
}

fn evaluate_life_test(input: &Input, terms: &Terms) -> Result<ClassificationTest, EngineError> {
    let threshold = validate_fraction("lifeThreshold", input.life_threshold())?;
    let Some(life) = input.economic_life_periods else {
        return Ok(ClassificationTest::from_fact(None));
    };
    EngineError::ensure_valid(life > 0, "economicLifePeriods", "must be at least 1")?;
    let total_life = input.total_economic_life_periods.unwrap_or(life);
    EngineError::ensure_valid(
        total_life >= life,
        "totalEconomicLifePeriods",
        "must be at least `economicLifePeriods`",
    )?;
    let test = ClassificationTest::from_ratio(terms.periods.into(), life.into(), threshold);
    Ok(if life <= total_life / 4 {
        ClassificationTest { result: Outcome::NotApplicable, ..test }
    } else {
        test
    })
}

fn evaluate_value_test(input: &Input, terms: &Terms) -> Result<ClassificationTest, EngineError> {
    let threshold = validate_fraction("valueThreshold", input.value_threshold())?;
    if input.fair_value.is_none() {
        return Ok(ClassificationTest::from_fact(None));
    }
    let fair_value = validate_amount("fairValue", input.fair_value)?;
    EngineError::ensure_valid(fair_value > Money::ZERO, "fairValue", "must be at least 0.01")?;
    let values = terms.compute_present_values(terms.final_payment + terms.improbable_guarantee);
    let Some(&unpaid) = values.as_ref().and_then(|values| values.first()) else {
        return Ok(ClassificationTest::from_fact(None));
    };
    let value = unpaid + terms.prepaid - terms.incentives;
    Ok(ClassificationTest {
        present_value: Some(value),
        ..ClassificationTest::from_ratio(value.get(), fair_value.get(), threshold)
    })
}
