//! The operator's rules, compiled. The first rule that matches decides.

use std::sync::Arc;

use super::condition::{Activation, EvaluationInput, Expression};
use super::{DecisionSource, Denial};
use crate::catalog::Catalog;
use crate::config::PathSegment::{Index, Key};
use crate::config::{Diagnostics, Fallback, Mode};
use crate::error::{CallError, DenialReason};
use crate::money::Cents;

#[derive(Debug)]
pub(crate) struct RuleSet {
    pub(super) catalog: Arc<Catalog>,
    /// In the order of the config's `rules`.
    compiled_rules: Vec<CompiledRule>,
}

#[derive(Debug)]
struct CompiledRule {
    condition: Option<Expression>,
    price: Option<Expression>,
}

impl RuleSet {
    pub(crate) fn new(catalog: &Arc<Catalog>) -> Result<Self, Diagnostics> {
        let config = &catalog.config;
        let mut diagnostics = Diagnostics::default();
        let mut compiled_rules = Vec::with_capacity(config.settings.rules.len());
        for (index, rule) in config.settings.rules.iter().enumerate() {
            let mut compile = |key, noun, text: &String| match Expression::parse(text) {
                Ok(expression) => Some(expression),
                Err(error) => {
                    let message = format!("the {noun} is not valid CEL: {error}");
                    diagnostics.push(
                        config.create_diagnostic(&[Key("rules"), Index(index), Key(key)], message),
                    );
                    None
                }
            };
            let condition = rule.when.as_ref().and_then(|when| compile("when", "condition", when));
            let price = rule
                .spend
                .as_ref()
                .and_then(|spend| compile("spend", "amount", &spend.amount_cents));
            compiled_rules.push(CompiledRule { condition, price });
        }
        diagnostics.into_result()?;
        Ok(Self { catalog: Arc::clone(catalog), compiled_rules })
    }

    /// Returns the rule, or the default, that allows the call.
    pub(super) fn evaluate(
        &self,
        input: EvaluationInput<'_>,
    ) -> Result<DecisionSource<'_>, Denial<'_>> {
        let deny = |source, reason, message: String| {
            let next = "Do not retry it as it is; tell the person you work for.";
            Denial::new(source, CallError::denied(reason, message, next))
        };
        let rule_indexes = self.catalog.get_rule_indexes(input.tool).iter().copied();
        match self.find_first_match(input, rule_indexes)? {
            Some(source) if source.mode() == Mode::Deny => {
                let message = format!("{} forbids this call", source.describe_rule());
                Err(deny(source, DenialReason::RuleMatched, message))
            }
            Some(source) => Ok(source),
            None if self.blocks_by_default() && !input.tool.is_meta_tool() => {
                let message =
                    format!("no rule permits {}, and the default is to block", input.tool.name);
                Err(deny(DecisionSource::Default, DenialReason::DefaultBlock, message))
            }
            None => Ok(DecisionSource::Default),
        }
    }

    pub(super) fn evaluate_price<'a>(
        &self,
        source: DecisionSource<'a>,
        input: EvaluationInput<'_>,
    ) -> Result<Option<Cents>, Denial<'a>> {
        let rule = source.rule_index().and_then(|index| self.compiled_rules.get(index));
        let Some(price) = rule.and_then(|rule| rule.price.as_ref()) else { return Ok(None) };
        match price.evaluate_cents(&mut Activation::new(input)) {
            Ok(cents) => Ok(Some(cents)),
            Err(error) => Err(deny_unevaluable(source, &error)),
        }
    }

    pub(super) fn find_first_match(
        &self,
        input: EvaluationInput<'_>,
        rule_indexes: impl Iterator<Item = usize>,
    ) -> Result<Option<DecisionSource<'_>>, Denial<'_>> {
        // Built lazily, so that a call that reaches no condition does not initialize CEL.
        let mut activation = None;
        let configs = &self.catalog.config.settings.rules;
        for index in rule_indexes {
            let Some((config, rule)) = configs.get(index).zip(self.compiled_rules.get(index))
            else {
                continue;
            };
            let source = DecisionSource::Rule { index, config };
            let Some(condition) = &rule.condition else { return Ok(Some(source)) };
            let activation = activation.get_or_insert_with(|| Activation::new(input));
            if condition
                .evaluate_bool(activation)
                .map_err(|error| deny_unevaluable(source, &error))?
            {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    pub(super) fn blocks_by_default(&self) -> bool {
        self.catalog.config.settings.default == Fallback::Block
    }
}

fn deny_unevaluable<'a>(source: DecisionSource<'a>, error: &impl std::fmt::Display) -> Denial<'a> {
    let message =
        format!("{} cannot be evaluated for these arguments: {error}", source.describe_rule());
    let next = "Give each argument that it reads, with its proper type, and call again.";
    Denial::new(source, CallError::denied(DenialReason::RuleError, message, next))
}
