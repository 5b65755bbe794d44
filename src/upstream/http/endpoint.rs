//! An upstream's URL and the headers that the operator configured for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION,
    USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use secrecy::ExposeSecret;

use super::{AuthChallenge, MemoryMeter};
use crate::config::{Env, ServerConfig, Template, VaultValues};
use crate::crypto::is_loopback;
use crate::http_client::{self, GATEWAY_USER_AGENT, HttpClient};
use crate::protocol::headers::JSON;
use crate::upstream::scrub::Scrubber;
use crate::upstream::secrets::{Secret, list_server_secrets, list_service_secrets};
use crate::upstream::{ACCESS_TOKEN_KEY, UpstreamConfigError, UpstreamContext, UpstreamError};

pub(in crate::upstream) const ALLOW_HTTP_SETTING: &str = "\"allowHttp\": true";
const MAX_REDIRECTS: usize = 3;

/// An endpoint as it is configured, before its templates are rendered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EndpointConfig<'a> {
    pub(crate) url: &'a Template,
    pub(crate) headers: &'a BTreeMap<String, Template>,
    /// Whether `url` may be plain HTTP to an address other than loopback.
    pub(crate) allow_http: bool,
    /// Completes the advice "use https://, or set …" when plain HTTP is rejected.
    pub(crate) allow_http_hint: &'static str,
}

#[derive(Debug)]
pub(in crate::upstream) struct Endpoint {
    pub(crate) client: &'static HttpClient,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) uri: Uri,
    headers: HeaderMap,
}

impl<'a> EndpointConfig<'a> {
    /// Has no headers, and allows plain HTTP only to loopback.
    pub(crate) fn new(url: &'a Template) -> Self {
        static NO_HEADERS: BTreeMap<String, Template> = BTreeMap::new();
        Self { url, headers: &NO_HEADERS, allow_http: false, allow_http_hint: "a loopback address" }
    }

    fn render_uri(&self, env: &Env) -> Result<Uri, UpstreamConfigError> {
        let url = self.url.render(env, &VaultValues::new())?;
        let uri: Uri =
            url.expose_secret().trim().parse().map_err(|_| UpstreamConfigError::InvalidUrl)?;
        let authority = uri.authority().ok_or(UpstreamConfigError::InvalidUrl)?;
        if authority.as_str().contains('@') {
            return Err(UpstreamConfigError::UrlCredentials);
        }
        match uri.scheme_str() {
            Some("http") if !self.allow_http && !is_loopback(authority.host()) => {
                Err(UpstreamConfigError::PlainHttp(self.allow_http_hint))
            }
            Some("http" | "https") => Ok(uri),
            _ => Err(UpstreamConfigError::InvalidUrl),
        }
    }

    fn render_headers(
        &self,
        uri: &Uri,
        env: &Env,
        vault: &VaultValues,
    ) -> Result<HeaderMap, UpstreamConfigError> {
        let host = uri.authority().and_then(|authority| authority.as_str().parse().ok());
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 8);
        headers.insert(HOST, host.ok_or(UpstreamConfigError::InvalidUrl)?);
        headers.insert(USER_AGENT, HeaderValue::from_static(GATEWAY_USER_AGENT));
        for (name, template) in self.headers {
            let value = parse_sensitive_value(name, template.render(env, vault)?.expose_secret())?;
            let name: HeaderName =
                name.parse().map_err(|_| UpstreamConfigError::InvalidHeader(name.clone()))?;
            headers.insert(name, value);
        }
        if let Some(token) = vault.get(ACCESS_TOKEN_KEY) {
            let value = format!("Bearer {}", token.expose_secret());
            headers.insert(AUTHORIZATION, parse_sensitive_value(AUTHORIZATION.as_str(), &value)?);
        }
        headers.insert(CONTENT_TYPE, JSON);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(headers)
    }
}

impl Endpoint {
    /// Builds the endpoint of an entry of `mcpServers`.
    pub(crate) fn for_server(
        server: &ServerConfig,
        context: &UpstreamContext,
        vault: &VaultValues,
    ) -> Result<Self, UpstreamConfigError> {
        let config = EndpointConfig {
            url: server.url.as_ref().ok_or(UpstreamConfigError::InvalidUrl)?,
            headers: &server.headers,
            allow_http: server.allow_http,
            allow_http_hint: ALLOW_HTTP_SETTING,
        };
        let list_secrets = || list_server_secrets(server, context.env, vault);
        let endpoint = Self::new(config, context, vault, list_secrets)?;
        Ok(if server.openapi.is_some() { endpoint } else { endpoint.with_accept_header() })
    }

    /// Builds an endpoint that is not an entry of `mcpServers`, and takes no vault values.
    pub(crate) fn for_service(
        config: EndpointConfig<'_>,
        context: &UpstreamContext,
    ) -> Result<Self, UpstreamConfigError> {
        let list_secrets = || list_service_secrets(config.url, config.headers, context.env);
        Self::new(config, context, &VaultValues::new(), list_secrets).map(Self::with_accept_header)
    }

    /// Sends a request, and follows the redirects that keep the method and stay on this origin.
    pub(crate) async fn send(
        &self,
        method: Method,
        uri: &Uri,
        add_headers: impl Fn(&mut HeaderMap),
        body: Bytes,
    ) -> Result<Response<Incoming>, UpstreamError> {
        let mut uri = uri.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(Full::new(body.clone()));
            *request.method_mut() = method.clone();
            *request.uri_mut() = uri;
            *request.headers_mut() = self.headers.clone();
            add_headers(request.headers_mut());
            let response = self.client.send(request).await?;
            let is_redirect = matches!(
                (response.status().as_u16(), &method),
                (307 | 308, _) | (301..=303, &Method::GET)
            );
            if !is_redirect {
                check_response(&response)?;
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).ok_or(UpstreamError::Redirected)?;
            uri = self.resolve_same_origin(location.as_bytes()).ok_or(UpstreamError::Redirected)?;
        }
        Err(UpstreamError::Redirected)
    }

    /// Resolves `target`, a URL or an absolute path. Returns `None` if it has another origin.
    pub(crate) fn resolve_same_origin(&self, target: &[u8]) -> Option<Uri> {
        let mut target = Uri::try_from(target).ok()?.into_parts();
        let scheme = target.scheme.get_or_insert(self.uri.scheme()?.clone());
        let authority = target.authority.get_or_insert(self.uri.authority()?.clone());
        if self.uri.scheme() != Some(scheme) || self.uri.authority() != Some(authority) {
            return None;
        }
        Uri::from_parts(target).ok()
    }

    /// Reads a body that is not charged to a caller's memory.
    pub(crate) async fn read_body(
        &self,
        response: Response<Incoming>,
    ) -> Result<Bytes, UpstreamError> {
        let mut meter = MemoryMeter::with_limit_only(self.client.max_response_bytes);
        http_client::read_body(response.into_body(), &mut meter).await
    }

    fn new(
        config: EndpointConfig<'_>,
        context: &UpstreamContext,
        vault: &VaultValues,
        list_secrets: impl FnOnce() -> Vec<Secret>,
    ) -> Result<Self, UpstreamConfigError> {
        let uri = config.render_uri(context.env)?;
        let headers = config.render_headers(&uri, context.env, vault)?;
        let scrubber = Arc::new(Scrubber::new(Arc::clone(&context.secrets), list_secrets()));
        Ok(Self { client: context.client, scrubber, uri, headers })
    }

    fn with_accept_header(mut self) -> Self {
        let media_types = HeaderValue::from_static("application/json, text/event-stream");
        self.headers.insert(ACCEPT, media_types);
        self
    }
}

fn parse_sensitive_value(
    header_name: &str,
    text: &str,
) -> Result<HeaderValue, UpstreamConfigError> {
    let mut value: HeaderValue =
        text.parse().map_err(|_| UpstreamConfigError::InvalidHeader(header_name.to_owned()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn check_response(response: &Response<Incoming>) -> Result<(), UpstreamError> {
    if response.status() == http::StatusCode::FORBIDDEN
        && let Some(scopes) = AuthChallenge::from_headers(response.headers()).get_required_scopes()
    {
        return Err(UpstreamError::InsufficientScope(scopes));
    }
    if response.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(UpstreamError::Malformed(
            "it is compressed, which the gateway did not request",
        ));
    }
    Ok(())
}
