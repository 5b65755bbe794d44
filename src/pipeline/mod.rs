//! The one path of a call. [`flow`] is that path from top to bottom; the other files are its parts.

mod authorization;
mod call;
mod commit;
mod dry_run;
mod execute;
mod flow;
mod notifications;
mod outcome;
mod permit;
mod record;
mod request_state;
mod stage;
mod tool;
mod upstream_error;

pub(crate) use call::{Call, CallRequest, Channel};
pub(crate) use dry_run::{DryRunResult, Verdict};
pub(crate) use execute::{OAuthExecutor, UpstreamSender};
pub(crate) use flow::Pipeline;
pub(crate) use notifications::NotificationPrincipalStage;
pub(crate) use outcome::{CallResponse, Completion, DispatchState, Outcome, Undeliverable};
pub(crate) use permit::Permit;
pub(crate) use request_state::{REQUEST_STATE_KEY, RequestStateStage};
pub(crate) use stage::{RequestStage, ResultStage, StageFuture};
pub(crate) use tool::{BuiltinTool, ToolContext, ToolEntry};
pub(crate) use upstream_error::convert_upstream_error;
