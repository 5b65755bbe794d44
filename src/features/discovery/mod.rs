//! Which of a caller's allowed tools its list shows, and the tools with which a model changes that.

mod gate;
mod list;
mod routes;
mod search;
mod session;
mod tools;

pub(crate) use gate::GateStage;
pub(crate) use list::{ListRequest, list_tools};
pub(crate) use routes::list_routes;
pub(crate) use tools::{
    BeginSessionTool, ContextCallTool, ContextInspectTool, ContextNeedTool, ContextReadTool,
    ContextReleaseTool,
};
