//! Loads an OpenAPI document, in JSON or YAML, and resolves its references.

use std::borrow::Cow;
use std::fmt::Display;

use bytes::Bytes;
use http::Method;
use http::header::ACCEPT;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::config::{self, ServerConfig, Template};
use crate::upstream::http::{ALLOW_HTTP_SETTING, Endpoint};
use crate::upstream::{EndpointConfig, UpstreamConfigError, UpstreamContext, UpstreamError};

const MAX_REFERENCE_HOPS: usize = 16;

#[derive(Debug)]
pub(in crate::upstream) struct Document {
    pub(super) root: Value,
}

pub(in crate::upstream) async fn load_document(
    server: &ServerConfig,
    context: &UpstreamContext,
    api: &Endpoint,
) -> Result<Document, UpstreamError> {
    let location = server.openapi.as_deref().ok_or_else(|| build_error("is not set"))?;
    let mut root = if location.contains("://") {
        let body = fetch_document(location, server, context, api).await?;
        let text = str::from_utf8(&body).map_err(|_| build_error("is not UTF-8"))?;
        parse_document(text.trim_start_matches('\u{feff}'))?
    } else {
        let path = context.config.directory.join(location);
        let file = config::Document::read_if_present(&path)
            .map_err(|error| build_error(format!("is unusable: {error}")))?
            .ok_or_else(|| {
                build_error(format!("names {}, which does not exist", path.display()))
            })?;
        parse_document(&file.text)?
    };
    // An API may embed the gateway's key in its document, which is pinned and listed.
    if let Cow::Owned(scrubbed) = api.scrubber.scrub_json(&root.to_string()) {
        root = parse_document(&scrubbed)?;
    }
    let version = root.get("openapi").map(Value::to_string);
    if !version.is_some_and(|version| version.trim_matches('"').starts_with("3.")) {
        return Err(build_error("is not OpenAPI 3.0 or 3.1; convert it first"));
    }
    Ok(Document { root })
}

impl Document {
    /// Returns the target of a `$ref` within the document.
    pub(super) fn get_target(&self, reference: &str) -> Option<&Value> {
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
    }

    /// Follows `$ref` until it reaches a value that has none.
    pub(super) fn resolve_references<'a>(&'a self, mut value: &'a Value) -> Option<&'a Value> {
        for _ in 0..MAX_REFERENCE_HOPS {
            match value.get("$ref").and_then(Value::as_str) {
                Some(reference) => value = self.get_target(reference)?,
                None => return Some(value),
            }
        }
        None
    }
}

/// Yields nothing if `object` is absent or is not an object.
pub(super) fn list_members(object: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    object.and_then(Value::as_object).into_iter().flatten()
}

/// Returns the trimmed string at `key`, unless it is empty.
pub(super) fn get_text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn is_flag_set(object: &Value, key: &str) -> bool {
    object.get(key) == Some(&Value::Bool(true))
}

/// Sends the API's credentials only if `url` has the API's origin.
async fn fetch_document(
    url: &str,
    server: &ServerConfig,
    context: &UpstreamContext,
    api: &Endpoint,
) -> Result<Bytes, UpstreamError> {
    let external_endpoint;
    let (endpoint, uri) = if let Some(uri) = api.resolve_same_origin(url.as_bytes()) {
        (api, uri)
    } else {
        external_endpoint = build_external_endpoint(url, server.allow_http, context)
            .map_err(|error| UpstreamError::Misconfigured(format!("for its `openapi`, {error}")))?;
        (&external_endpoint, external_endpoint.uri.clone())
    };
    let response = endpoint
        .send(Method::GET, &uri, |headers| _ = headers.remove(ACCEPT), Bytes::new())
        .await?;
    if !response.status().is_success() {
        return Err(UpstreamError::Status(response.status(), " for its `openapi`".to_owned()));
    }
    endpoint.read_body(response).await
}

fn build_external_endpoint(
    url: &str,
    allow_http: bool,
    context: &UpstreamContext,
) -> Result<Endpoint, UpstreamConfigError> {
    let url = Template::try_from(url.to_owned()).map_err(|_| UpstreamConfigError::InvalidUrl)?;
    let config = EndpointConfig {
        allow_http,
        allow_http_hint: ALLOW_HTTP_SETTING,
        ..EndpointConfig::new(&url)
    };
    Endpoint::for_service(config, context)
}

fn parse_document(text: &str) -> Result<Value, UpstreamError> {
    // JSON is also YAML, but the JSON parser is many times faster.
    serde_json::from_str(text).or_else(|_| {
        let options =
            serde_saphyr::options! { budget: None, strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| build_error(format!("cannot be read: {error}")))
    })
}

fn build_error(reason: impl Display) -> UpstreamError {
    UpstreamError::Misconfigured(format!("its `openapi` {reason}"))
}
