//! The vesting state over time: the shares expected to vest and the cost recognized.

use std::collections::VecDeque;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::award::{Award, SHARE_SCALE, Tranche};
use super::calendar::{self, MONTHS_PER_YEAR};
use super::events::{self, Estimates, Event};
use super::input::{Attribution, Input};
use crate::accounting::EngineError;
use crate::accounting::number::{Fixed, Money, Number, prorate};

#[derive(Debug)]
pub(super) struct Vesting<'a> {
    award: &'a Award,
    tranche_states: Vec<TrancheState>,
    /// Pending events, sorted by date. An event never affects a period that ended before it.
    events: VecDeque<(Date, Event)>,
    /// Months of service elapsed.
    months: Decimal,
    forfeited: u64,
    pub(super) estimates: Estimates,
}

/// Amounts are cumulative, so a period's amounts are differences and every change is a catch-up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub(super) years: Fixed<4>,
    pub(super) forfeited: u64,
    pub(super) shares: Fixed<2>,
    pub(super) total_cost: Money,
    pub(super) earned: Money,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TrancheCost {
    service_months: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_term_years: Option<Number>,
    unit_fv: Number,
    expected_to_vest: Fixed<2>,
    total_cost: Money,
}

#[derive(Debug)]
struct TrancheState {
    tranche: Tranche,
    /// Granted and not forfeited.
    outstanding: Decimal,
    /// The part of `outstanding` that has vested and whose holders have left.
    departed: Decimal,
    estimated: Decimal,
    is_probable: bool,
}

impl<'a> Vesting<'a> {
    pub(super) fn new(award: &'a Award, input: &Input) -> Result<Self, EngineError> {
        let estimates = Estimates::from_input(input)?;
        let to_state = |&tranche: &Tranche| TrancheState {
            tranche,
            outstanding: tranche.shares,
            departed: Decimal::ZERO,
            estimated: estimates.estimate_vesting_shares(tranche.shares, tranche.months),
            is_probable: estimates.performance_probable != Some(false),
        };
        Ok(Self {
            award,
            tranche_states: award.tranches.iter().map(to_state).collect(),
            events: events::list_events(award, input)?.into(),
            months: Decimal::ZERO,
            forfeited: 0,
            estimates,
        })
    }

    /// Applies the events before `day`, and returns the position at the start of `day`.
    pub(super) fn advance_to(&mut self, day: Date) -> Result<Position, EngineError> {
        while let Some((date, event)) = self.events.pop_front_if(|&mut (date, _)| date < day) {
            self.months = calendar::count_months(self.award.grant_date, date);
            match event {
                Event::Forfeited(shares) => self.apply_forfeiture(shares, date)?,
                Event::Revised(estimates) => self.apply_revision(estimates),
            }
        }
        self.months = calendar::count_months(self.award.grant_date, day).min(self.award.months);

        let mut shares = Decimal::ZERO;
        let mut total = Decimal::ZERO;
        let mut vested = Decimal::ZERO;
        let mut departed = Decimal::ZERO;
        let mut accelerated_cost = Decimal::ZERO;

        for state in &self.tranche_states {
            let counted = self.count_expected_shares(state);
            let cost = counted * state.tranche.unit_fv;
            shares += counted;
            total += cost;
            accelerated_cost += prorate(cost, self.months, state.tranche.months);
            if self.months >= state.tranche.months {
                vested += cost;
                departed += state.departed.min(counted) * state.tranche.unit_fv;
            }
        }
        let earned = match self.award.policy.attribution {
            _ if day <= self.award.grant_date => Decimal::ZERO,
            Attribution::Accelerated => accelerated_cost,
            // The cost is at least the value of the vested shares (718-10-35-8).
            Attribution::StraightLine => {
                (departed + prorate(total - departed, self.months, self.award.months)).max(vested)
            }
        };
        Ok(Position {
            years: Fixed::round(self.months / MONTHS_PER_YEAR),
            forfeited: self.forfeited,
            shares: Fixed::round(shares),
            total_cost: Money::round(total),
            earned: Money::round(earned),
        })
    }

    pub(super) fn list_tranche_costs(&self) -> Vec<TrancheCost> {
        let to_cost = |state: &TrancheState| TrancheCost {
            service_months: Number(state.tranche.months.normalize()),
            expected_term_years: state.tranche.expected_term_years,
            unit_fv: Number(state.tranche.unit_fv),
            expected_to_vest: Fixed::round(self.count_expected_shares(state)),
            total_cost: Money::round(self.count_expected_shares(state) * state.tranche.unit_fv),
        };
        self.tranche_states.iter().map(to_cost).collect()
    }

    fn count_expected_shares(&self, state: &TrancheState) -> Decimal {
        if !state.is_probable {
            Decimal::ZERO
        } else if self.award.policy.trued_up && self.months >= state.tranche.months {
            state.outstanding
        } else {
            state.outstanding.min(state.estimated)
        }
    }

    /// Removes `shares` from the unvested tranches, pro rata.
    fn apply_forfeiture(&mut self, shares: u64, date: Date) -> Result<(), EngineError> {
        let is_unvested = |state: &TrancheState| state.tranche.months > self.months;
        let mut unvested: Decimal = self
            .tranche_states
            .iter()
            .filter(|state| is_unvested(state))
            .map(|state| state.outstanding)
            .sum();
        let mut remaining = Decimal::from(shares);
        EngineError::ensure_valid(
            remaining <= unvested,
            "forfeitures.shares",
            format!("must not be above the {} that are unvested on {date}", unvested.normalize()),
        )?;
        // Departing holders are assumed to hold the same fraction of each vested tranche.
        for state in self
            .tranche_states
            .iter_mut()
            .filter(|state| !is_unvested(state) && !remaining.is_zero())
        {
            state.departed += prorate(state.outstanding - state.departed, remaining, unvested);
        }
        for state in self.tranche_states.iter_mut().filter(|state| is_unvested(state)) {
            let forfeited_shares = prorate(remaining, state.outstanding, unvested)
                .round_dp(SHARE_SCALE)
                .min(state.outstanding);
            unvested -= state.outstanding;
            state.outstanding -= forfeited_shares;
            remaining -= forfeited_shares;
        }
        self.forfeited += shares;
        Ok(())
    }

    fn apply_revision(&mut self, revised: Estimates) {
        self.estimates = revised.merge_with(self.estimates);
        for state in &mut self.tranche_states {
            let is_unvested = state.tranche.months > self.months;
            if is_unvested && revised.has_rate() {
                state.estimated =
                    revised.estimate_vesting_shares(state.tranche.shares, state.tranche.months);
            }
            // The cost of a vested tranche is never reversed.
            if let Some(is_probable) = revised.performance_probable
                && (is_probable || is_unvested)
            {
                state.is_probable = is_probable;
            }
        }
    }
}
