//! The checks that need only the config, in order.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::condition::EvaluationInput;
use super::{CallInput, CallTarget, DecisionSource, RuleSet, bind, parameter_collision};
use crate::auth::Caller;
use crate::catalog::{BuiltinRole, Tool};
use crate::config::{LimitConfig, Mode};
use crate::error::{CallError, DenialReason};
use crate::money::Cents;
use crate::protocol::Method;
use crate::text::truncate_name;
use crate::time::Clock;

/// A call that the config allows. Stored state may still refuse it. Only `policy` can build one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EvaluatedCall<'a> {
    pub(super) input: EvaluationInput<'a>,
    pub(super) method: Method,
    pub(super) via: Option<&'a Tool>,
    /// A tool whose limits have already counted this operation.
    pub(super) counted_as: Option<&'a Tool>,
    pub(super) source: DecisionSource<'a>,
    pub(super) price: Option<Cents>,
}

/// A call that the config refuses.
#[derive(Debug)]
pub(crate) struct Denial<'a> {
    pub(crate) source: DecisionSource<'a>,
    pub(crate) error: Box<CallError>,
}

/// Rewrites `input` to what will really run, and returns it with the decision.
pub(crate) fn evaluate_call<'a, 'input>(
    rules: &'input RuleSet,
    caller: &'input Caller,
    input: &'a mut CallInput<'input>,
    clock: Clock,
) -> (&'a CallInput<'a>, Result<EvaluatedCall<'a>, Denial<'a>>) {
    let resolved = match input.target {
        CallTarget::Tool(_) => resolve_tool(rules, caller, input, clock),
        CallTarget::PromptOrResource { method, entry, .. } => {
            resolve_prompt_or_resource(caller, method, entry, input)
        }
    };
    let input = &*input;
    let decision = resolved.and_then(|tool| {
        let evaluation_input = EvaluationInput { caller, tool, arguments: &input.arguments, clock };
        let source = rules.evaluate(evaluation_input)?;
        Ok(EvaluatedCall {
            input: evaluation_input,
            method: input.target.method(),
            via: input.via,
            counted_as: None,
            source,
            price: rules.evaluate_price(source, evaluation_input)?,
        })
    });
    (input, decision)
}

impl<'a> EvaluatedCall<'a> {
    pub(crate) fn caller(&self) -> &'a Caller {
        self.input.caller
    }

    pub(crate) fn tool(&self) -> &'a Tool {
        self.input.tool
    }

    pub(crate) fn arguments(&self) -> &'a RawValue {
        self.input.arguments
    }

    pub(crate) fn method(&self) -> Method {
        self.method
    }

    /// The rule, or the default, that allowed the call.
    pub(crate) fn source(&self) -> DecisionSource<'a> {
        self.source
    }

    /// The value of the rule's `spend.amountCents`.
    pub(crate) fn price(&self) -> Option<Cents> {
        self.price
    }

    /// The tool and the relay that wrapped it. A suspension or limit on either applies.
    pub(crate) fn list_tools(&self) -> impl Iterator<Item = &'a Tool> {
        std::iter::once(self.tool()).chain(self.via)
    }

    /// The caller's limits that must count this call.
    pub(crate) fn list_limits(&self) -> impl Iterator<Item = &'a LimitConfig> {
        let access = &self.caller().access;
        let counted_as = self.counted_as;
        access.find_limits([Some(self.tool()), self.via]).filter(move |&limit| {
            !access.find_limits([counted_as, None]).any(|counted| std::ptr::eq(counted, limit))
        })
    }

    /// Whether the same rule still decides. A condition on `now` can change while a call waits.
    pub(crate) fn has_same_rule(&self, rules: &RuleSet) -> Result<bool, CallError> {
        let current = rules.evaluate(self.input).map_err(|denial| *denial.error)?;
        Ok(current.rule_index() == self.source.rule_index())
    }
}

impl<'a> Denial<'a> {
    pub(super) fn new(source: DecisionSource<'a>, error: impl Into<CallError>) -> Self {
        Self { source, error: Box::new(error.into()) }
    }
}

fn resolve_tool<'a>(
    rules: &'a RuleSet,
    caller: &'a Caller,
    input: &mut CallInput<'a>,
    clock: Clock,
) -> Result<&'a Tool, Denial<'a>> {
    let tool = check_allowlist(caller.access.find_tool(&input.name), input)?;
    if input.via.and_then(get_role) == Some(BuiltinRole::ReadOnlyRelay) && !tool.is_read_only() {
        let message = format!("{} is not read-only", tool.name);
        let error =
            CallError::denied(DenialReason::NotReadOnly, message, "Run it with context_call.");
        return Err(Denial::new(DecisionSource::ReadOnly, error));
    }
    check_arguments(caller, tool, input)?;
    if !matches!(get_role(tool), Some(BuiltinRole::Relay | BuiltinRole::ReadOnlyRelay)) {
        return Ok(tool);
    }

    let source =
        rules.evaluate(EvaluationInput { caller, tool, arguments: &input.arguments, clock })?;
    if source.mode() != Mode::Autonomous {
        let message = format!("a rule holds {} itself for review", tool.name);
        let error =
            CallError::denied(DenialReason::RuleMatched, message, "Call the tool directly.");
        return Err(Denial::new(source, error));
    }
    input.unwrap_nested_call(tool).map_err(deny_by_schema)?;
    resolve_tool(rules, caller, input, clock)
}

fn resolve_prompt_or_resource<'a>(
    caller: &Caller,
    method: Method,
    entry: Option<&'a Tool>,
    input: &mut CallInput<'a>,
) -> Result<&'a Tool, Denial<'a>> {
    let entry = check_allowlist(entry.filter(|entry| caller.access.is_allowed(entry)), input)?;
    let bound_arguments = match method {
        Method::GetPrompt => bind::bind_prompt_arguments(caller, entry, &input.arguments),
        Method::Complete => bind::bind_completion_arguments(caller, entry, &input.arguments),
        _ => bind::check_resources(caller, entry, &input.arguments).map(|()| None),
    };
    apply_bound_arguments(input, bound_arguments)?;
    Ok(entry)
}

fn check_allowlist<'a>(
    allowed_tool: Option<&'a Tool>,
    input: &mut CallInput<'a>,
) -> Result<&'a Tool, Denial<'a>> {
    let Some(tool) = allowed_tool else {
        let name = truncate_name(&input.name).to_owned();
        input.name = Cow::Owned(name.clone());
        return Err(Denial::new(DecisionSource::Allowlist, CallError::UnknownTool { name }));
    };
    input.name = Cow::Borrowed(&tool.name);
    Ok(tool)
}

fn check_arguments(
    caller: &Caller,
    tool: &Tool,
    input: &mut CallInput<'_>,
) -> Result<(), Denial<'static>> {
    apply_bound_arguments(input, bind::bind_tool_arguments(caller, tool, &input.arguments))?;
    tool.check_arguments(&input.arguments).map_err(deny_by_schema)?;
    let Some(route) = tool.get_route() else { return Ok(()) };
    parameter_collision::check_keys(&input.arguments).map_err(deny_by_schema)?;
    let bound_arguments = bind::bind_openapi_arguments(caller, tool, route, &input.arguments);
    apply_bound_arguments(input, bound_arguments)?;
    parameter_collision::check_parameters(tool, route, &input.arguments).map_err(deny_by_schema)
}

/// `bound_arguments` is `Ok(None)` if `bind` leaves the arguments unchanged.
fn apply_bound_arguments(
    input: &mut CallInput<'_>,
    bound_arguments: Result<Option<Box<RawValue>>, CallError>,
) -> Result<(), Denial<'static>> {
    match bound_arguments {
        Ok(Some(arguments)) => input.arguments = Cow::Owned(arguments),
        Ok(None) => {}
        Err(error) => return Err(Denial::new(DecisionSource::Bind, error)),
    }
    Ok(())
}

fn deny_by_schema(error: impl Into<CallError>) -> Denial<'static> {
    Denial::new(DecisionSource::Schema, error)
}

fn get_role(tool: &Tool) -> Option<BuiltinRole> {
    tool.builtin().map(|spec| spec.role)
}
