//! The gateway's cookies. No script can read them, and no cross-site form or script sends them.

use std::time::Duration;

use http::header::{COOKIE, SET_COOKIE};
use http::request::Parts;

use super::{Session, SessionError};
use crate::api::Response;
use crate::runtime::ReadOnlyContext;
use crate::text::truncate;

/// A browser silently drops a cookie of more than 4,096 bytes, so a longer value is split into chunks.
const CHUNK_BYTES: usize = 3_900;
/// The name suffix of each chunk. A third chunk would exceed API Gateway's 10 KB header limit.
const CHUNK_SUFFIXES: [&str; 2] = ["", "_2"];

/// Returns the token to pass to `resume_session`.
pub(crate) fn read_session_cookie(context: &ReadOnlyContext, head: &Parts) -> Option<String> {
    Cookie::Session.read_value(context, head)
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cookie {
    Session,
    /// A pending authorization at another authorization server.
    Flow,
    /// The path to redirect to after a flow. It is separate from `Flow` because of its size.
    ReturnPath,
}

impl Cookie {
    pub(super) fn get_lifetime(self) -> Duration {
        match self {
            Self::Session => Session::LIFETIME,
            Self::Flow | Self::ReturnPath => Duration::from_mins(15),
        }
    }

    pub(super) fn read_value(self, context: &ReadOnlyContext, head: &Parts) -> Option<String> {
        let headers = head.headers.get_all(COOKIE).iter().filter_map(|value| value.to_str().ok());
        let pairs: Vec<_> = headers
            .flat_map(|header| header.split(';'))
            .filter_map(|pair| pair.trim().split_once('='))
            .collect();
        let mut value = String::new();
        for chunk_name in self.list_chunk_names(context) {
            let pair = pairs.iter().find(|(name, chunk)| *name == chunk_name && !chunk.is_empty());
            let chunk = pair.map_or("", |&(_, chunk)| chunk);
            value.push_str(chunk);
            if chunk.len() < CHUNK_BYTES {
                break;
            }
        }
        (!value.is_empty()).then_some(value)
    }

    /// `value` must contain only ASCII characters that are valid in a cookie.
    pub(super) fn set_value(
        self,
        context: &ReadOnlyContext,
        response: &mut Response,
        value: &str,
    ) -> Result<(), SessionError> {
        if value.len() >= CHUNK_SUFFIXES.len() * CHUNK_BYTES {
            return Err(match self {
                Self::Session => SessionError::SessionCookieTooLarge,
                Self::Flow => SessionError::FlowCookieTooLarge,
                Self::ReturnPath => SessionError::ReturnPathTooLong,
            });
        }
        // A chunk shorter than `CHUNK_BYTES` terminates the value, so the last one may be empty.
        let offsets = (0..=value.len()).step_by(CHUNK_BYTES);
        for (name, offset) in self.list_chunk_names(context).zip(offsets) {
            let chunk = truncate(value.get(offset..).unwrap_or(""), CHUNK_BYTES);
            append_cookie(context, response, &name, chunk, self.get_lifetime());
        }
        Ok(())
    }

    pub(super) fn clear_value(self, context: &ReadOnlyContext, response: &mut Response) {
        for name in self.list_chunk_names(context) {
            append_cookie(context, response, &name, "", Duration::ZERO);
        }
    }

    /// The `__Host-` prefix prevents a sibling domain from setting the cookie.
    fn list_chunk_names(self, context: &ReadOnlyContext) -> impl Iterator<Item = String> {
        let prefix = if is_secure(context) { "__Host-" } else { "" };
        let name = match self {
            Self::Session => "session",
            Self::Flow => "flow",
            Self::ReturnPath => "next",
        };
        CHUNK_SUFFIXES.iter().map(move |suffix| format!("{prefix}gmcp_{name}{suffix}"))
    }
}

/// Uses `SameSite=Lax`, because the user arrives by a link or a redirect from another site.
fn append_cookie(
    context: &ReadOnlyContext,
    response: &mut Response,
    name: &str,
    value: &str,
    lifetime: Duration,
) {
    let max_age = lifetime.as_secs();
    let secure = if is_secure(context) { "; Secure" } else { "" };
    let header =
        format!("{name}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure}");
    if let Ok(header) = header.try_into() {
        response.headers_mut().append(SET_COOKIE, header);
    }
}

fn is_secure(context: &ReadOnlyContext) -> bool {
    context.get_public_url().is_none_or(|url| !url.starts_with("http:"))
}
