//! Ranks tools for a query, lexically and, if `lock` has embedded them, by vector similarity.

mod index;
#[cfg(test)]
mod tests;
mod tokenizer;
mod vectors;

use std::cmp::Ordering;
use std::sync::Arc;

use once_cell::sync::OnceCell;

pub(crate) use vectors::{Vectors, build_embedding_input};

use self::index::Index;
use self::vectors::VectorTable;
use crate::catalog::{Catalog, Tool, ToolSet};

/// The score of the best lexical match, where the best semantic match scores 1.
const LEXICAL_WEIGHT: f32 = 0.5;

/// Reads and indexes nothing before the first search.
#[derive(Debug)]
pub(crate) struct ToolSearch {
    catalog: Arc<Catalog>,
    index: OnceCell<Index>,
    vectors: OnceCell<VectorTable>,
}

struct RankedTool<'a> {
    name_match: NameMatch,
    score: f32,
    tool: &'a Tool,
}

/// How exactly a query names a tool, in ascending order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    None,
    /// Equal except for case and separators.
    Normalized,
    /// The name without its server.
    Unqualified,
    Exact,
}

impl ToolSearch {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, index: OnceCell::new(), vectors: OnceCell::new() }
    }

    /// Whether any tool has an embedding, of length `dimension_count` if that is given.
    pub(crate) fn has_embeddings(&self, dimension_count: Option<usize>) -> bool {
        self.get_vectors().has_vector(dimension_count)
    }

    /// Returns up to `limit` of `candidates`, best first. A tool that `query` names precedes all others.
    pub(crate) fn find_tools(
        &self,
        query: &str,
        query_embedding: Option<&[f32]>,
        candidates: &ToolSet,
        limit: usize,
    ) -> Vec<&Tool> {
        let index = self.index.get_or_init(|| Index::new(self.catalog.tools()));
        let mut scores = index.score_tools(query);
        if let Some(query_embedding) = query_embedding {
            self.add_semantic_scores(&mut scores, query_embedding, candidates);
        }

        let name = query.trim();
        let named_tool_ids = index.find_by_name(name);
        let mut results = Vec::new();
        for tool in self.catalog.iter_tools(candidates) {
            let Some(&score) = scores.get(tool.id) else { continue };
            let name_match = if !named_tool_ids.contains(&tool.id) {
                NameMatch::None
            } else if *tool.name == *name || tool.format_stable_name() == name {
                NameMatch::Exact
            } else if tool.original_name() == name {
                NameMatch::Unqualified
            } else {
                NameMatch::Normalized
            };
            if name_match != NameMatch::None || score > 0.0 {
                results.push(RankedTool { name_match, score, tool });
            }
        }
        if results.len() > limit {
            results.select_nth_unstable_by(limit, compare_best_first);
            results.truncate(limit);
        }
        results.sort_unstable_by(compare_best_first);
        results.into_iter().map(|result| result.tool).collect()
    }

    /// Scales the lexical `scores` so that the best is [`LEXICAL_WEIGHT`], and adds each similarity,
    /// scaled so that the average is 0 and the best is 1.
    fn add_semantic_scores(
        &self,
        scores: &mut [f32],
        query_embedding: &[f32],
        candidates: &ToolSet,
    ) {
        let best_lexical_score =
            candidates.ones().filter_map(|id| scores.get(id)).copied().fold(f32::EPSILON, f32::max);
        for score in scores.iter_mut() {
            *score *= LEXICAL_WEIGHT / best_lexical_score;
        }

        let query_vector = vectors::quantize(query_embedding);
        let table = self.get_vectors();
        let similarities: Vec<_> = candidates
            .ones()
            .filter_map(|id| {
                Some((id, vectors::compute_similarity(&query_vector, table.get(id)?)?))
            })
            .collect();
        let mut sum = 0.0;
        let mut best = f32::MIN;
        for &(_, similarity) in &similarities {
            sum += similarity;
            best = best.max(similarity);
        }
        // Adding 1 shrinks the average towards 0, since the average of a few tools is unreliable.
        let average = sum / to_f32(similarities.len() + 1);
        for (id, similarity) in similarities {
            if let Some(score) = scores.get_mut(id) {
                *score += ((similarity - average) / (best - average).max(f32::EPSILON)).max(0.0);
            }
        }
    }

    fn get_vectors(&self) -> &VectorTable {
        self.vectors.get_or_init(|| {
            Vectors::from_config(&self.catalog.config).into_table(self.catalog.tools())
        })
    }
}

fn compare_best_first(left: &RankedTool<'_>, right: &RankedTool<'_>) -> Ordering {
    let by_name_match = right.name_match.cmp(&left.name_match);
    by_name_match.then(right.score.total_cmp(&left.score)).then(left.tool.id.cmp(&right.tool.id))
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^24")]
fn to_f32(count: usize) -> f32 {
    count as f32
}
