//! What a feature implements to add a built-in tool.

use std::future::ready;

use serde::Deserialize;

use super::{Call, Permit, StageFuture, Verdict};
use crate::auth::Caller;
use crate::catalog::BuiltinSpec;
use crate::error::{CallError, DenialReason};
use crate::ledger::Transaction;
use crate::policy::parse_arguments;
use crate::protocol::ToolResult;
use crate::runtime::{ReadOnlyContext, RequestContext};

pub(crate) trait BuiltinTool {
    /// The arguments are validated against its schema before `run` is called.
    const SPEC: &'static BuiltinSpec;

    fn run(tool: ToolContext<'_>) -> impl Future<Output = Result<ToolResult, CallError>> + Send;

    /// For a tool that makes a decision of its own: what that would be. A dry run calls it.
    fn check(
        _context: &ReadOnlyContext,
        _call: &Call<'_>,
    ) -> impl Future<Output = Result<Verdict, CallError>> + Send {
        ready(Ok(Verdict::Allowed))
    }
}

#[derive(Debug)]
pub(crate) struct ToolContext<'a> {
    pub(crate) context: &'a RequestContext,
    pub(crate) permit: Permit<'a>,
    /// Committed with the call's record, also if the tool fails.
    pub(crate) transaction: &'a mut Transaction,
    /// A tool whose result reports a refusal sets this, so that the ledger records a denial.
    pub(crate) denial: &'a mut Option<DenialReason>,
}

/// A [`BuiltinTool`] with its type erased, for the list in `app.rs`.
#[derive(Debug)]
pub(crate) struct ToolEntry {
    pub(crate) spec: &'static BuiltinSpec,
    pub(super) run: for<'a> fn(ToolContext<'a>) -> StageFuture<'a, ToolResult>,
    pub(super) check: for<'a> fn(&'a ReadOnlyContext, &'a Call<'a>) -> StageFuture<'a, Verdict>,
}

impl<'a> ToolContext<'a> {
    pub(crate) fn caller(&self) -> &'a Caller {
        self.permit.caller()
    }

    pub(crate) fn parse_arguments<T: Deserialize<'a>>(&self) -> Result<T, CallError> {
        parse_arguments(self.permit.call().arguments())
    }
}

impl ToolEntry {
    pub(crate) const fn new<T: BuiltinTool + 'static>() -> Self {
        Self {
            spec: T::SPEC,
            run: |tool| Box::pin(T::run(tool)),
            check: |context, call| Box::pin(T::check(context, call)),
        }
    }
}
