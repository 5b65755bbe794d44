//! Reports on the caller, the gateway, its config and its upstream servers.

mod capabilities;
mod config_errors;
mod health;
mod routes;
mod tools;

pub(crate) use config_errors::{is_store_required, list_config_errors};
pub(crate) use routes::list_routes;
pub(crate) use tools::{IdentityWhoamiTool, StatusTool};
