//! The effect of a remeasurement on the liability and the asset (ASC 842-20-35-4).

use serde::Serialize;

use crate::accounting::EngineError;
use crate::accounting::number::Money;

/// The balances immediately before a remeasurement.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OpeningBalances {
    pub(super) period: u32,
    pub(super) liability: Money,
    pub(super) rou: Money,
    pub(super) was_finance: bool,
    /// The remaining amortization periods, if the lessee was already expected to own the asset.
    pub(super) owned_life: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Adjustment {
    pub(super) after_period: u32,
    pub(super) liability_before: Money,
    pub(super) rou_before: Money,
    pub(super) liability_after: Money,
    pub(super) rou_after: Money,
    pub(super) adjustment: Money,
    /// The part of a decrease that the asset cannot absorb.
    pub(super) gain: Money,
}

impl OpeningBalances {
    /// Sets the liability to `liability`, and adjusts the asset by the difference plus
    /// `capitalized`.
    pub(super) fn compute_adjustment(
        self,
        liability: Money,
        capitalized: Money,
    ) -> Result<Adjustment, EngineError> {
        let adjustment = liability - self.liability;
        let rou = self.rou + adjustment + capitalized;
        if rou < Money::ZERO && (self.rou < Money::ZERO || capitalized < Money::ZERO) {
            return Err(EngineError::Unsupported(
                "a remeasurement that leaves the asset below zero through accrued rent or new `incentives`",
            ));
        }
        Ok(Adjustment {
            after_period: self.period,
            liability_before: self.liability,
            rou_before: self.rou,
            liability_after: liability,
            rou_after: rou.max(Money::ZERO),
            adjustment,
            gain: (-rou).max(Money::ZERO),
        })
    }
}
