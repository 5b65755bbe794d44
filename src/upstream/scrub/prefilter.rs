//! Rules out a text by sampling it. An automaton for this many patterns reads every byte, and
//! takes longer to build than a cold start.

use foldhash::HashSet;

const GRAM_BYTES: usize = 8;
/// Bounds the number of grams for each pattern.
const MAX_STRIDE: usize = 24;

/// Holds the last `stride` grams of each pattern. Of a text's grams at every `stride`th offset, an
/// occurrence of a pattern therefore has one in the set.
pub(super) struct Prefilter {
    grams: HashSet<u64>,
    stride: usize,
}

impl Prefilter {
    /// Every pattern must have at least `GRAM_BYTES` bytes.
    pub(super) fn new(patterns: &[&[u8]]) -> Self {
        let gram_counts =
            patterns.iter().map(|pattern| pattern.len().saturating_sub(GRAM_BYTES) + 1);
        let stride = gram_counts.fold(MAX_STRIDE, usize::min);
        // The start of a secret is often a public prefix, such as `https://`.
        let grams = patterns.iter().flat_map(|pattern| pattern.array_windows().rev().take(stride));
        Self { grams: grams.copied().map(u64::from_ne_bytes).collect(), stride }
    }

    /// `false` only if `text` has none of the patterns.
    pub(super) fn may_match(&self, mut text: &[u8]) -> bool {
        while let Some(&gram) = text.first_chunk::<GRAM_BYTES>()
            && !self.grams.is_empty()
        {
            if self.grams.contains(&u64::from_ne_bytes(gram)) {
                return true;
            }
            text = text.get(self.stride..).unwrap_or_default();
        }
        false
    }
}
