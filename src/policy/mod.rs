//! Pure evaluation of a call against the config: allowlist, `bind`, schema and rules.

mod bind;
mod condition;
mod evaluate;
mod input;
mod parameter_collision;
mod rules;
mod settlement;
mod source;
mod suspension;

pub(crate) use bind::ResourceFilter;
pub(crate) use evaluate::{Denial, EvaluatedCall, evaluate_call};
pub(crate) use input::{CallInput, CallTarget, parse_arguments};
pub(crate) use rules::RuleSet;
pub(crate) use settlement::{SettlementTools, evaluate_settlement};
pub(crate) use source::DecisionSource;
pub(crate) use suspension::{Suspension, SuspensionTarget, check_suspensions};
