//! The result of a dry run or of `explain`.

use schemars::JsonSchema;
use serde::Serialize;

use super::permit::PermitError;
use super::record::CallRecord;
use super::{Completion, Outcome};
use crate::error::CallError;
use crate::json::{self, Object};
use crate::policy::DecisionSource;
use crate::protocol::ToolResult;

/// What would happen to a call that nothing refuses. Of several verdicts the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Allowed,
    PendingHuman,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DryRunResult {
    /// `allowed`, `pending_human`, or the status of the error that the call would get.
    pub(super) status: &'static str,
    dry_run: bool,
    tool: String,
    /// `rule`, `policy` and `mode`, then the members of the error.
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    details: Object<'static>,
}

impl Verdict {
    /// For a stage that does not implement `reserve`, and so cannot request approval.
    pub(super) fn require_allowed(self) -> Result<(), CallError> {
        match self {
            Self::Allowed => Ok(()),
            Self::PendingHuman => Err(PermitError::NotApproved.into()),
        }
    }
}

impl DryRunResult {
    pub(super) fn new(
        tool: &str,
        source: DecisionSource<'_>,
        verdict: Result<Verdict, &CallError>,
    ) -> Self {
        let error_members = verdict.err().map_or_default(to_object);
        let mut details = to_object(&source);
        for (key, value) in error_members.iter() {
            if !matches!(key, "status" | "policy") {
                details.set(key, value.to_owned());
            }
        }
        let status = match verdict {
            Ok(Verdict::Allowed) => "allowed",
            Ok(Verdict::PendingHuman) => "pending_human",
            Err(error) => error.status(),
        };
        Self { status, dry_run: true, tool: tool.to_owned(), details: details.into_owned() }
    }
}

/// A dry run reports an unknown tool and a revoked credential as a real call does.
pub(super) fn complete_dry_run(
    verdict: Result<Verdict, CallError>,
    record: &mut CallRecord<'_>,
) -> Completion {
    if let Err(error @ (CallError::UnknownTool { .. } | CallError::Unauthenticated { .. })) =
        verdict
    {
        return Completion::new(Outcome::Refused(error));
    }
    let result = record.to_dry_run_result(&verdict);
    record.set_forecast(&result);
    let mut completion = Completion::new(Outcome::Result(ToolResult::structured(&result)));
    completion.denial = verdict.err().and_then(|error| error.get_denial_reason());
    completion
}

#[expect(clippy::expect_used, reason = "both argument types serialize as objects")]
fn to_object(value: &impl Serialize) -> Object<'static> {
    Object::parse(json::to_raw(value).get()).expect("the value is a JSON object").into_owned()
}
