//! The process's outbound HTTP client: a connection pool, an address guard and a bounded send.

mod address_guard;
mod client;
mod error;
mod response;

pub(crate) use client::HttpClient;
pub(crate) use error::HttpError;
pub(crate) use response::{BodyBudget, BodyPolicy, ResponseLimits, read_body, send_bounded};

pub(crate) const GATEWAY_USER_AGENT: &str =
    concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
