//! The award as granted: its tranches and the policies that it is measured under.

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::calendar::{self, MONTHS_PER_YEAR};
use super::input::{
    Attribution, Condition, ForfeiturePolicy, Input, StatedTranche, VestingPattern,
};
use crate::accounting::EngineError;
use crate::accounting::number::{Fixed, Number, prorate};

/// Every period visits every tranche, so this bounds the work.
const MAX_TRANCHES: u16 = 120;
const MAX_MONTHS: u16 = 1200;
/// Exclusive limit on a tranche's value, so that the sum of all tranches is exact to the cent.
const MAX_VALUE: i64 = 1_000_000_000_000_000_000;
/// Decimal places of a prorated share count. Sums at this scale are exact.
pub(super) const SHARE_SCALE: u32 = 12;

const MISSING_FAIR_VALUE: EngineError =
    EngineError::Missing("grantDateFv", "the cost needs it, or an `option` to value");

#[derive(Debug)]
pub(super) struct Award {
    pub(super) grant_date: Date,
    /// Sorted by vesting date. Never empty.
    pub(super) tranches: Vec<Tranche>,
    /// Months of service until the last tranche vests.
    pub(super) months: Decimal,
    pub(super) policy: Policy,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tranche {
    pub(super) months: Decimal,
    pub(super) shares: Decimal,
    pub(super) unit_fv: Decimal,
    pub(super) expected_term_years: Option<Number>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Policy {
    service_years: Number,
    vesting: VestingPattern,
    #[serde(skip_serializing_if = "Option::is_none")]
    vest_every_months: Option<u16>,
    pub(super) attribution: Attribution,
    pub(super) forfeiture_policy: ForfeiturePolicy,
    /// Whether the vested count is the actual count. Without `forfeitures`, only the estimate is
    /// known.
    pub(super) trued_up: bool,
}

impl Award {
    pub(super) fn new(input: &Input, unit_fv: Option<Decimal>) -> Result<Self, EngineError> {
        let grant_date =
            calendar::require_date("grantDate", input.grant_date, "service is counted from it")?;
        let mut tranches = match &input.tranches {
            Some(stated) => read_stated_tranches(input, stated, unit_fv)?,
            None => split_equal_tranches(input, unit_fv.ok_or(MISSING_FAIR_VALUE)?)?,
        };
        tranches.sort_by_key(|tranche| tranche.months);
        let months = tranches.last().map_or_default(|last| last.months);
        EngineError::ensure_valid(
            input.service_years.is_none_or(|years| *years * MONTHS_PER_YEAR == months),
            "serviceYears",
            "must be that of the last tranche",
        )?;
        Ok(Self { grant_date, tranches, months, policy: Policy::new(input, months)? })
    }

    /// Returns the fair value per share, weighted by share count if the tranches differ.
    pub(super) fn compute_average_unit_fv(&self) -> Decimal {
        let first = self.tranches.first().map_or_default(|first| first.unit_fv);
        if self.tranches.iter().all(|tranche| tranche.unit_fv == first) {
            return first;
        }
        let shares = self.tranches.iter().map(|tranche| tranche.shares).sum();
        round_to_four_places(
            self.tranches
                .iter()
                .map(|tranche| prorate(tranche.unit_fv, tranche.shares, shares))
                .sum(),
        )
    }
}

impl Policy {
    fn new(input: &Input, months: Decimal) -> Result<Self, EngineError> {
        let has_tranches = input.tranches.is_some() || input.vest_every_months.is_some();
        let vesting = input.vesting.unwrap_or(if has_tranches {
            VestingPattern::Graded
        } else {
            VestingPattern::Cliff
        });
        let attribution = match (vesting, has_tranches, input.attribution) {
            (VestingPattern::Cliff, true, _) => Err(EngineError::Invalid(
                "vesting",
                "must be graded for an award in tranches".into(),
            )),
            (VestingPattern::Cliff, false, Some(Attribution::Accelerated))
            | (VestingPattern::Graded, false, _) => Err(EngineError::Missing(
                "tranches",
                "graded vesting needs them, or `vestEveryMonths`",
            )),
            (VestingPattern::Cliff, false, _) => Ok(Attribution::StraightLine),
            (VestingPattern::Graded, true, Some(Attribution::StraightLine))
                if input.condition != Condition::Service =>
            {
                Err(EngineError::Invalid(
                    "attribution",
                    "must be accelerated under a performance or market condition".into(),
                ))
            }
            (VestingPattern::Graded, true, None) if input.condition != Condition::Service => {
                Ok(Attribution::Accelerated)
            }
            (VestingPattern::Graded, true, stated) => stated.ok_or(EngineError::Missing(
                "attribution",
                "graded vesting is straight_line or accelerated, by policy",
            )),
        }?;
        let forfeiture_policy = input.forfeiture_policy.unwrap_or(ForfeiturePolicy::AsTheyOccur);
        Ok(Self {
            service_years: input
                .service_years
                .unwrap_or(Number((months / MONTHS_PER_YEAR).round_dp(4).normalize())),
            vesting,
            vest_every_months: input.vest_every_months,
            attribution,
            forfeiture_policy,
            trued_up: forfeiture_policy == ForfeiturePolicy::AsTheyOccur
                || input.forfeitures.is_some(),
        })
    }
}

/// Validates `shares` and `unit_fv`, and returns their product.
pub(super) fn compute_total_value(
    shares: Decimal,
    unit_fv: Decimal,
) -> Result<Decimal, EngineError> {
    EngineError::ensure_valid(
        shares > Decimal::ZERO && shares.normalize().scale() <= 6,
        "shares",
        "must be above zero, with at most 6 places",
    )?;
    EngineError::ensure_valid(unit_fv >= Decimal::ZERO, "grantDateFv", "must not be negative")?;
    shares
        .checked_mul(unit_fv)
        .filter(|value| *value < Decimal::from(MAX_VALUE))
        .ok_or(EngineError::TooLarge)
}

/// The cost is computed from this rounded value, so that a reader can reproduce it from `unitFv`.
pub(super) fn round_to_four_places(value: Decimal) -> Decimal {
    let mut rescaled = Fixed::<4>::round(value).get().abs();
    rescaled.rescale(4);
    rescaled
}

/// Rescales `value` to at least two decimal places, without rounding.
pub(super) fn normalize_fair_value(value: Number) -> Decimal {
    let mut rescaled = value.normalize();
    rescaled.rescale(rescaled.scale().max(2));
    rescaled
}

fn split_equal_tranches(input: &Input, unit_fv: Decimal) -> Result<Vec<Tranche>, EngineError> {
    let shares = *input.shares.ok_or(EngineError::Missing("shares", "the cost is their value"))?;
    compute_total_value(shares, unit_fv)?;
    let years = input
        .service_years
        .ok_or(EngineError::Missing("serviceYears", "the cost is spread over them"))?;
    let months = validate_service_months("serviceYears", *years * MONTHS_PER_YEAR)?;
    let single_tranche = Tranche { months, shares, unit_fv, expected_term_years: None };
    let Some(step) = input.vest_every_months.map(Decimal::from) else {
        return Ok(vec![single_tranche]);
    };
    let count = (1..=MAX_TRANCHES)
        .find(|&count| step > Decimal::ZERO && step * Decimal::from(count) == months);
    let count = count.ok_or_else(|| {
        EngineError::Invalid(
            "vestEveryMonths",
            format!("must divide the service into 1 to {MAX_TRANCHES} equal parts"),
        )
    })?;
    let get_vested_shares =
        |index: u16| prorate(shares, index.into(), count.into()).round_dp(SHARE_SCALE);
    Ok((1..=count)
        .map(|index| Tranche {
            months: step * Decimal::from(index),
            shares: get_vested_shares(index) - get_vested_shares(index - 1),
            ..single_tranche
        })
        .collect())
}

fn read_stated_tranches(
    input: &Input,
    stated: &[StatedTranche],
    unit_fv: Option<Decimal>,
) -> Result<Vec<Tranche>, EngineError> {
    EngineError::ensure_valid(
        (1..=MAX_TRANCHES.into()).contains(&stated.len()),
        "tranches",
        format!("must list 1 to {MAX_TRANCHES}"),
    )?;
    EngineError::ensure_valid(
        input.vest_every_months.is_none(),
        "vestEveryMonths",
        "cannot be given with `tranches`",
    )?;
    let shares: Decimal = stated.iter().map(|tranche| *tranche.shares).sum();
    EngineError::ensure_valid(
        input.shares.is_none_or(|total_shares| *total_shares == shares),
        "shares",
        format!("must be the sum of the tranches, {shares}"),
    )?;
    let read_tranche = |tranche: &StatedTranche| {
        let months = match (tranche.service_years, tranche.service_months) {
            (Some(years), None) => {
                validate_service_months("tranches.serviceYears", *years * MONTHS_PER_YEAR)
            }
            (None, Some(months)) => validate_service_months("tranches.serviceMonths", *months),
            _ => Err(EngineError::Invalid(
                "tranches",
                "must each have `serviceYears` or `serviceMonths`, and not both".into(),
            )),
        }?;
        let unit_fv = match (tranche.grant_date_fv, tranche.expected_term_years, input.option) {
            (None, None, _) => unit_fv.ok_or(MISSING_FAIR_VALUE),
            (Some(stated), None, _) => Ok(normalize_fair_value(stated)),
            (None, Some(years), Some(terms)) => {
                terms.with_expected_term(years).compute_call_value().map(round_to_four_places)
            }
            (_, Some(_), _) => Err(EngineError::Invalid(
                "tranches.expectedTermYears",
                "needs an `option`, and no `grantDateFv`".into(),
            )),
        }?;
        compute_total_value(*tranche.shares, unit_fv)?;
        Ok(Tranche {
            months,
            shares: *tranche.shares,
            unit_fv,
            expected_term_years: tranche.expected_term_years,
        })
    };
    stated.iter().map(read_tranche).collect()
}

fn validate_service_months(field: &'static str, months: Decimal) -> Result<Decimal, EngineError> {
    EngineError::ensure_valid(
        (Decimal::ZERO..=MAX_MONTHS.into()).contains(&months),
        field,
        "must be from 0 to 100 years",
    )?;
    Ok(months)
}
