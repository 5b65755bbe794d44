//! Claims, the sealed packs that locking them produces, and the accounting engines' tools.

mod error;
mod model;
mod output;
mod report;
mod routes;
mod service;
mod tools;

pub(crate) use model::{Document, Envelope, Reproduction};
pub(crate) use routes::list_routes;
pub(crate) use tools::{
    ClaimAttachTool, ClaimOpenTool, ClaimReadTool, EngineLeaseTool, EngineRevenueTool,
    EngineSbcTool,
};
