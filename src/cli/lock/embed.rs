//! Computes embeddings for the tools whose text has changed.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use crate::catalog::{Catalog, Tool};
use crate::cli::files::replace_file;
use crate::cli::terminal::print_line;
use crate::search::{Vectors, build_embedding_input};
use crate::upstream::{Embedder, UpstreamError};

/// The lowest limit on inputs per request among common embedding servers.
const BATCH_SIZE: usize = 32;

pub(super) fn check_embeddings(catalog: &Catalog) -> Result<()> {
    let vectors = Vectors::from_config(&catalog.config);
    let missing_count = list_tools(catalog).filter(|tool| vectors.get(tool).is_none()).count();
    if missing_count > 0 {
        bail!("{missing_count} tools are not embedded; run `governed-mcp lock`");
    }
    Ok(())
}

/// Writes the file at `path` even if a batch fails, so that the next run resumes at that batch.
pub(super) async fn update_embeddings(
    catalog: &Catalog,
    embedder: &Embedder,
    path: &Path,
) -> Result<()> {
    let mut vectors = Vectors::from_config(&catalog.config);
    let missing_tools: Vec<_> =
        list_tools(catalog).filter(|tool| vectors.get(tool).is_none()).collect();
    let result = embed_tools(embedder, &missing_tools, &mut vectors).await;

    let tools: Vec<_> = list_tools(catalog).collect();
    let bytes = vectors.encode_file(&embedder.model, &tools).with_context(|| {
        format!(
            "the model's vectors have changed in length; delete {} and lock again",
            path.display()
        )
    })?;
    replace_file(path, &bytes)?;
    result
        .map_err(|error| anyhow!("the tools are locked, but the `embeddings` endpoint {error}"))?;
    print_line(format_args!("embedded {} tools", missing_tools.len()));
    Ok(())
}

/// Returns the tools that a search can find.
fn list_tools(catalog: &Catalog) -> impl Iterator<Item = &Tool> {
    catalog.tools().iter().filter(|tool| !tool.is_context_tool())
}

async fn embed_tools(
    embedder: &Embedder,
    tools: &[&Tool],
    vectors: &mut Vectors,
) -> Result<(), UpstreamError> {
    for batch in tools.chunks(BATCH_SIZE) {
        let texts: Vec<_> = batch.iter().map(|tool| build_embedding_input(tool)).collect();
        let inputs: Vec<_> = texts.iter().map(String::as_str).collect();
        for (tool, embedding) in batch.iter().zip(embedder.embed_batch(&inputs).await?) {
            vectors.insert(tool, &embedding);
        }
    }
    Ok(())
}
