//! The inputs of a call's ledger records: digests of its arguments and result, never their content.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Call, Completion, DryRunResult, Outcome, Verdict};
use crate::auth::Caller;
use crate::catalog::Tool;
use crate::crypto::{ContentDigest, Sha256Digest};
use crate::error::{CallError, DenialReason};
use crate::ledger::{Event, LedgerEntry, Receipt};
use crate::policy::{CallInput, CallTarget, DecisionSource, Denial, EvaluatedCall};
use crate::protocol::Method;
use crate::text::truncate;

const MAX_URI_BYTES: usize = 2_000;

/// The names and order of the fields are part of the ledger's format.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallRecord<'a> {
    tool: &'a str,
    /// Absent for `tools/call`.
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'static str>,
    /// The resource that is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<&'a Tool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    /// The principal whose call an admin simulated.
    #[serde(skip_serializing_if = "Option::is_none")]
    principal: Option<&'a str>,
    #[serde(flatten)]
    source: DecisionSource<'a>,
    /// The argument values that the rule's `record` names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    recorded: BTreeMap<&'a str, Box<RawValue>>,
    /// The id of the call's approval request or review.
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<String>,
    /// The id of the proposal that reserves the call's price.
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<String>,
    config: &'a Sha256Digest,
    args_blake3: ContentDigest,
    /// The receipt of the call's `tool.started` record.
    #[serde(skip_serializing_if = "Option::is_none")]
    started: Option<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<DenialReason>,
    /// The status that a dry run predicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    forecast: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_blake3: Option<ContentDigest>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_have_run: bool,
    /// How often each of the server's `redact` rules matched.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    redacted: BTreeMap<String, usize>,
}

impl<'a> CallRecord<'a> {
    pub(super) fn new(
        caller: &'a Caller,
        input: &'a CallInput<'a>,
        decision: &Result<EvaluatedCall<'a>, Denial<'a>>,
    ) -> Self {
        let source = match decision {
            Ok(call) => call.source(),
            Err(denial) => denial.source,
        };
        let method = input.target.method();
        let uri = match input.target {
            CallTarget::PromptOrResource { method: Method::ReadResource, name, .. } => {
                Some(truncate(name, MAX_URI_BYTES))
            }
            _ => None,
        };
        Self {
            tool: &input.name,
            method: (method != Method::CallTool).then(|| method.as_str()),
            uri,
            project: caller.access.project.as_ref().map(|project| &*project.name),
            via: input.via,
            dry_run: input.is_dry_run,
            principal: None,
            source,
            recorded: source.extract_recorded_values(&input.arguments),
            lock: None,
            proposal: None,
            config: caller.access.catalog.config.get_digest(),
            args_blake3: ContentDigest::hash_text(input.arguments.get()),
            started: None,
            status: None,
            reason: None,
            forecast: None,
            result_blake3: None,
            may_have_run: false,
            redacted: BTreeMap::new(),
        }
    }

    pub(super) fn arguments_digest(&self) -> ContentDigest {
        self.args_blake3
    }

    pub(super) fn has_started(&self) -> bool {
        self.started.is_some()
    }

    pub(super) fn is_priced(&self) -> bool {
        self.proposal.is_some()
    }

    /// Attributes the refusal to the check that raised `error`, if that check has a name.
    pub(super) fn set_source_from(&mut self, error: &CallError) {
        self.source = DecisionSource::from_error(error).unwrap_or(self.source);
    }

    pub(super) fn set_forecast(&mut self, result: &DryRunResult) {
        self.forecast = Some(result.status);
    }

    /// Copies what the request stages added. A proposal counts only once it is committed.
    pub(super) fn update_from(&mut self, call: &Call<'_>) {
        self.lock.clone_from(&call.approval_id);
        self.started = call.start_receipt;
        if call.has_started() {
            self.proposal.clone_from(&call.proposal_id);
        }
        if let Some(arguments) = &call.approved_arguments {
            self.args_blake3 = ContentDigest::hash_text(arguments.get());
        }
    }

    pub(super) fn to_dry_run_result(&self, verdict: &Result<Verdict, CallError>) -> DryRunResult {
        DryRunResult::new(self.tool, self.source, verdict.as_ref().copied())
    }

    pub(super) fn to_start_entry(&self, call: &Call<'_>) -> LedgerEntry {
        let mut record = self.clone();
        record.update_from(call);
        record.proposal.clone_from(&call.proposal_id);
        record.to_entry(Event::TOOL_STARTED)
    }

    pub(super) fn into_simulation_entry(
        mut self,
        caller: &'a Caller,
        result: &DryRunResult,
    ) -> LedgerEntry {
        self.dry_run = true;
        self.principal = Some(&caller.principal.id);
        self.set_forecast(result);
        self.to_entry(Event::TOOL_SIMULATED)
    }

    /// Returns the event that the call is recorded as, and the reason if it was refused.
    pub(super) fn set_outcome(
        &mut self,
        completion: &mut Completion,
    ) -> (Event, Option<DenialReason>) {
        self.reason = completion.denial;
        self.redacted = std::mem::take(&mut completion.redaction_counts);
        self.status = Some(completion.outcome.status());
        match &completion.outcome {
            Outcome::Result(result) => {
                self.result_blake3 = Some(result.compute_digest());
                // A blocked proposal is a result to its caller, and a refusal on the ledger.
                if self.reason.is_some() && !self.dry_run {
                    self.status = Some("denied");
                }
            }
            Outcome::Error(error) => {
                self.result_blake3 = Some(ContentDigest::hash_text(error.get()));
            }
            Outcome::Refused(error) => {
                self.may_have_run = error.may_have_run();
                self.reason = error.get_denial_reason().or(self.reason);
            }
        }
        let event = match self.reason {
            _ if self.dry_run => Event::TOOL_SIMULATED,
            Some(_) => Event::TOOL_DENIED,
            None => Event::TOOL_CALLED,
        };
        (event, self.reason)
    }

    pub(super) fn to_entry(&self, event: Event) -> LedgerEntry {
        LedgerEntry::new(event, self).with_tool(self.tool)
    }
}
