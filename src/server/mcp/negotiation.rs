//! Selects the protocol revision of a request.
//!
//! | The request has | It is served as |
//! |---|---|
//! | a version in `_meta`, or a modern header | that revision; the headers must match the body |
//! | the method `initialize` | the requested legacy revision, or else the latest |
//! | a legacy header | that revision |
//! | none of these | 2025-03-26 |

use http::{HeaderMap, HeaderName};
use serde_json::json;

use super::envelope::RpcRequest;
use crate::protocol::{Revision, RpcError, RpcErrorCode, headers, meta};
use crate::text::{truncate, truncate_name};

pub(super) fn negotiate_revision(
    request: &RpcRequest<'_>,
    headers: Option<&HeaderMap>,
) -> Result<Revision, RpcError> {
    let Some(version) = request.meta.get_str(meta::PROTOCOL_VERSION) else {
        return negotiate_legacy_revision(request, headers);
    };
    if let Some(headers) = headers {
        check_header_matches(headers, &headers::PROTOCOL_VERSION, &version)?;
    }
    let revision = parse_revision(&version)?;
    if !revision.is_modern() {
        return negotiate_legacy_revision(request, headers);
    }
    let capabilities = request.meta.get(meta::CLIENT_CAPABILITIES);
    if !capabilities.is_some_and(|value| value.get().starts_with('{')) {
        return Err(build_missing_meta_error(meta::CLIENT_CAPABILITIES));
    }
    if let Some(headers) = headers {
        check_header_matches(headers, &headers::METHOD, &request.method)?;
        if let Some(key) = headers::get_name_parameter(&request.method)
            && let Some(name) = request.params.get_str(key)
        {
            check_header_matches(headers, &headers::NAME, &name)?;
        }
    }
    Ok(revision)
}

/// Returns the revision in the `MCP-Protocol-Version` header.
pub(super) fn read_revision_header(
    headers: Option<&HeaderMap>,
) -> Result<Option<Revision>, RpcError> {
    let header = headers.and_then(|headers| headers.get(headers::PROTOCOL_VERSION));
    // A value that is not ASCII is reported as an unsupported, empty version.
    header.map(|value| parse_revision(value.to_str().unwrap_or(""))).transpose()
}

/// Requires exactly one header `name`, whose decoded value equals `expected`.
pub(super) fn check_header_matches(
    headers: &HeaderMap,
    name: &HeaderName,
    expected: &str,
) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).iter();
    if values.next().and_then(headers::decode).is_some_and(|value| value == expected)
        && values.next().is_none()
    {
        return Ok(());
    }
    let message = format!(
        "the header {name} must be sent once and match the body's value {:?}",
        truncate_name(expected)
    );
    Err(RpcError::new(RpcErrorCode::HEADER_MISMATCH, message))
}

fn negotiate_legacy_revision(
    request: &RpcRequest<'_>,
    headers: Option<&HeaderMap>,
) -> Result<Revision, RpcError> {
    match read_revision_header(headers) {
        Ok(Some(revision)) if revision.is_modern() => {
            Err(build_missing_meta_error(meta::PROTOCOL_VERSION))
        }
        _ if request.method == "initialize" => {
            let version = request.params.get_str("protocolVersion");
            match version.and_then(|version| Revision::parse(&version)) {
                Some(requested) if !requested.is_modern() => Ok(requested),
                _ => Ok(Revision::LATEST_LEGACY),
            }
        }
        header_revision => Ok(header_revision?.unwrap_or(Revision::DEFAULT)),
    }
}

fn parse_revision(version: &str) -> Result<Revision, RpcError> {
    Revision::parse(version).ok_or_else(|| {
        RpcError::new(
            RpcErrorCode::UNSUPPORTED_VERSION,
            "unsupported protocol version; use one of `data.supported`",
        )
        .with_data(&json!({ "supported": Revision::ALL, "requested": truncate(version, 64) }))
    })
}

fn build_missing_meta_error(key: &str) -> RpcError {
    RpcError::new(
        RpcErrorCode::INVALID_PARAMS,
        format!("`params._meta` must hold `{key}` in MCP {}", Revision::LATEST),
    )
}
