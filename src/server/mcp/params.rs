//! Reads the params that several methods share.

use std::borrow::Cow;

use crate::json::Object;
use crate::protocol::{RpcError, RpcErrorCode, meta};

/// Returns `sessionId` from `params`, else from `_meta.governed`, else from the URL's `query`.
pub(super) fn find_session_id(
    params: &Object<'_>,
    meta: &Object<'_>,
    query: &str,
) -> Option<String> {
    if let Some(id) = params.get_str("sessionId") {
        return Some(id.into_owned());
    }
    if let Some(id) = meta.get_object(meta::GOVERNED).get_str("sessionId") {
        return Some(id.into_owned());
    }
    let (_, id) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "sessionId")?;
    Some(id.into_owned())
}

/// An empty `cursor` requests the first page, like an absent one.
pub(super) fn find_cursor<'a>(params: &'a Object<'_>) -> Option<Cow<'a, str>> {
    params.get_str("cursor").filter(|cursor| !cursor.is_empty())
}

pub(super) fn build_invalid_cursor_error() -> RpcError {
    RpcError::new(
        RpcErrorCode::INVALID_PARAMS,
        "`cursor` is not the `nextCursor` of an earlier page",
    )
}

pub(super) fn require_string(params: &Object<'_>, key: &str) -> Result<String, RpcError> {
    params.get_str(key).map(String::from).ok_or_else(|| {
        RpcError::new(RpcErrorCode::INVALID_PARAMS, format!("`{key}` must be a string"))
    })
}
