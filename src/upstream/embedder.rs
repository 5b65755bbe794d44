//! A client for an OpenAI-compatible embeddings endpoint.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::http::ALLOW_HTTP_SETTING;
use super::{
    EndpointConfig, ServiceEndpoint, ServiceRequest, UpstreamConfigError, UpstreamContext,
    UpstreamError,
};
use crate::config::EmbeddingsConfig;
use crate::http_client::BodyPolicy;
use crate::json;

const DEFAULT_QUERY_TIMEOUT: Duration = Duration::from_secs(2);
const BATCH_TIMEOUT: Duration = Duration::from_mins(2);
const INVALID_RESPONSE: UpstreamError =
    UpstreamError::Malformed("it does not have one embedding for each text");

#[derive(Debug)]
pub(crate) struct Embedder {
    pub(crate) model: String,
    query_timeout: Duration,
    endpoint: Result<ServiceEndpoint, UpstreamConfigError>,
}

#[derive(Deserialize)]
struct EmbeddingsResponse {
    data: Vec<EmbeddingItem>,
}

#[derive(Deserialize)]
struct EmbeddingItem {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// Returns `None` if the config has no `embeddings`.
    pub(crate) fn new(context: &UpstreamContext) -> Option<Self> {
        let EmbeddingsConfig { url, model, headers, allow_http, timeout_ms } =
            context.config.settings.embeddings.as_ref()?;
        let config = EndpointConfig {
            url,
            headers,
            allow_http: *allow_http,
            allow_http_hint: ALLOW_HTTP_SETTING,
        };
        Some(Self {
            model: model.clone(),
            query_timeout: timeout_ms.map_or(DEFAULT_QUERY_TIMEOUT, Duration::from_millis),
            endpoint: ServiceEndpoint::new(config, context),
        })
    }

    pub(crate) async fn embed_query(&self, text: &str) -> Result<Vec<f32>, UpstreamError> {
        self.fetch_embeddings(&[text], self.query_timeout).await?.pop().ok_or(INVALID_RESPONSE)
    }

    pub(crate) async fn embed_batch(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, UpstreamError> {
        self.fetch_embeddings(texts, BATCH_TIMEOUT).await
    }

    async fn fetch_embeddings(
        &self,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vec<f32>>, UpstreamError> {
        let endpoint = self
            .endpoint
            .as_ref()
            .map_err(|error| UpstreamError::Misconfigured(error.to_string()))?;
        // The configured URL may be the full URL, or the base URL that SDKs take.
        let root = endpoint.uri().path().trim_end_matches('/').trim_end_matches("/embeddings");
        let query = endpoint.uri().query().map_or_default(|query| format!("?{query}"));
        let request = ServiceRequest {
            method: Method::POST,
            uri: &endpoint.build_uri(&format!("{root}/embeddings{query}"))?,
            body: json::to_vec(&json!({ "model": self.model, "input": texts }), 0).into(),
            timeout,
            body_policy: BodyPolicy::ReadOnSuccess,
        };
        let response = endpoint.send(request, |_| {}).await?;
        if !response.status().is_success() {
            return Err(UpstreamError::from_status(response.status()));
        }
        let EmbeddingsResponse { data: mut items } =
            serde_json::from_slice(response.body()).map_err(|_| INVALID_RESPONSE)?;
        if items.len() != texts.len() || items.iter().any(|item| item.embedding.is_empty()) {
            return Err(INVALID_RESPONSE);
        }
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
