//! An MCP gateway that is one stateless function: a principal on every call, tools listed by need,
//! and a ledger of who did what. `docs/architecture.md` is the map.
//!
//! A module imports only from the modules declared before it. `tests/architecture` checks that.

#[cfg(test)]
mod test_support;

mod text;

mod time;

mod files;

mod log;

mod json;

mod crypto;

mod protocol;

mod money;

mod accounting;

mod store;

mod ledger;

mod vault;

mod config;

mod catalog;

mod search;

mod auth;

mod memory;

mod error;

mod policy;

mod http_client;

mod telemetry;

mod upstream;

mod runtime;

mod pipeline;

mod api;

mod features;

mod app;

mod server;

mod cli;

pub use accounting::{Engine, EngineError};
pub use cli::run_cli;
pub use config::EmbeddedFiles;
pub use server::host::run_function;
