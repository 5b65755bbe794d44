//! Managing the vault's entries, and re-encrypting everything that is stored encrypted.

mod reencryption;
mod routes;
mod service;

pub(crate) use routes::list_routes;
