//! An HTTP client for a deployed gateway.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::config::Env;
use crate::crypto::is_secure_url;
use crate::http_client::HttpClient;
use crate::protocol::headers::JSON;
use crate::runtime::HostMode;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct RemoteGateway {
    /// The deployment's URL, without `/mcp`.
    base_url: String,
    /// `/mcp`, with the project and the query of the URL.
    pub(super) mcp_path: String,
    host: String,
    pub(super) client: &'static HttpClient,
    /// Gives access to a Vercel deployment that is behind Deployment Protection.
    bypass_secret: Option<SecretString>,
}

/// A request to a remote or an in-process gateway.
pub(super) struct GatewayRequest<'a> {
    pub(super) method: Method,
    pub(super) path: &'a str,
    pub(super) key: Option<&'a SecretString>,
    pub(super) headers: &'a [(&'a str, &'a str)],
    pub(super) body: Option<Value>,
}

impl GatewayRequest<'_> {
    pub(super) fn to_http_request(
        &self,
        base_url: &str,
        extra_headers: &[(&str, &str)],
    ) -> Result<Request<Full<Bytes>>> {
        let mut builder = Request::builder()
            .method(&self.method)
            .uri(format!("{base_url}{}", self.path))
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, JSON);
        if let Some(key) = self.key {
            builder = builder.header(AUTHORIZATION, format!("Bearer {}", key.expose_secret()));
        }
        for &(name, value) in self.headers.iter().chain(extra_headers) {
            builder = builder.header(name, value);
        }
        let body = self.body.as_ref().map_or_default(Value::to_string);
        builder.body(body.into()).map_err(|error| anyhow!("the request cannot be sent: {error}"))
    }
}

impl RemoteGateway {
    pub(super) fn new(url: &str, env: &Env) -> Result<Self> {
        const INVALID_URL: &str =
            "give the deployment's URL as https://HOST; plain http:// works only on loopback";

        let uri: Uri = url.parse().context(INVALID_URL)?;
        let scheme = uri.scheme_str().context(INVALID_URL)?;
        let authority = uri.authority().context(INVALID_URL)?;
        if !is_secure_url(url) || authority.as_str().contains('@') {
            bail!(INVALID_URL);
        }
        let (base_path, mcp_path) = split_mcp_path(uri.path().trim_end_matches('/'));
        let query = uri.query().map_or_default(|query| format!("?{query}"));
        Ok(Self {
            base_url: format!("{scheme}://{authority}{base_path}"),
            mcp_path: format!("{mcp_path}{query}"),
            host: authority.to_string(),
            client: HostMode::Command.create_http_client(env),
            bypass_secret: env.get_secret("VERCEL_AUTOMATION_BYPASS_SECRET"),
        })
    }

    pub(super) async fn send_request(
        &self,
        request: GatewayRequest<'_>,
    ) -> Result<Response<Bytes>> {
        let request = self.build_request(&request)?;
        let exchange = async {
            let response =
                self.client.send(request).await.map_err(|error| self.create_error(error))?;
            self.read_body(response).await
        };
        tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.map_err(|_| {
            self.create_error(format!("did not respond within {} s", REQUEST_TIMEOUT.as_secs()))
        })?
    }

    pub(super) fn build_request(
        &self,
        request: &GatewayRequest<'_>,
    ) -> Result<Request<Full<Bytes>>> {
        let mut headers = vec![("host", self.host.as_str())];
        if let Some(secret) = &self.bypass_secret {
            headers.push(("x-vercel-protection-bypass", secret.expose_secret()));
        }
        request.to_http_request(&self.base_url, &headers)
    }

    pub(super) async fn read_body(&self, response: Response<Incoming>) -> Result<Response<Bytes>> {
        let (head, body) = response.into_parts();
        let body = body
            .collect()
            .await
            .map_err(|error| self.create_error(format!("sent an incomplete response: {error}")))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    /// Prefixes `reason` with the deployment's URL.
    pub(super) fn create_error(&self, reason: impl Display) -> anyhow::Error {
        anyhow!("{} {reason}", self.base_url)
    }
}

/// Returns the JSON body if `response` has `expected_status` and a value at the JSON `pointer`.
/// A body that is not JSON is treated as `null`.
pub(super) fn check_response(
    response: &Response<Bytes>,
    expected_status: StatusCode,
    pointer: &str,
) -> Result<Value> {
    let body = serde_json::from_slice(response.body()).unwrap_or(Value::Null);
    if response.status() == expected_status && body.pointer(pointer).is_some() {
        return Ok(body);
    }
    let detail = ["/message", "/error/message", "/result/content/0/text"]
        .iter()
        .find_map(|pointer| body.pointer(pointer)?.as_str())
        .unwrap_or("the response is not from the gateway; on Vercel, use the production domain");
    bail!("HTTP {}: {detail}", response.status())
}

/// Splits `path` into the base path and `/mcp` or `/mcp/PROJECT`. The base path and the project's name
/// may also begin with `mcp`.
fn split_mcp_path(path: &str) -> (&str, &str) {
    let parent_path = path.rsplit_once('/').map_or("", |(parent_path, _)| parent_path);
    match parent_path.strip_suffix("/mcp").or_else(|| path.strip_suffix("/mcp")) {
        Some(base_path) => path.split_at(base_path.len()),
        None => (path, "/mcp"),
    }
}
