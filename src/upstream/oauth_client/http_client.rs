//! Requests to URLs that another party supplied. Redirects are never followed.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use serde::de::DeserializeOwned;
use url::Url;

use super::OAuthClientError;
use crate::crypto::is_loopback;
use crate::http_client::{
    BodyPolicy, GATEWAY_USER_AGENT, HttpClient, ResponseLimits, send_bounded,
};
use crate::protocol::headers::JSON;
use crate::time::Clock;
use crate::upstream::UpstreamError;

const DEFAULT_LIMITS: ResponseLimits = ResponseLimits {
    timeout: Duration::from_secs(10),
    max_body_bytes: 256 << 10,
    body_policy: BodyPolicy::Read,
};
const UNTRUSTED_URL_LIMITS: ResponseLimits = ResponseLimits {
    timeout: Duration::from_secs(5),
    max_body_bytes: 16 << 10,
    body_policy: BodyPolicy::Read,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct OAuthHttpClient {
    client: &'static HttpClient,
    url_policy: UrlPolicy,
    /// Determines when the tokens that this client obtains must be refreshed.
    pub(super) clock: Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UrlPolicy {
    /// Only HTTPS to a public address, for a URL that an untrusted client supplied.
    PublicHttps,
    /// Only HTTPS, and not to loopback.
    Https,
    /// HTTPS, or plain HTTP to loopback, for a party that is itself on loopback.
    AllowLoopback,
    /// For a server with `allowHttp`.
    AllowHttp,
}

impl OAuthHttpClient {
    /// Builds a client for the URLs that the party at `url` supplies. They must be at least as
    /// secure as `url`.
    pub(crate) fn for_origin(
        client: &'static HttpClient,
        url: &str,
        allow_http: bool,
        clock: Clock,
    ) -> Self {
        let url_policy = if allow_http {
            UrlPolicy::AllowHttp
        } else if Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_loopback)) {
            UrlPolicy::AllowLoopback
        } else {
            UrlPolicy::Https
        };
        Self { client, url_policy, clock }
    }

    pub(crate) fn for_untrusted_urls(client: &'static HttpClient, clock: Clock) -> Self {
        Self { client, url_policy: UrlPolicy::PublicHttps, clock }
    }

    /// Returns the body of a 200 response.
    pub(crate) async fn get(self, url: &str) -> Result<Bytes, OAuthClientError> {
        let response = self.send(url, Request::get("/"), String::new()).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => {
                Err(OAuthClientError::from_request_error(url, UpstreamError::from_status(status)))
            }
        }
    }

    /// Returns the first document at one of `urls` that deserializes as `T`.
    pub(super) async fn find_document<T: DeserializeOwned>(
        self,
        urls: Vec<String>,
    ) -> Result<Option<T>, OAuthClientError> {
        for url in urls {
            let response = self.send(&url, Request::get("/"), String::new()).await?;
            let status = response.status();
            if status.is_server_error() {
                return Err(OAuthClientError::from_request_error(
                    &url,
                    UpstreamError::from_status(status),
                ));
            }
            if status == StatusCode::OK
                && let Ok(document) = serde_json::from_slice(response.body())
            {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }

    pub(super) async fn post_json(
        self,
        url: &str,
        body: String,
    ) -> Result<Response<Bytes>, OAuthClientError> {
        self.send(url, Request::post("/").header(CONTENT_TYPE, JSON), body).await
    }

    pub(super) async fn send(
        self,
        url: &str,
        request: http::request::Builder,
        body: String,
    ) -> Result<Response<Bytes>, OAuthClientError> {
        let target = self.check_url(url)?;
        let mut request = request
            .uri(target.as_str())
            .header(HOST, target.authority())
            .header(USER_AGENT, GATEWAY_USER_AGENT)
            .body(Full::new(body.into()))
            .map_err(|_| OAuthClientError::from_rejected_url(url))?;
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let result = if self.url_policy == UrlPolicy::PublicHttps {
            send_bounded(self.client.send_to_public_address(request), UNTRUSTED_URL_LIMITS).await
        } else {
            send_bounded(self.client.send(request), DEFAULT_LIMITS).await
        };
        result.map_err(|error| OAuthClientError::from_request_error(url, error.into()))
    }

    /// Parses `url`, and fails unless the URL policy allows it.
    pub(super) fn check_url(self, url: &str) -> Result<Url, OAuthClientError> {
        let parsed = Url::parse(url).map_err(|_| OAuthClientError::from_rejected_url(url))?;
        let is_local = parsed.host_str().is_some_and(is_loopback);
        let is_allowed = match (parsed.scheme(), self.url_policy) {
            ("https", UrlPolicy::PublicHttps | UrlPolicy::Https) => !is_local,
            ("https", _) | ("http", UrlPolicy::AllowHttp) => true,
            ("http", UrlPolicy::AllowLoopback) => is_local,
            _ => false,
        };
        let has_credentials = !parsed.username().is_empty() || parsed.password().is_some();
        if !is_allowed || has_credentials || parsed.fragment().is_some() {
            return Err(OAuthClientError::from_rejected_url(url));
        }
        Ok(parsed)
    }
}
