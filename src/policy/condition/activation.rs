//! The variables and functions that an expression is evaluated with.

use std::sync::{Arc, LazyLock};

use cel::{Context, Deadline, Env, RuntimeOptions};
use serde_json::value::RawValue;

use super::error::EvaluationError;
use super::rewrite::{ExpressionReferences, Variable};
use super::values::{self, Arguments};
use super::{MAX_ITERATIONS, MAX_LOOP_DURATION, cents, strict};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::time::Clock;

static ROOT_CONTEXT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    let mut context = Context::with_env(Arc::new(env));
    strict::add_functions(&mut context);
    cents::add_function(&mut context);
    context
});

/// The data that an expression can read.
#[derive(Clone, Copy, Debug)]
pub(in crate::policy) struct EvaluationInput<'a> {
    pub(in crate::policy) caller: &'a Caller,
    pub(in crate::policy) tool: &'a Tool,
    pub(in crate::policy) arguments: &'a RawValue,
    pub(in crate::policy) clock: Clock,
}

/// The variables that the conditions of one call share. Each is built on first use.
pub(in crate::policy) struct Activation<'a> {
    input: EvaluationInput<'a>,
    context: Context<'static, 'static>,
    defined_variables: Vec<Variable>,
    arguments: Option<Arguments<'a>>,
    deadline: Option<Deadline>,
}

impl<'a> Activation<'a> {
    pub(in crate::policy) fn new(input: EvaluationInput<'a>) -> Self {
        Self {
            input,
            context: ROOT_CONTEXT.new_inner_scope(),
            defined_variables: Vec::new(),
            arguments: None,
            deadline: None,
        }
    }

    /// All loops of one call share the deadline.
    pub(super) fn get_or_start_deadline(&mut self) -> Deadline {
        *self.deadline.get_or_insert_with(|| Deadline::after(MAX_LOOP_DURATION))
    }

    /// Returns the context with every variable in `references` defined.
    pub(super) fn prepare_context(
        &mut self,
        references: &ExpressionReferences,
    ) -> Result<&Context<'static, 'static>, EvaluationError> {
        let EvaluationInput { caller, tool, clock, .. } = self.input;
        for &variable in &references.variables {
            let has_new_arguments = variable == Variable::Arguments
                && self.get_or_parse_arguments()?.convert_referenced(references)?;
            if !self.defined_variables.contains(&variable) {
                self.defined_variables.push(variable);
            } else if !has_new_arguments {
                continue;
            }
            let value = match variable {
                Variable::Currency => caller.config.spend.currency.to_string().into(),
                Variable::ToolFields => values::convert_tool(tool),
                Variable::Arguments => self.get_or_parse_arguments()?.to_value(),
                Variable::Now => values::convert_time(clock.now())?,
                Variable::Principal => values::convert_principal(caller)?,
                Variable::ToolName => (*tool.name).into(),
            };
            self.context.add_variable_from_value(variable.name(), value);
        }
        Ok(&self.context)
    }

    fn get_or_parse_arguments(&mut self) -> Result<&mut Arguments<'a>, EvaluationError> {
        Ok(match &mut self.arguments {
            Some(arguments) => arguments,
            slot @ None => slot.insert(Arguments::parse(self.input.arguments)?),
        })
    }
}
