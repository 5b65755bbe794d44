//! Minting and revoking machine identities.

mod routes;
mod service;

pub(crate) use routes::list_routes;
pub(crate) use service::principal_exists;
