//! The tools with which a model finds, loads, calls and unloads other tools.

mod arguments;
mod inspect;
mod load;
mod relay;
mod release;

pub(crate) use inspect::ContextInspectTool;
pub(super) use inspect::TokenReport;
pub(super) use load::LoadResult;
pub(crate) use load::{BeginSessionTool, ContextNeedTool};
pub(crate) use relay::{ContextCallTool, ContextReadTool};
pub(crate) use release::ContextReleaseTool;
