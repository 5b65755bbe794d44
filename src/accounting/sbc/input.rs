//! The share-based compensation engine's input.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::option::OptionTerms;
use crate::accounting::number::Number;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(in crate::accounting) struct Input {
    pub(super) grant_id: Option<String>,
    pub(super) description: Option<String>,
    pub(super) grant_date: Option<Date>,
    pub(super) shares: Option<Number>,
    pub(super) service_years: Option<Number>,
    pub(super) grant_date_fv: Option<Number>,
    pub(super) option: Option<OptionTerms>,
    pub(super) period_start: Option<Date>,
    pub(super) period_end: Option<Date>,
    pub(super) periods_per_year: Option<u8>,
    #[serde(default)]
    pub(super) classification: Classification,
    #[serde(default)]
    pub(super) condition: Condition,
    pub(super) vesting: Option<VestingPattern>,
    pub(super) attribution: Option<Attribution>,
    pub(super) vest_every_months: Option<u16>,
    pub(super) tranches: Option<Vec<StatedTranche>>,
    pub(super) forfeiture_policy: Option<ForfeiturePolicy>,
    pub(super) annual_forfeiture_rate: Option<Number>,
    pub(super) total_forfeiture_rate: Option<Number>,
    pub(super) performance_probable: Option<bool>,
    pub(super) revisions: Option<Vec<Revision>>,
    pub(super) forfeitures: Option<Vec<Forfeiture>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct StatedTranche {
    pub(super) shares: Number,
    pub(super) service_years: Option<Number>,
    pub(super) service_months: Option<Number>,
    pub(super) grant_date_fv: Option<Number>,
    pub(super) expected_term_years: Option<Number>,
}

/// Revised estimates that apply from `date`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Revision {
    pub(super) date: Date,
    pub(super) annual_forfeiture_rate: Option<Number>,
    pub(super) total_forfeiture_rate: Option<Number>,
    pub(super) performance_probable: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Forfeiture {
    pub(super) date: Date,
    pub(super) shares: Number,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Classification {
    #[default]
    Equity,
    Liability,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Condition {
    #[default]
    Service,
    Performance,
    Market,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VestingPattern {
    Cliff,
    Graded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Attribution {
    StraightLine,
    Accelerated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ForfeiturePolicy {
    AsTheyOccur,
    Estimate,
}

impl Input {
    /// Whether the input has an `option` and no service or vesting fields.
    pub(super) fn is_valuation_only(&self) -> bool {
        let service_fields_present = [
            self.service_years.is_some(),
            self.period_start.is_some(),
            self.period_end.is_some(),
            self.vest_every_months.is_some(),
            self.tranches.is_some(),
            self.annual_forfeiture_rate.is_some(),
            self.total_forfeiture_rate.is_some(),
            self.performance_probable.is_some(),
            self.revisions.is_some(),
            self.forfeitures.is_some(),
        ];
        self.option.is_some() && !service_fields_present.contains(&true)
    }
}
