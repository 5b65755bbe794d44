//! Proposing and then settling has the effect of a charge, so the charge tool's rules and limits
//! apply to a settlement, except those that were already applied to the proposal.

use serde_json::value::RawValue;

use super::condition::EvaluationInput;
use super::input::default_to_empty;
use super::{DecisionSource, EvaluatedCall, RuleSet};
use crate::auth::Caller;
use crate::catalog::{Catalog, Tool};
use crate::config::Mode;
use crate::error::{CallError, DenialReason};
use crate::protocol::Method;
use crate::time::Clock;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SettlementTools<'a> {
    /// The tool that created the proposal.
    pub(crate) propose: &'a Tool,
    /// The tool that the settlement is equivalent to.
    pub(crate) charge: &'a Tool,
}

/// The rules that were certainly evaluated for every proposal.
struct AppliedRules<'a> {
    indexes: &'a [usize],
    /// Whether a rule that also names the charge tool must have allowed the proposal.
    has_decided: bool,
}

/// Evaluates a settlement as a call to `tools.charge` with `arguments`. A rule that would hold,
/// review or price that call refuses the settlement, which has no such step.
pub(crate) fn evaluate_settlement<'a>(
    rules: &'a RuleSet,
    caller: &'a Caller,
    tools: SettlementTools<'a>,
    arguments: &'a RawValue,
    clock: Clock,
) -> Result<EvaluatedCall<'a>, CallError> {
    let charge = EvaluationInput { caller, tool: tools.charge, arguments, clock };
    let proposal =
        EvaluationInput { tool: tools.propose, arguments: default_to_empty(None), ..charge };
    let applied = AppliedRules::infer(&rules.catalog, tools);
    let charge_rules = rules.catalog.get_rule_indexes(tools.charge).iter().copied();
    // `None` if the condition cannot be evaluated.
    let evaluate_rule = |input, index| {
        let matched = rules.find_first_match(input, std::iter::once(index)).ok()?;
        Some(matched.is_some())
    };
    // A condition may select the charge by its name or by `amountCents`, which proposals lack.
    let is_unapplied = |&index: &usize| {
        !applied.indexes.contains(&index)
            || (evaluate_rule(charge, index) == Some(true)
                && evaluate_rule(proposal, index) == Some(false))
    };
    let deny = |reason, authority: &str| {
        CallError::denied(
            reason,
            format!("{authority} governs {}, and so settling on Stripe", tools.charge.name),
            "Ask an approver to settle the proposal, or cancel it and call that tool.",
        )
    };

    let source = rules
        .find_first_match(charge, charge_rules.clone().filter(is_unapplied))
        .map_err(|denial| *denial.error)?
        .unwrap_or(DecisionSource::Default);
    if source.rule_config().is_some_and(|rule| rule.mode == Mode::Deny || rule.requires_store()) {
        return Err(deny(DenialReason::RuleMatched, &source.describe_rule()));
    }
    if rules.blocks_by_default()
        && !applied.has_decided
        && !charge_rules.into_iter().any(|index| evaluate_rule(charge, index) == Some(true))
    {
        return Err(deny(DenialReason::DefaultBlock, "the default, `block`,"));
    }
    Ok(EvaluatedCall {
        input: charge,
        method: Method::CallTool,
        via: None,
        counted_as: Some(tools.propose),
        source,
        price: None,
    })
}

impl<'a> AppliedRules<'a> {
    /// A rule that names only the propose tool may have allowed the proposal, so that no later rule
    /// was evaluated.
    fn infer(catalog: &Catalog, tools: SettlementTools<'a>) -> Self {
        let get_rule = |index: &usize| catalog.config.settings.rules.get(*index);
        let propose_rules = catalog.get_rule_indexes(tools.propose);
        let shadows_no_rule = |index: &&usize| {
            catalog.get_rule_indexes(tools.charge).contains(index)
                || get_rule(index).is_some_and(|rule| rule.mode == Mode::Deny)
        };
        let evaluated_count = propose_rules.iter().take_while(shadows_no_rule).count();
        let (evaluated, remaining) = propose_rules.split_at(evaluated_count);
        let always_matches = evaluated.iter().filter_map(get_rule).any(|rule| rule.when.is_none());
        let has_decided = always_matches || (remaining.is_empty() && !evaluated.is_empty());
        Self { indexes: if has_decided { propose_rules } else { evaluated }, has_decided }
    }
}
