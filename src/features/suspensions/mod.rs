//! Adding and removing suspensions. The pipeline enforces them for every call.

mod routes;
mod service;

pub(crate) use routes::list_routes;
