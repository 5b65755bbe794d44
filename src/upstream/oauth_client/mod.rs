//! The gateway as an OAuth client of an upstream's authorization server, or of the organisation's
//! identity provider.

mod discovery;
mod error;
mod flow;
mod http_client;
mod token;

pub(crate) use discovery::{AuthorizationServer, ProtectedResource};
pub(crate) use error::OAuthClientError;
pub(crate) use flow::{Callback, PendingAuthorization};
pub(crate) use http_client::OAuthHttpClient;
pub(crate) use token::{Registration, Tokens};
