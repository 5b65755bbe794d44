//! Refuses a call that has no connected account, before it consumes an approval, a limit or funds.

use super::access::{check_account_exists, get_authenticated_server};
use crate::ledger::Transaction;
use crate::pipeline::{Call, RequestStage, StageFuture, Verdict};
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RequestContext};

#[derive(Debug)]
pub(crate) struct AccountStage;

impl RequestStage for AccountStage {
    fn applies_to(&self, call: &EvaluatedCall<'_>) -> bool {
        call.tool().get_server_config().is_some_and(|server| server.oauth.is_some())
    }

    fn requires_store(&self) -> bool {
        false
    }

    fn check<'a>(
        &self,
        context: &'a ReadOnlyContext,
        call: &'a Call<'_>,
    ) -> StageFuture<'a, Verdict> {
        Box::pin(async move {
            if context.has_store() {
                check_account_exists(context, call.tool().server(), call.caller()).await?;
            }
            Ok(Verdict::Allowed)
        })
    }

    fn reserve<'a>(
        &self,
        context: &'a RequestContext,
        call: &'a mut Call<'_>,
        _reservations: &'a mut Transaction,
    ) -> StageFuture<'a, ()> {
        Box::pin(async move {
            // Sending the call repeats this check, so it is needed only if another stage reserves
            // something, and only in the first attempt.
            if call.requires_store && !call.is_retry {
                get_authenticated_server(context, call.tool().server(), call.caller(), None)
                    .await?;
            }
            Ok(())
        })
    }
}
