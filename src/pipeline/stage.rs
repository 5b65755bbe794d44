//! The two kinds of stage that a feature can add to the pipeline.

use std::fmt::Debug;
use std::future::ready;

use futures_util::future::BoxFuture;

use super::{Call, Completion, Verdict};
use crate::error::CallError;
use crate::ledger::Transaction;
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RequestContext};
use crate::upstream::Notification;

pub(crate) type StageFuture<'a, T> = BoxFuture<'a, Result<T, CallError>>;

/// A check between evaluation and execution. An error refuses the call.
pub(crate) trait RequestStage: Debug + Sync {
    /// Synchronous, so that a stage that does not apply costs one branch.
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool;

    /// If true, a call that the stage applies to is refused in log-only mode, is recorded before it is
    /// sent, and is retried after a write conflict. It must be true if `reserve` adds conditional writes.
    fn requires_store(&self) -> bool;

    /// What the config alone predicts, for `explain`.
    fn explain(&self, _call: &EvaluatedCall<'_>) -> Verdict {
        Verdict::Allowed
    }

    /// What would happen to `call` now. A dry run calls only this.
    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict>;

    /// Checks a real call, and adds to `reservations` the writes that consume what it needs. They are
    /// committed with `tool.started`, all or none. After a write conflict every stage runs again.
    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        _reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        let verdict = self.check(context, call);
        Box::pin(async { verdict.await?.require_allowed() })
    }
}

/// A step between execution and the record of the outcome. It sees built-in and upstream results, and the
/// refusals of the request stages.
pub(crate) trait ResultStage: Debug + Sync {
    fn applies_to(&self, call: &Call<'_>, completion: &Completion) -> bool;

    /// May change the outcome, or add to the final commit. An error replaces the outcome, and later stages
    /// still run.
    fn process_result<'a>(
        &self,
        _context: &'a RequestContext,
        _call: &'a Call<'_>,
        _completion: &'a mut Completion,
    ) -> StageFuture<'a, ()> {
        Box::pin(ready(Ok(())))
    }

    /// Sees each notification of any call before the client does. Returns whether to deliver it.
    fn process_notification(&self, _call: &Call<'_>, _notification: &mut Notification) -> bool {
        true
    }
}
