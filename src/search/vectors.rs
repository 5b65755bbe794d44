//! Tool embeddings, and the format of `gateway.embeddings.bin`.
//!
//! The header is `gmcpvec1`, a digest of the model's name (8 bytes) and the dimension count (4 bytes,
//! little-endian). Each entry is a digest of a tool's text (8 bytes) and one signed byte per
//! dimension. Entries are looked up by that digest, so a stale entry is never used.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::tokenizer::split_words;
use crate::catalog::{Tool, ToolId};
use crate::config::Config;
use crate::crypto::Sha256Digest;
use crate::json::Object;
use crate::text::truncate;

const MAGIC: &[u8; 8] = b"gmcpvec1";

/// Fits in the input limit of small embedding models.
const MAX_DESCRIPTION_BYTES: usize = 1_000;

type Key = [u8; 8];

/// Quantized embeddings, keyed by the digest of a tool's text.
#[derive(Debug, Default)]
pub(crate) struct Vectors {
    /// The file's contents, followed by any inserted vectors.
    bytes: Cow<'static, [u8]>,
    ranges: BTreeMap<Key, Range<usize>>,
}

/// Quantized embeddings, indexed by tool id so that a search computes no digests.
#[derive(Debug)]
pub(super) struct VectorTable {
    bytes: Cow<'static, [u8]>,
    ranges: Vec<Option<Range<usize>>>,
}

impl Vectors {
    /// Returns no vectors if the file is missing or malformed, or was generated with another model.
    pub(crate) fn from_config(config: &Config) -> Self {
        let Some(settings) = &config.settings.embeddings else { return Self::default() };
        Self::parse(config.embeddings.read(), &settings.model).unwrap_or_default()
    }

    pub(crate) fn get(&self, tool: &Tool) -> Option<&[u8]> {
        self.bytes.get(self.ranges.get(&compute_key(tool))?.clone())
    }

    pub(crate) fn insert(&mut self, tool: &Tool, embedding: &[f32]) {
        let start = self.bytes.len();
        self.bytes.to_mut().extend(quantize(embedding));
        self.ranges.insert(compute_key(tool), start..self.bytes.len());
    }

    /// Returns the file's contents for `tools`, or `None` if their vectors differ in length.
    pub(crate) fn encode_file(&self, model: &str, tools: &[&Tool]) -> Option<Vec<u8>> {
        let entries: BTreeMap<_, _> =
            tools.iter().filter_map(|tool| Some((compute_key(tool), self.get(tool)?))).collect();
        let dimension_count = entries.values().next().map_or(0, |vector| vector.len());
        let mut file = encode_header_prefix(model);
        file.extend(u32::try_from(dimension_count).ok()?.to_le_bytes());
        for (key, vector) in entries {
            if vector.len() != dimension_count {
                return None;
            }
            file.extend(key);
            file.extend(vector);
        }
        Some(file)
    }

    pub(super) fn into_table(self, tools: &[Tool]) -> VectorTable {
        let ranges =
            tools.iter().map(|tool| self.ranges.get(&compute_key(tool)).cloned()).collect();
        VectorTable { bytes: self.bytes, ranges }
    }

    fn parse(bytes: Cow<'static, [u8]>, model: &str) -> Option<Self> {
        let rest = bytes.strip_prefix(encode_header_prefix(model).as_slice())?;
        let (&dimension_count, entries) = rest.split_first_chunk()?;
        let dimension_count = usize::try_from(u32::from_le_bytes(dimension_count)).ok()?;
        let mut ranges = BTreeMap::new();
        let mut end = bytes.len() - entries.len();
        for entry in entries.chunks_exact(size_of::<Key>() + dimension_count) {
            end += entry.len();
            ranges.insert(*entry.first_chunk()?, end - dimension_count..end);
        }
        Some(Self { bytes, ranges })
    }
}

impl VectorTable {
    pub(super) fn get(&self, tool_id: ToolId) -> Option<&[u8]> {
        self.bytes.get(self.ranges.get(tool_id)?.clone()?)
    }

    /// Whether any tool has a non-empty vector, of length `dimension_count` if that is given.
    pub(super) fn has_vector(&self, dimension_count: Option<usize>) -> bool {
        self.ranges.iter().flatten().any(|range| {
            !range.is_empty() && dimension_count.is_none_or(|count| count == range.len())
        })
    }
}

/// Returns the text that is sent to the embedding model for `tool`.
pub(crate) fn build_embedding_input(tool: &Tool) -> String {
    let (definition, description_override) = tool.read_search_text();
    let definition = Object::parse_or_empty(&definition);
    let pinned_description = definition.get_str("description").unwrap_or_default();
    let description = description_override.unwrap_or(&pinned_description);
    format!(
        "{}: {} ({})",
        split_words(tool.original_name()).join(" "),
        truncate(description, MAX_DESCRIPTION_BYTES),
        tool.pack()
    )
}

/// Scales `embedding` so that its largest component is ±127. Only its direction matters.
#[expect(clippy::cast_possible_truncation, reason = "the values are scaled to fit")]
pub(super) fn quantize(embedding: &[f32]) -> Vec<u8> {
    let largest =
        embedding.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    embedding
        .iter()
        .map(|value| ((value / largest * 127.0).round() as i8).cast_unsigned())
        .collect()
}

/// Returns the cosine similarity times the norm of `query`, or `None` if the lengths differ.
pub(super) fn compute_similarity(query: &[u8], vector: &[u8]) -> Option<f32> {
    if query.len() != vector.len() {
        return None;
    }
    Some(compute_dot_product(query, vector) / compute_dot_product(vector, vector).max(1.0).sqrt())
}

#[expect(clippy::cast_precision_loss, reason = "the result is used only for ranking")]
fn compute_dot_product(left: &[u8], right: &[u8]) -> f32 {
    left.iter().zip(right).fold(0_i32, |sum, (left, right)| {
        sum.wrapping_add(i32::from(left.cast_signed()) * i32::from(right.cast_signed()))
    }) as f32
}

fn encode_header_prefix(model: &str) -> Vec<u8> {
    [*MAGIC, Sha256Digest::hash_bytes(model).prefix().0].concat()
}

fn compute_key(tool: &Tool) -> Key {
    tool.compute_content_digest().prefix().0
}
