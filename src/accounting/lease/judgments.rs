//! The judgments echoed in a result. An absent judgment without a default is null.

use serde::Serialize;

use super::input::{Classification, PurchaseOption, RateBasis, Reason, ResidualGuarantee};
use super::measurement::Measurement;
use crate::accounting::number::Number;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Judgments {
    periods: u32,
    annual_ibr: Option<Number>,
    rate_basis: RateBasis,
    classification: Option<Classification>,
    short_term_election: bool,
    transfers_ownership: Option<bool>,
    purchase_option: Option<PurchaseOption>,
    specialized_asset: Option<bool>,
    economic_life_periods: Option<u32>,
    total_economic_life_periods: Option<u32>,
    useful_life_periods: Option<u32>,
    fair_value: Option<Number>,
    life_threshold: Number,
    value_threshold: Number,
    residual_guarantee: Option<ResidualGuarantee>,
    termination_penalty: Option<Number>,
    initial_direct_costs: Option<Number>,
    remeasurement_reason: Option<Reason>,
}

impl Judgments {
    pub(super) fn from_measurement(lease: &Measurement) -> Self {
        let input = &lease.input;
        Self {
            periods: lease.terms.periods,
            annual_ibr: input.annual_ibr,
            rate_basis: input.rate_basis.unwrap_or_default(),
            classification: input.classification,
            short_term_election: input.elects_short_term(),
            transfers_ownership: input.transfers_ownership,
            purchase_option: input.purchase_option,
            specialized_asset: input.specialized_asset,
            economic_life_periods: input.economic_life_periods,
            total_economic_life_periods: input.total_economic_life_periods,
            useful_life_periods: input.useful_life_periods,
            fair_value: input.fair_value,
            life_threshold: input.life_threshold(),
            value_threshold: input.value_threshold(),
            residual_guarantee: input.residual_guarantee,
            termination_penalty: input.termination_penalty,
            initial_direct_costs: input.initial_direct_costs,
            remeasurement_reason: input.remeasurement.as_ref().and_then(|event| event.reason),
        }
    }
}
