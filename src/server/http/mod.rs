//! The one HTTP handler, which Vercel, Lambda and the local server all call.

mod body;
mod console;
mod cors;
mod event_stream;
mod mcp_endpoint;
mod memory_budget;
mod metadata;
mod platform;
mod request_log;
mod rest;
mod routing;
mod service;

pub(crate) use body::RequestBody;
pub(crate) use platform::{LocalPlatform, Platform};
pub(crate) use service::Service;
