//! The payment terms, validated and rounded to the cent.
//!
//! Each amount is under 10^15, there are at most [`MAX_PERIODS`] of each kind, and no rate is
//! negative. So no later sum or product comes near the 28 digits at which a decimal overflows.

use rust_decimal::Decimal;

use super::input::{
    Input, PeriodAmount, Timing, validate_amount, validate_fraction, validate_range,
};
use crate::accounting::EngineError;
use crate::accounting::number::{Money, Number};

/// 100 years of monthly periods.
pub(super) const MAX_PERIODS: u32 = 1200;
const MAX_RENT: i64 = 10_i64.pow(15);

#[derive(Debug)]
pub(super) struct Terms {
    /// The number of periods that elapsed before these terms apply.
    pub(super) start: u32,
    pub(super) periods: u32,
    pub(super) periods_per_year: u32,
    pub(super) timing: Timing,
    pub(super) periodic_rate: Option<Decimal>,
    /// The rent of each period, less the incentives receivable in that period.
    pub(super) rents: Vec<Money>,
    pub(super) variable: Vec<Money>,
    /// Due at the end of the term: purchase price, termination penalty and probable guarantee
    /// payment.
    pub(super) final_payment: Money,
    /// The rest of the guarantee, which counts only for classification.
    pub(super) improbable_guarantee: Money,
    pub(super) direct_costs: Money,
    pub(super) prepaid: Money,
    pub(super) incentives: Money,
}

impl Terms {
    pub(super) fn from_input(input: &Input, start: u32) -> Result<Self, EngineError> {
        let periods_per_year =
            validate_range("periodsPerYear", input.periods_per_year.unwrap_or(12), 1, 366)?;
        let rate = input.annual_ibr.map(|rate| validate_fraction("annualIbr", rate)).transpose()?;
        let (periods, mut rents) = match &input.payments {
            Some(payments) => read_listed_rents(input, payments)?,
            None => compute_escalating_rents(input, periods_per_year)?,
        };
        let receivable = index_by_period(
            "incentivesReceivable",
            input.incentives_receivable.as_deref(),
            start,
            periods,
        )?;
        for (rent, incentive) in rents.iter_mut().zip(receivable) {
            *rent = *rent - incentive;
        }

        let price = input.purchase_option.and_then(|option| option.price);
        if input.will_purchase() && price.is_none() {
            return Err(EngineError::Missing(
                "purchaseOption.price",
                "a reasonably certain purchase is a lease payment",
            ));
        }
        let price = validate_amount("purchaseOption.price", price)?;
        let price = if input.will_purchase() { price } else { Money::ZERO };
        let guarantee = input.residual_guarantee;
        let guaranteed = validate_amount(
            "residualGuarantee.amount",
            guarantee.map(|guarantee| guarantee.amount),
        )?;
        let probable = validate_amount(
            "residualGuarantee.probablePayment",
            guarantee.map(|guarantee| guarantee.probable_payment),
        )?;
        EngineError::ensure_valid(
            probable <= guaranteed,
            "residualGuarantee.probablePayment",
            "must not exceed the amount guaranteed",
        )?;

        Ok(Self {
            start,
            periods,
            periods_per_year,
            timing: input.payment_timing.unwrap_or_default(),
            periodic_rate: rate.map(|rate| rate / Decimal::from(periods_per_year)),
            rents,
            variable: index_by_period(
                "variablePayments",
                input.variable_payments.as_deref(),
                start,
                periods,
            )?,
            final_payment: price
                + probable
                + validate_amount("terminationPenalty", input.termination_penalty)?,
            improbable_guarantee: guaranteed - probable,
            direct_costs: validate_amount("initialDirectCosts", input.initial_direct_costs)?,
            prepaid: validate_amount("prepaidRent", input.prepaid_rent)?,
            incentives: validate_amount("incentives", input.incentives)?,
        })
    }

    pub(super) fn sum_payments(&self) -> Money {
        self.rents.iter().copied().sum::<Money>() + self.final_payment
    }

    /// Returns the amount that the right-of-use asset includes in addition to the liability.
    pub(super) fn sum_capitalized_costs(&self) -> Money {
        self.prepaid + self.direct_costs - self.incentives
    }

    /// Returns each period's opening liability, before any payment, given the `final_payment` due
    /// at the end of the term. Returns `None` if there is no discount rate.
    ///
    /// Computed backward from the last period, so that discounting shrinks each rounding error.
    /// Rolling forward would compound the errors.
    pub(super) fn compute_present_values(&self, final_payment: Money) -> Option<Vec<Money>> {
        let discount = Decimal::ONE / (Decimal::ONE + self.periodic_rate?);
        let mut liability = final_payment.get();
        let mut discount_period = |rent: &Money| {
            liability = match self.timing {
                Timing::Arrears => (liability + rent.get()) * discount,
                Timing::Advance => liability * discount + rent.get(),
            };
            Money::round(liability)
        };
        let mut values: Vec<_> = self.rents.iter().rev().map(&mut discount_period).collect();
        values.reverse();
        Some(values)
    }
}

fn read_listed_rents(input: &Input, payments: &[Number]) -> Result<(u32, Vec<Money>), EngineError> {
    let has_no_conflict = input.amount.is_none()
        && input.annual_escalation.is_none()
        && input.rent_free_periods.is_none();
    EngineError::ensure_valid(
        has_no_conflict,
        "payments",
        "takes the place of `amount`, `annualEscalation` and `rentFreePeriods`",
    )?;
    let periods = u32::try_from(payments.len()).unwrap_or(u32::MAX);
    EngineError::ensure_valid(
        (1..=MAX_PERIODS).contains(&periods),
        "payments",
        format!("must have from 1 to {MAX_PERIODS} items"),
    )?;
    EngineError::ensure_valid(
        input.periods.is_none_or(|stated_periods| stated_periods == periods),
        "periods",
        format!("must be {periods}, the number of `payments`; list 0 for a period without rent"),
    )?;
    let rents = payments.iter().map(|&payment| validate_amount("payments", Some(payment)));
    Ok((periods, rents.collect::<Result<_, _>>()?))
}

fn compute_escalating_rents(
    input: &Input,
    periods_per_year: u32,
) -> Result<(u32, Vec<Money>), EngineError> {
    let amount = input
        .amount
        .ok_or(EngineError::Missing("amount", "give the rent of a period, or `payments`"))?;
    let periods = input
        .periods
        .ok_or(EngineError::Missing("periods", "give the lease term, or `payments`"))?;
    validate_range("periods", periods, 1, MAX_PERIODS)?;
    let rent_free_periods =
        validate_range("rentFreePeriods", input.rent_free_periods.unwrap_or(0), 0, periods)?;
    let growth_factor = Decimal::ONE
        + validate_fraction("annualEscalation", input.annual_escalation.unwrap_or_default())?;

    let mut unrounded_rent = amount.0;
    let mut rent = validate_amount("amount", Some(amount))?;
    let rents = (0..periods).map(|elapsed| {
        if elapsed > 0 && elapsed % periods_per_year == 0 {
            unrounded_rent *= growth_factor;
            if unrounded_rent >= Decimal::from(MAX_RENT) {
                return Err(EngineError::TooLarge);
            }
            rent = Money::round(unrounded_rent);
        }
        Ok(if elapsed < rent_free_periods { Money::ZERO } else { rent })
    });
    Ok((periods, rents.collect::<Result<_, _>>()?))
}

fn index_by_period(
    field: &'static str,
    items: Option<&[PeriodAmount]>,
    start: u32,
    periods: u32,
) -> Result<Vec<Money>, EngineError> {
    let mut amounts = vec![None; periods as usize];
    for item in items.unwrap_or_default() {
        let slot =
            item.period.checked_sub(start + 1).and_then(|index| amounts.get_mut(index as usize));
        let Some(slot @ None) = slot else {
            let requirement = format!(
                "must name periods from {} to {}, each at most once",
                start + 1,
                start + periods
            );
            return Err(EngineError::Invalid(field, requirement));
        };
        *slot = Some(validate_amount(field, Some(item.amount))?);
    }
    Ok(amounts.into_iter().map(Option::unwrap_or_default).collect())
}
