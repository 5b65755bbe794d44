//! Browser sessions and the sign-in pages, and what every route under `/oauth/` shares.

mod cookie;
mod error;
mod flow;
mod pages;
mod request;
mod routes;
mod session;

pub(crate) use cookie::read_session_cookie;
pub(crate) use error::SessionError;
pub(crate) use flow::{AuthorizationFlow, build_callback_url, clear_flow_cookie};
pub(crate) use pages::{render_alert, render_card, render_session_footer, render_sign_in_page};
pub(crate) use request::{OAuthRequest, serve_document, serve_endpoint, serve_page};
pub(crate) use routes::{PUBLIC_ROUTES, finish_provider_sign_in};
pub(crate) use session::{Session, resume_session};
