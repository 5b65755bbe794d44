//! Stores how an approved or reviewed call ended, whether or not its result reaches the client.

use std::future::ready;

use crate::features::approvals::model::{ExecutionOutcome, ExecutionResult};
use crate::pipeline::{Call, Completion, Outcome, ResultStage, StageFuture};
use crate::runtime::RequestContext;
use crate::store::Write;

/// If its write fails, the request shows the outcome `unknown`, and the ledger still has the record.
#[derive(Debug)]
pub(crate) struct ExecutionResultStage;

impl ResultStage for ExecutionResultStage {
    fn applies_to(&self, call: &Call<'_>, _completion: &Completion) -> bool {
        call.approval_id.is_some() && call.has_started()
    }

    fn process_result<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a Call<'_>,
        completion: &'a mut Completion,
    ) -> StageFuture<'a, ()> {
        if let Some(request_id) = call.approval_id.clone() {
            let outcome = classify_outcome(&completion.outcome);
            let retention = context.settings().approvals.get_retention();
            completion.deferred_writes.push(Box::new(move |receipt| {
                let result = ExecutionResult { outcome, receipt: Some(receipt) };
                Write::put(&request_id, &result).with_ttl(retention)
            }));
        }
        Box::pin(ready(Ok(())))
    }
}

fn classify_outcome(outcome: &Outcome) -> ExecutionOutcome {
    match outcome {
        Outcome::Result(result) if !result.is_error() => ExecutionOutcome::Ran,
        Outcome::Refused(error) if error.may_have_run() => ExecutionOutcome::Unknown,
        Outcome::Result(_) | Outcome::Error(_) | Outcome::Refused(_) => ExecutionOutcome::Failed,
    }
}
