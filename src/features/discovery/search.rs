//! Searches a caller's allowed tools, with embeddings if they are available.

use std::sync::Arc;

use crate::catalog::{Access, Tool};
use crate::runtime::{FeatureState, Snapshot};
use crate::search::ToolSearch;
use crate::upstream::{Embedder, UpstreamError};

#[derive(Debug)]
pub(super) struct SearchResult<'a> {
    /// Best first.
    pub(super) tools: Vec<&'a Tool>,
    /// The ranking method, with the reason if a configured embedder was not used.
    pub(super) ranking: String,
}

#[derive(Debug, thiserror::Error)]
enum EmbeddingError {
    #[error("the tools have not been embedded")]
    ToolsNotEmbedded,
    #[error("the embeddings endpoint now has another model")]
    DimensionMismatch,
    #[error("the embeddings endpoint {0}")]
    Endpoint(UpstreamError),
}

impl FeatureState for ToolSearch {
    fn build(snapshot: &Snapshot) -> Self {
        Self::new(Arc::clone(&snapshot.catalog))
    }
}

pub(super) async fn search_tools<'a>(
    index: &'a ToolSearch,
    embedder: Option<&Embedder>,
    access: &Access,
    query: &str,
    limit: usize,
) -> SearchResult<'a> {
    let (embedding, ranking) = match embedder {
        None => (None, "lexical".to_owned()),
        Some(embedder) => match embed_query(index, embedder, query).await {
            Ok(embedding) => (Some(embedding), "lexical and by meaning".to_owned()),
            Err(error) => (None, format!("lexical: {error}")),
        },
    };
    // Meta tools are in every list, so they are candidates only if `query` is their name.
    let mut candidates = access.get_allowed_tools().clone();
    for tool in access.catalog.builtins() {
        if tool.builtin().is_some_and(|spec| spec.is_meta_tool() && spec.name != query.trim()) {
            candidates.remove(tool.id);
        }
    }
    SearchResult {
        tools: index.find_tools(query, embedding.as_deref(), &candidates, limit),
        ranking,
    }
}

async fn embed_query(
    index: &ToolSearch,
    embedder: &Embedder,
    query: &str,
) -> Result<Vec<f32>, EmbeddingError> {
    if !index.has_embeddings(None) {
        return Err(EmbeddingError::ToolsNotEmbedded);
    }
    let embedding = embedder.embed_query(query).await.map_err(EmbeddingError::Endpoint)?;
    if !index.has_embeddings(Some(embedding.len())) {
        return Err(EmbeddingError::DimensionMismatch);
    }
    Ok(embedding)
}
