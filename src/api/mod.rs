//! HTTP routes: the types that a feature fills in, and what they share.
//!
//! A `/v1` [`Route`] is an async function. Its input and output types decide how the request is parsed,
//! how the response is written, and what `/v1/openapi.json` says of both.

mod csv;
mod error;
pub(crate) mod html;
mod idempotency;
mod input;
mod openapi;
pub(crate) mod origin;
mod output;
mod public_route;
mod request;
pub(crate) mod response;
mod route;
mod router;

pub(crate) use self::csv::build_csv_response;
pub(crate) use error::{ApiError, Overload, record_denial};
pub(crate) use input::{Body, Paging, Query, ToolBody, parse_form};
pub(crate) use openapi::build_openapi_document;
pub(crate) use output::{Json, ListItem, Paged, RawJson, ResponseSpec, RouteOutput, ToolOutput};
pub(crate) use public_route::{PublicRequest, PublicRoute, get_bearer_token};
pub(crate) use request::RestRequest;
pub(crate) use response::{NEXT_CURSOR, Response};
pub(crate) use route::Route;
pub(crate) use router::Router;
