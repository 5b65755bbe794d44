//! One module for each feature, with its model, service, routes, tools and stages. `app.rs` registers them.
//!
//! A feature imports only from the features declared before it.

pub(crate) mod rate_limits;

pub(crate) mod identities;

pub(crate) mod suspensions;

pub(crate) mod principals;

pub(crate) mod audit;

pub(crate) mod discovery;

pub(crate) mod approvals;

pub(crate) mod spend;

pub(crate) mod evidence;

pub(crate) mod sign_in;

pub(crate) mod oauth_server;

pub(crate) mod upstream_accounts;

pub(crate) mod credentials;

pub(crate) mod utilities;

pub(crate) mod status;
