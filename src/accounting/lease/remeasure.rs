//! The opening balances and inherited terms of a remeasurement (ASC 842-10-35-4, 842-20-35-4,
//! 35-5).

use serde_json::value::RawValue;

use super::adjustment::OpeningBalances;
use super::input::{Classification, Input, Reason, validate_amount, validate_range};
use super::measurement::Measurement;
use super::terms::MAX_PERIODS;
use crate::accounting::EngineError;
use crate::json;

/// Maximum nesting of remeasurements in one input. A longer history can start from stated balances.
const MAX_DEPTH: u32 = 12;
const ORIGINAL: &str = "remeasurement.original";

/// Measures `input` and its nested original leases. `depth` is the nesting level of `input`.
pub(super) fn measure_with_history(
    mut input: Input,
    depth: u32,
) -> Result<Measurement, EngineError> {
    let opening_balances = resolve_opening_balances(&mut input, depth)?;
    Measurement::new(input, opening_balances)
}

/// Returns `None` at commencement. Adds the terms inherited from the original lease to `input`.
fn resolve_opening_balances(
    input: &mut Input,
    depth: u32,
) -> Result<Option<OpeningBalances>, EngineError> {
    let Some(event) = &input.remeasurement else { return Ok(None) };
    let retains_rate_and_classification = match event.reason {
        Some(Reason::Index) => {
            return Err(EngineError::Unsupported(
                "a change in an index alone remeasures nothing; put the difference in `variablePayments`",
            ));
        }
        Some(Reason::PartialTermination) => {
            return Err(EngineError::Unsupported(
                "a modification that ends part of the right of use",
            ));
        }
        Some(Reason::Guarantee | Reason::Contingency) => true,
        Some(Reason::Term | Reason::PurchaseOption | Reason::Modification) | None => false,
    };
    let Some(original) = &event.original else {
        let require_balance = |field, balance: Option<_>| {
            let missing = EngineError::Missing(
                field,
                "give both balances, or the lease as `remeasurement.original`",
            );
            validate_amount(field, Some(balance.ok_or(missing)?))
        };
        let opening_balances = OpeningBalances {
            period: validate_range(
                "remeasurement.afterPeriod",
                event.after_period.unwrap_or(0),
                0,
                MAX_PERIODS,
            )?,
            liability: require_balance("remeasurement.liabilityBefore", event.liability_before)?,
            rou: require_balance("remeasurement.rouBefore", event.rou_before)?,
            ..OpeningBalances::default()
        };
        if retains_rate_and_classification && input.classification.is_none() {
            return Err(EngineError::Missing(
                "classification",
                "this remeasurement keeps the one that the lease had",
            ));
        }
        return Ok(Some(opening_balances));
    };

    let has_no_balances = event.liability_before.is_none() && event.rou_before.is_none();
    EngineError::ensure_valid(
        has_no_balances,
        ORIGINAL,
        "takes the place of `liabilityBefore` and `rouBefore`",
    )?;
    let period = event
        .after_period
        .ok_or(EngineError::Missing("remeasurement.afterPeriod", "it dates the remeasurement"))?;
    let original = measure_original(original, depth)?;
    let terms = &original.terms;
    validate_range(
        "remeasurement.afterPeriod",
        period,
        terms.start + 1,
        terms.start + terms.periods,
    )?;
    inherit_terms(input, &original, retains_rate_and_classification)?;

    let elapsed = period - terms.start;
    let owned_life = match original.amortization_periods {
        Some(life) if original.input.will_own_asset() && life > elapsed => Some(life - elapsed),
        _ => None,
    };
    Ok(original.rows.iter().find(|row| row.period == period).map(|row| OpeningBalances {
        period,
        liability: row.closing_liability,
        rou: row.closing_rou,
        was_finance: original.classification == Classification::Finance,
        owned_life,
    }))
}

fn measure_original(original: &RawValue, depth: u32) -> Result<Measurement, EngineError> {
    EngineError::ensure_valid(
        depth < MAX_DEPTH,
        ORIGINAL,
        format!("nests more than {MAX_DEPTH} deep; start from stated balances"),
    )?;
    let input = json::from_str(original.get()).map_err(EngineError::Malformed);
    let measured = input.and_then(|input| measure_with_history(input, depth + 1));
    let original = measured.map_err(|error| match error {
        EngineError::Invalid(ORIGINAL, _) => error,
        _ => EngineError::Invalid(ORIGINAL, format!("cannot be measured: {error}")),
    })?;
    if original.classification == Classification::ShortTerm {
        return Err(EngineError::Unsupported(
            "remeasuring a short-term lease; measure it as a new lease from the date of the change",
        ));
    }
    Ok(original)
}

fn inherit_terms(
    input: &mut Input,
    original: &Measurement,
    retains_rate_and_classification: bool,
) -> Result<(), EngineError> {
    let original_input = &original.input;
    let periods_per_year = original.terms.periods_per_year;
    EngineError::ensure_valid(
        *input.periods_per_year.get_or_insert(periods_per_year) == periods_per_year,
        "periodsPerYear",
        "must be that of the original lease",
    )?;
    input.payment_timing = input.payment_timing.or(original_input.payment_timing);
    input.transfers_ownership = input.transfers_ownership.or(original_input.transfers_ownership);
    input.specialized_asset = input.specialized_asset.or(original_input.specialized_asset);
    input.purchase_option = input.purchase_option.or(original_input.purchase_option);
    input.residual_guarantee = input.residual_guarantee.or(original_input.residual_guarantee);
    if retains_rate_and_classification {
        input.termination_penalty =
            input.termination_penalty.or(original_input.termination_penalty);
    }
    input.life_threshold = input.life_threshold.or(original_input.life_threshold);
    input.value_threshold = input.value_threshold.or(original_input.value_threshold);
    input.rate_basis = input.rate_basis.or(original_input.rate_basis);
    if retains_rate_and_classification {
        let requirement =
            "must stay that of the original lease when a guarantee or a contingency changes";
        input.annual_ibr = input.annual_ibr.or(original_input.annual_ibr);
        EngineError::ensure_valid(
            input.annual_ibr == original_input.annual_ibr,
            "annualIbr",
            requirement,
        )?;
        let classification = *input.classification.get_or_insert(original.classification);
        EngineError::ensure_valid(
            classification == original.classification,
            "classification",
            requirement,
        )?;
    }
    Ok(())
}
