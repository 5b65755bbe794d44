//! Read access to the configured principals and projects, and an admin's dry run as another principal.

mod projects;
mod routes;

pub(crate) use routes::list_routes;
