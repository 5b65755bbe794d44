//! Counts a call in each limit that applies to it.

use super::model::{Limit, Window};
use crate::config::Mode;
use crate::ledger::Transaction;
use crate::pipeline::{Call, Channel, RequestStage, StageFuture, Verdict};
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RequestContext};

#[derive(Debug)]
pub(crate) struct RateLimitStage;

impl RequestStage for RateLimitStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        call.list_limits().next().is_some()
    }

    fn requires_store(&self) -> bool {
        true
    }

    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(async move {
            let store = context.get_store(call.caller().org())?;
            for limit in Limit::list_for(&call.evaluated) {
                let window =
                    store.peek_counter::<Window>(&limit.row_id, limit.get_period()).await?;
                limit.check_window(window)?;
            }
            Ok(Verdict::Allowed)
        })
    }

    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            let store = context.get_tenant(call.caller().org())?.store();
            // The increment is conditional, so the first attempt needs no read, unless an approver or a
            // payment rail would be contacted for a call that cannot run.
            let reads_first = call.is_retry
                || call.evaluated.source().mode() == Mode::Required
                || matches!(call.channel, Channel::Settlement);
            for limit in Limit::list_for(&call.evaluated) {
                if reads_first {
                    let window =
                        store.read_counter::<Window>(&limit.row_id, limit.get_period()).await?;
                    limit.check_window(window)?;
                }
                reservations.writes.push(limit.prepare_increment(context.now()));
            }
            Ok(())
        })
    }
}
