//! Queues a call for an approver to review after it has run.

use std::future::ready;

use crate::config::Mode;
use crate::crypto;
use crate::features::approvals::held_call::build_review_payload;
use crate::features::approvals::model::ApprovalKind;
use crate::features::approvals::queue::create_request;
use crate::ledger::Transaction;
use crate::pipeline::{Call, RequestStage, StageFuture, Verdict};
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RequestContext};

#[derive(Debug)]
pub(crate) struct ReviewStage;

impl RequestStage for ReviewStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        matches!(call.source().mode(), Mode::Reviewed | Mode::Sampled)
    }

    fn requires_store(&self) -> bool {
        true
    }

    fn check<'a>(
        &self,
        _context: &'a ReadOnlyContext,
        _call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(ready(Ok(Verdict::Allowed)))
    }

    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            let sample_rate = get_sample_rate(&call.evaluated);
            if sample_rate <= 0.0 {
                return Ok(());
            }
            // Created before sampling, or a call too large to review would run whenever it is not sampled.
            let payload = build_review_payload(call);
            let request = create_request(context, ApprovalKind::Review, &call.evaluated, payload)?;
            if crypto::sample_bernoulli(sample_rate)? {
                reservations.writes.extend(request.prepare_insert(&context.settings().approvals));
                call.approval_id = Some(request.id);
            }
            Ok(())
        })
    }
}

fn get_sample_rate(call: &EvaluatedCall<'_>) -> f64 {
    match call.source().mode() {
        Mode::Reviewed => 1.0,
        _ => call.source().rule_config().and_then(|rule| rule.sample_rate).unwrap_or(0.0),
    }
}
