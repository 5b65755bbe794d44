//! The order of a call:
//!
//! 1. evaluate against the config,
//! 2. request stages,
//! 3. commit `tool.started`, with everything that the stages reserved,
//! 4. execute,
//! 5. result stages,
//! 6. commit the outcome.
//!
//! A dry run stops after a read-only step 2, `explain` after step 1, and a settlement commits the
//! reservations of step 2 itself.

use std::sync::Arc;

use super::authorization::{
    check_cached_authorization, get_authorization_service, mask_if_revoked,
};
use super::commit::{self, FailedAttempt};
use super::record::CallRecord;
use super::{
    Call, CallRequest, CallResponse, Completion, DryRunResult, OAuthExecutor, Outcome, Permit,
    RequestStage, ResultStage, ToolEntry, Verdict, dry_run, execute, request_state,
};
use crate::auth::Caller;
use crate::error::{CallError, RequestError};
use crate::ledger::Transaction;
use crate::policy::{self, CallInput, Denial, EvaluatedCall, RuleSet};
use crate::runtime::{AuthorizationState, ReadOnlyContext, RequestContext, retry_on_conflict};
use crate::store::Version;
use crate::time::Clock;

/// `app.rs` fills in these lists.
#[derive(Debug)]
pub(crate) struct Pipeline {
    pub(crate) request_stages: &'static [&'static dyn RequestStage],
    pub(crate) result_stages: &'static [&'static dyn ResultStage],
    /// In catalog order.
    pub(crate) tools: &'static [ToolEntry],
    pub(crate) oauth_executor: OAuthExecutor,
}

impl Pipeline {
    /// Handles a call from any transport. No outcome is returned before its record is written.
    pub(crate) async fn handle_call(
        &self,
        context: &RequestContext,
        request: CallRequest<'_>,
    ) -> CallResponse {
        let caller = request.caller;
        let adapt_outcome = request.adapt_outcome;

        // 1. Evaluate.
        let mut input = CallInput::new(request.target, request.arguments, request.session_id);
        let (input, decision) =
            policy::evaluate_call(&context.snapshot.rules, caller, &mut input, context.clock());
        let mut record = CallRecord::new(caller, input, &decision);
        let tool = decision.as_ref().ok().map(EvaluatedCall::tool);
        let call = match self.create_call(context, request, input, decision, &record) {
            Ok(call) => Ok(call),
            Err(error) => {
                record.set_source_from(&error);
                Err(mask_if_revoked(context, caller, error).await)
            }
        };

        // 2 to 5.
        let mut completion = match call {
            call if input.is_dry_run => {
                let verdict = Box::pin(self.simulate_call(context, call, &mut record)).await;
                dry_run::complete_dry_run(verdict, &mut record)
            }
            Ok(call) => self.run_call(context, call, &mut record).await,
            Err(error) => Completion::new(Outcome::Refused(error)),
        };
        if let Some((adapt_outcome, tool)) = adapt_outcome.zip(tool)
            && let Err(error) = adapt_outcome(&mut completion.outcome)
        {
            completion.outcome = Outcome::Refused(error.into_call_error(tool, record.is_priced()));
        }

        // 6. Commit the outcome.
        commit::commit_outcome(context, caller, completion, record).await
    }

    /// An admin's dry run of another principal's call. It is recorded as the admin's, so that the ledger
    /// never attributes to a principal what it did not do.
    pub(crate) async fn simulate_as(
        &self,
        context: &RequestContext,
        admin: &Caller,
        request: CallRequest<'_>,
    ) -> Result<DryRunResult, RequestError> {
        let caller = request.caller;
        let mut input = CallInput::new(request.target, request.arguments, request.session_id);
        let (input, decision) =
            policy::evaluate_call(&context.snapshot.rules, caller, &mut input, context.clock());
        let mut record = CallRecord::new(caller, input, &decision);
        let call = self.create_call(context, request, input, decision, &record);
        let verdict = self.simulate_call(context, call, &mut record).await;
        let result = record.to_dry_run_result(&verdict);
        context.commit(admin, record.into_simulation_entry(caller, &result).into()).await?;
        Ok(result)
    }

    /// What the config alone says of a call. It needs no runtime, store or upstream.
    pub(crate) fn explain_call<'a>(
        &self,
        rules: &'a RuleSet,
        caller: &'a Caller,
        mut input: CallInput<'a>,
        clock: Clock,
    ) -> DryRunResult {
        let (input, decision) = policy::evaluate_call(rules, caller, &mut input, clock);
        match decision {
            Ok(call) => {
                let verdicts = self.select_request_stages(call).map(|stage| stage.explain(&call));
                let verdict = verdicts.max().unwrap_or(Verdict::Allowed);
                DryRunResult::new(&input.name, call.source(), Ok(verdict))
            }
            Err(denial) => DryRunResult::new(&input.name, denial.source, Err(&denial.error)),
        }
    }

    /// Step 2 for a settlement, which is equivalent to `call`. The caller must commit the returned writes
    /// with the settlement.
    pub(crate) async fn reserve_settlement(
        &self,
        context: &RequestContext,
        call: EvaluatedCall<'_>,
    ) -> Result<Transaction, CallError> {
        let mut call = Call::for_settlement(call);
        self.run_request_stages(context, &mut call).await
    }

    fn create_call<'a>(
        &self,
        context: &ReadOnlyContext,
        request: CallRequest<'a>,
        input: &'a CallInput<'_>,
        decision: Result<EvaluatedCall<'a>, Denial<'a>>,
        record: &CallRecord<'_>,
    ) -> Result<Call<'a>, CallError> {
        let evaluated = decision.map_err(|denial| *denial.error)?;
        let mut call =
            Call::new(evaluated, request, input.session_id.as_deref(), record.arguments_digest());
        call.requires_store =
            self.select_request_stages(evaluated).any(RequestStage::requires_store);
        request_state::unwrap_request_state(context, &mut call)?;
        Ok(call)
    }

    async fn run_call<'a>(
        &self,
        context: &RequestContext,
        mut call: Call<'a>,
        record: &mut CallRecord<'a>,
    ) -> Completion {
        // 2 and 3. Request stages, and the commit that records the start.
        let mut completion = match self.authorize_call(context, &mut call, record).await {
            // 4. Execute.
            Ok((permit, state)) => {
                execute::execute_call(self, context, permit, state.as_deref()).await
            }
            Err(error) => {
                record.set_source_from(&error);
                Completion::unsent(error)
            }
        };

        // 5. Result stages.
        for stage in self.result_stages {
            if stage.applies_to(&call, &completion)
                && let Err(error) = stage.process_result(context, &call, &mut completion).await
            {
                completion.replace_with_error(error, &call);
            }
        }
        record.update_from(&call);
        completion
    }

    /// Returns the permit, and the authorization state that it was checked against if there is a store.
    async fn authorize_call<'call, 'a>(
        &self,
        context: &RequestContext,
        call: &'call mut Call<'a>,
        record: &CallRecord<'a>,
    ) -> Result<(Permit<'call>, Option<Arc<AuthorizationState>>), CallError> {
        let authorization = get_authorization_service(context, call)?;
        let mut state = match authorization {
            Some(service) => Some(check_cached_authorization(service, call).await?),
            None => None,
        };

        let committed_version = if call.requires_store {
            Box::pin(self.start_with_retry(context, call, record)).await?
        } else {
            self.start_call(context, call, record).await?
        };

        // The commit reports whether a suspension or revocation has come since the cache was filled.
        if let Some(service) = authorization
            && committed_version.is_some()
            && committed_version != state.as_ref().map(|state| state.version)
        {
            state = Some(Box::pin(call.check_authorization(service)).await?);
        }
        Ok((Permit::new(call)?, state))
    }

    /// Each attempt starts from a copy of `call`, since a stage's changes count only if they are committed.
    async fn start_with_retry<'a>(
        &self,
        context: &RequestContext,
        call: &mut Call<'a>,
        record: &CallRecord<'a>,
    ) -> Result<Option<Version>, CallError> {
        let mut is_retry = false;
        let result = retry_on_conflict(|| {
            let mut attempt = call.clone();
            attempt.is_retry = std::mem::replace(&mut is_retry, true);
            async move {
                match self.start_call(context, &mut attempt, record).await {
                    Ok(version) => Ok((attempt, version)),
                    Err(error) => Err(Box::new(FailedAttempt { call: attempt, error })),
                }
            }
        });
        match result.await {
            Ok((attempt, version)) => {
                *call = attempt;
                Ok(version)
            }
            Err(failed) => {
                *call = failed.call;
                Err(failed.error)
            }
        }
    }

    /// Returns the version of the authorization state at the commit, or `None` if the call needs no commit.
    async fn start_call<'a>(
        &self,
        context: &RequestContext,
        call: &mut Call<'a>,
        record: &CallRecord<'a>,
    ) -> Result<Option<Version>, CallError> {
        let reservations = self.run_request_stages(context, call).await?;
        if !call.needs_start_record() && reservations.is_empty() {
            return Ok(None);
        }
        commit::commit_start(context, call, reservations, record).await.map(Some)
    }

    async fn run_request_stages(
        &self,
        context: &RequestContext,
        call: &mut Call<'_>,
    ) -> Result<Transaction, CallError> {
        let mut reservations = Transaction::default();
        for stage in self.select_request_stages(call.evaluated) {
            match stage.reserve(context, call, &mut reservations).await {
                Ok(()) => {}
                // The credential was checked against the cache only, and no commit will confirm it.
                Err(error @ (CallError::Denied { .. } | CallError::RateLimited { .. })) => {
                    return Err(mask_if_revoked(context, call.caller(), error).await);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(reservations)
    }

    async fn simulate_call<'a>(
        &self,
        context: &RequestContext,
        call: Result<Call<'a>, CallError>,
        record: &mut CallRecord<'a>,
    ) -> Result<Verdict, CallError> {
        let call = call?;
        let verdict = async {
            if let Some(service) = get_authorization_service(context, &call)? {
                call.check_authorization(service).await?;
            }
            self.check_request_stages(context, &call).await
        };
        verdict.await.inspect_err(|error| record.set_source_from(error))
    }

    async fn check_request_stages(
        &self,
        context: &ReadOnlyContext,
        call: &Call<'_>,
    ) -> Result<Verdict, CallError> {
        let mut verdict = Verdict::Allowed;
        for stage in self.select_request_stages(call.evaluated) {
            verdict = verdict.max(stage.check(context, call).await?);
        }
        if let Some(tool) = self.find_builtin(call) {
            verdict = verdict.max((tool.check)(context, call).await?);
        }
        Ok(verdict)
    }

    pub(super) fn find_builtin(&self, call: &Call<'_>) -> Option<&ToolEntry> {
        self.tools.get(call.tool().builtin_index()?)
    }

    fn select_request_stages(
        &self,
        call: EvaluatedCall<'_>,
    ) -> impl Iterator<Item = &'static dyn RequestStage> {
        self.request_stages.iter().copied().filter(move |stage| stage.applies_to(&call))
    }
}
