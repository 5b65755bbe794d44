//! How a call ends.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::Call;
use crate::catalog::Tool;
use crate::error::{CallError, DenialReason, ErrorCode, ErrorDetail};
use crate::ledger::{Receipt, Transaction};
use crate::protocol::ToolResult;
use crate::store::Write;

pub(super) type AdaptOutcome<'a> = &'a (dyn Fn(&mut Outcome) -> Result<(), Undeliverable> + Sync);

#[derive(Debug)]
pub(crate) struct CallResponse {
    pub(crate) outcome: Outcome,
    /// `None` if the ledger could not be written, or a burst of refusals shares one record.
    pub(crate) receipt: Option<Receipt>,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Result(ToolResult),
    /// An upstream's JSON-RPC error, unchanged.
    Error(Box<RawValue>),
    Refused(CallError),
}

/// An outcome that has not been recorded yet. Result stages may change it.
pub(crate) struct Completion {
    pub(crate) outcome: Outcome,
    pub(crate) dispatch: DispatchState,
    /// Committed with the record of the outcome.
    pub(crate) transaction: Transaction,
    /// Writes that need the record's receipt. They are committed after it, and a failure is only logged.
    pub(crate) deferred_writes: Vec<Box<dyn FnOnce(Receipt) -> Write + Send + Sync>>,
    /// The reason to record if the outcome itself gives none.
    pub(super) denial: Option<DenialReason>,
    /// How often each of the server's `redact` rules matched.
    pub(super) redaction_counts: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DispatchState {
    NotSent,
    /// To an upstream, or to a built-in tool that changes something.
    Sent,
    /// It was sent and got no response, and nothing shows that it did not run.
    Unknown,
}

/// The reason that an outcome cannot reach its client. The ledger records the error that the client gets instead.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Undeliverable {
    #[error("the call's result of {0} bytes is too large for this platform or batch")]
    TooLarge(usize),
    #[error("the server needs another round trip, which takes a client of MCP 2026-07-28")]
    NeedsInput,
}

impl Outcome {
    pub(crate) fn status(&self) -> &'static str {
        match self {
            Self::Result(result) if result.needs_input() => "input_required",
            Self::Result(result) if !result.is_error() => "ok",
            Self::Result(_) | Self::Error(_) => "error",
            Self::Refused(error) => error.status(),
        }
    }

    pub(crate) fn needs_input(&self) -> bool {
        matches!(self, Self::Result(result) if result.needs_input())
    }

    pub(crate) fn may_have_run(&self) -> bool {
        matches!(self, Self::Refused(error) if error.may_have_run())
    }
}

impl Completion {
    pub(super) fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            dispatch: DispatchState::NotSent,
            transaction: Transaction::default(),
            deferred_writes: Vec::new(),
            denial: None,
            redaction_counts: BTreeMap::new(),
        }
    }

    /// A call that was not sent is recorded as a denial, even if the outcome of its first commit is unknown.
    pub(super) fn unsent(error: CallError) -> Self {
        Self { denial: Some(DenialReason::Unavailable), ..Self::new(Outcome::Refused(error)) }
    }

    /// Withholding a result does not undo its call, and the client must be told so.
    pub(super) fn replace_with_error(&mut self, error: CallError, call: &Call<'_>) {
        let has_effects = !call.tool().is_read_only() || call.proposal_id.is_some();
        let may_have_run = has_effects && self.dispatch != DispatchState::NotSent;
        self.outcome =
            Outcome::Refused(if may_have_run { error.with_may_have_run() } else { error });
    }
}

impl Undeliverable {
    pub(super) fn into_call_error(self, tool: &Tool, is_priced: bool) -> CallError {
        let (code, next) = match self {
            Self::TooLarge(_) => (
                ErrorCode::unavailable("result_too_large"),
                "Ask for less, such as one page, and outside a batch.",
            ),
            Self::NeedsInput => (
                ErrorCode::unavailable("input_required_unsupported"),
                "Do not retry; tell the person you work for.",
            ),
        };
        let mut detail = ErrorDetail::new(code, self.to_string(), next);
        if !tool.is_read_only() || is_priced {
            detail = detail.with_may_have_run();
        }
        CallError::UpstreamError { server: tool.server().into(), detail }
    }
}
