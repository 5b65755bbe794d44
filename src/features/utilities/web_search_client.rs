//! Web search through the JSON API of the SearXNG instance at `SEARCH_URL`.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use serde::{Deserialize, Serialize};

use crate::config::Template;
use crate::http_client::BodyPolicy;
use crate::upstream::{
    EndpointConfig, ServiceEndpoint, ServiceRequest, UpstreamConfigError, UpstreamContext,
    UpstreamError,
};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_HITS: usize = 10;

#[derive(Debug)]
pub(super) struct WebSearchClient {
    endpoint: ServiceEndpoint,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SearchHit {
    title: Option<String>,
    url: Option<String>,
    #[serde(alias = "content")]
    snippet: Option<String>,
}

#[derive(Deserialize)]
struct SearchResponse {
    results: Vec<SearchHit>,
}

impl WebSearchClient {
    pub(super) fn new(context: &UpstreamContext) -> Result<Self, UpstreamConfigError> {
        let url = Template::try_from("${SEARCH_URL}".to_owned())
            .map_err(|_| UpstreamConfigError::InvalidUrl)?;
        let config = EndpointConfig {
            allow_http: context.env.get("SEARCH_ALLOW_HTTP").as_deref() == Some("1"),
            allow_http_hint: "SEARCH_ALLOW_HTTP=1",
            ..EndpointConfig::new(&url)
        };
        Ok(Self { endpoint: ServiceEndpoint::new(config, context)? })
    }

    pub(super) async fn search(&self, query: &str) -> Result<Vec<SearchHit>, UpstreamError> {
        let request = ServiceRequest {
            method: Method::GET,
            uri: &self.build_uri(query)?,
            body: Bytes::new(),
            timeout: SEARCH_TIMEOUT,
            body_policy: BodyPolicy::ReadOnSuccess,
        };
        let response = self.endpoint.send(request, |_| {}).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => {
                let advice = "add `json` to `search.formats` in its settings";
                return Err(UpstreamError::Refused(advice.to_owned()));
            }
            status => return Err(UpstreamError::from_status(status)),
        }
        let text = String::from_utf8_lossy(response.body());
        let SearchResponse { mut results } = serde_json::from_str(&self.endpoint.scrub_json(&text))
            .map_err(|_| UpstreamError::Malformed("it is not a SearXNG JSON result"))?;
        results.truncate(MAX_HITS);
        Ok(results)
    }

    /// `SEARCH_URL` may be the instance's root or its `/search` route, and may have a query.
    fn build_uri(&self, query: &str) -> Result<Uri, UpstreamError> {
        let base = self.endpoint.uri();
        let root = base.path().trim_end_matches('/').trim_end_matches("/search");
        let params = form_urlencoded::Serializer::new(base.query().unwrap_or_default().to_owned())
            .append_pair("q", query)
            .append_pair("format", "json")
            .finish();
        self.endpoint.build_uri(&format!("{root}/search?{params}"))
    }
}
