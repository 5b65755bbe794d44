//! The tools of the pack `evidence`. Locking a claim requires a role, so it has no tool.

mod claims;
mod engines;

pub(crate) use claims::{ClaimAttachTool, ClaimOpenTool, ClaimReadTool};
pub(super) use engines::EngineTool;
pub(crate) use engines::{EngineLeaseTool, EngineRevenueTool, EngineSbcTool};

use crate::pipeline::Channel;

/// Results are abridged only to save a model's tokens, so a REST client always gets the full result.
fn returns_full_result(full_argument: bool, channel: Channel<'_>) -> bool {
    full_argument || matches!(channel, Channel::Rest(_))
}
