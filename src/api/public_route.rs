//! Routes that the server does not authenticate: OAuth endpoints, browser pages and the scheduler's.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Method;
use http::header::AUTHORIZATION;
use http::request::Parts;

use super::{ApiError, Response};
use crate::runtime::RequestContext;

pub(crate) type PublicHandler =
    for<'a> fn(&'a PublicRequest) -> BoxFuture<'a, Result<Response, ApiError>>;

#[derive(Debug)]
pub(crate) struct PublicRoute {
    method: Method,
    /// The whole path. A trailing `*` matches any rest, also an empty one.
    path: &'static str,
    pub(crate) handler: PublicHandler,
}

#[derive(Debug)]
pub(crate) struct PublicRequest {
    pub(crate) context: RequestContext,
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
}

impl PublicRoute {
    pub(crate) const fn new(method: Method, path: &'static str, handler: PublicHandler) -> Self {
        Self { method, path, handler }
    }

    /// `path` has no trailing slash.
    pub(crate) fn matches(&self, method: &Method, path: &str) -> bool {
        let matches_path = match self.path.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => path == self.path,
        };
        matches_path && self.method == method
    }
}

pub(crate) fn get_bearer_token(head: &Parts) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) =
        head.headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim_ascii())
}
