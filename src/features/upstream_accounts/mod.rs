//! The gateway's accounts at upstream servers that use OAuth.

mod access;
mod account_ref;
mod client_credentials;
mod connect_link;
mod error;
mod model;
mod pages;
mod refresh;
mod routes;
mod service;
mod stage;

pub(crate) use access::{load_operator_values, send_with_account};
pub(crate) use account_ref::AccountRef;
pub(crate) use routes::{PUBLIC_ROUTES, list_routes};
pub(crate) use service::{begin_connection, finish_connection, prepare_reencryption};
pub(crate) use stage::AccountStage;
