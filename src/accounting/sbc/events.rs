//! Events after the grant date: forfeitures and revised estimates.

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::award::Award;
use super::calendar::{self, MONTHS_PER_YEAR};
use super::input::{Condition, ForfeiturePolicy, Input};
use super::{is_between, math};
use crate::accounting::EngineError;
use crate::accounting::number::{Fixed, Number};

const MAX_REVISIONS: usize = 120;
const MAX_FORFEITURES: usize = 1200;

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    Forfeited(u64),
    Revised(Estimates),
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Estimates {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) annual_forfeiture_rate: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) total_forfeiture_rate: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) performance_probable: Option<bool>,
}

impl Estimates {
    pub(super) fn from_input(input: &Input) -> Result<Self, EngineError> {
        let estimates = Self {
            annual_forfeiture_rate: input.annual_forfeiture_rate,
            total_forfeiture_rate: input.total_forfeiture_rate,
            performance_probable: input.performance_probable,
        };
        if input.forfeiture_policy == Some(ForfeiturePolicy::Estimate) && !estimates.has_rate() {
            return Err(EngineError::Missing(
                "annualForfeitureRate",
                "estimating forfeitures needs it, or `totalForfeitureRate`",
            ));
        }
        if input.condition == Condition::Performance && estimates.performance_probable.is_none() {
            return Err(EngineError::Missing(
                "performanceProbable",
                "cost accrues only while the condition is probable",
            ));
        }
        estimates.validate_estimates(input)
    }

    pub(super) fn has_rate(self) -> bool {
        self.annual_forfeiture_rate.is_some() || self.total_forfeiture_rate.is_some()
    }

    /// Returns these estimates, with absent values taken from `previous`.
    pub(super) fn merge_with(self, previous: Self) -> Self {
        let performance_probable = self.performance_probable.or(previous.performance_probable);
        let rates = if self.has_rate() { self } else { previous };
        Self { performance_probable, ..rates }
    }

    /// Returns how many of `shares` are expected to vest after `months` of service.
    pub(super) fn estimate_vesting_shares(self, shares: Decimal, months: Decimal) -> Decimal {
        let retention_rate = match (self.annual_forfeiture_rate, self.total_forfeiture_rate) {
            (Some(annual), _) => math::power(Decimal::ONE - *annual, months / MONTHS_PER_YEAR),
            (None, total) => Decimal::ONE - *total.unwrap_or_default(),
        };
        // Rounding to 9 places first removes the series' error, which could misround an exact half.
        if retention_rate == Decimal::ONE {
            shares
        } else {
            Fixed::<0>::round((shares * retention_rate).round_dp(9)).get()
        }
    }

    fn validate_estimates(self, input: &Input) -> Result<Self, EngineError> {
        for (field, rate) in [
            ("annualForfeitureRate", self.annual_forfeiture_rate),
            ("totalForfeitureRate", self.total_forfeiture_rate),
        ] {
            let Some(rate) = rate else { continue };
            EngineError::ensure_valid(
                input.forfeiture_policy == Some(ForfeiturePolicy::Estimate),
                field,
                "applies only when `forfeiturePolicy` is estimate",
            )?;
            EngineError::ensure_valid(
                is_between(rate, Decimal::ZERO, Decimal::ONE),
                field,
                "must be a fraction from 0 to 1",
            )?;
        }
        EngineError::ensure_valid(
            self.annual_forfeiture_rate.is_none() || self.total_forfeiture_rate.is_none(),
            "totalForfeitureRate",
            "cannot be given with `annualForfeitureRate`",
        )?;
        EngineError::ensure_valid(
            self.performance_probable.is_none() || input.condition == Condition::Performance,
            "performanceProbable",
            "applies only when `condition` is performance",
        )?;
        Ok(self)
    }
}

/// Validates the revisions and forfeitures, and returns them sorted by date.
pub(super) fn list_events(award: &Award, input: &Input) -> Result<Vec<(Date, Event)>, EngineError> {
    let revisions = input.revisions.as_deref().unwrap_or_default();
    let forfeitures = input.forfeitures.as_deref().unwrap_or_default();
    EngineError::ensure_valid(
        revisions.len() <= MAX_REVISIONS,
        "revisions",
        format!("must list at most {MAX_REVISIONS}"),
    )?;
    EngineError::ensure_valid(
        forfeitures.len() <= MAX_FORFEITURES,
        "forfeitures",
        format!("must list at most {MAX_FORFEITURES}"),
    )?;
    let check_date = |field, date, may_follow_vesting: bool| {
        calendar::validate_date(field, date)?;
        EngineError::ensure_valid(
            date >= award.grant_date,
            field,
            "must not be before `grantDate`",
        )?;
        EngineError::ensure_valid(
            may_follow_vesting || calendar::count_months(award.grant_date, date) < award.months,
            field,
            "must be before the last vesting date; the cost of a vested award is never reversed",
        )
    };

    let mut events = Vec::with_capacity(revisions.len() + forfeitures.len());
    for revision in revisions {
        let estimates = Estimates {
            annual_forfeiture_rate: revision.annual_forfeiture_rate,
            total_forfeiture_rate: revision.total_forfeiture_rate,
            performance_probable: revision.performance_probable,
        }
        .validate_estimates(input)?;
        // A performance condition, such as an IPO, can be met after the service period ends.
        check_date(
            "revisions.date",
            revision.date,
            !estimates.has_rate() && estimates.performance_probable == Some(true),
        )?;
        events.push((revision.date, Event::Revised(estimates)));
    }
    for forfeiture in forfeitures {
        check_date("forfeitures.date", forfeiture.date, false)?;
        let shares = u64::try_from(*forfeiture.shares)
            .ok()
            .filter(|&share_count| Decimal::from(share_count) == *forfeiture.shares);
        let shares = shares.ok_or_else(|| {
            EngineError::Invalid(
                "forfeitures.shares",
                "must be a whole number, and not negative".into(),
            )
        })?;
        events.push((forfeiture.date, Event::Forfeited(shares)));
    }
    events.sort_by_key(|&(date, _)| date);
    Ok(events)
}
