//! Finds a set of secrets in a text, in all of their encodings.

use std::fmt;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use once_cell::sync::OnceCell;
use secrecy::ExposeSecret;

use super::escapes::{self, Alphabet, MIN_WRAP_COLUMNS};
use super::pattern::{Pattern, Scope, build_patterns};
use super::prefilter::Prefilter;
use crate::upstream::secrets::Secret;

/// Enough for a doubly percent-encoded URL, in JSON, in a JSON string.
const MAX_DECODING_DEPTH: usize = 4;
/// The length of one byte after every byte is percent-encoded at each depth.
const MAX_ENCODED_BYTES: usize = 81;
/// A longer text is decoded in chunks, so that the copies do not grow with it.
const MIN_CHUNK_BYTES: usize = 256 << 10;

pub(super) struct Matcher {
    patterns: Vec<Pattern>,
    alphabet: Alphabet,
    /// How far a chunk's window extends on each side: the longest pattern and its context, encoded.
    overlap_bytes: usize,
    long_prefilter: Prefilter,
    /// Finds the patterns that are too short to sample for. `None` if there are none.
    short_prefilter: Option<Result<AhoCorasick, aho_corasick::BuildError>>,
    /// Matches all `patterns`. It is built when a text first passes a prefilter.
    automaton: OnceCell<AhoCorasick>,
}

impl Matcher {
    pub(super) fn new<'s>(secrets: impl IntoIterator<Item = &'s Secret>, scope: Scope) -> Self {
        let mut patterns: Vec<_> = secrets
            .into_iter()
            .flat_map(|secret| build_patterns(secret.value.expose_secret(), scope))
            .collect();
        patterns.sort_unstable();
        patterns.dedup();
        let select_patterns = |is_short: bool| -> Vec<&[u8]> {
            let selected = patterns.iter().filter(|pattern| pattern.is_short() == is_short);
            selected.map(|pattern| pattern.bytes.as_slice()).collect()
        };
        let short = select_patterns(true);
        let longest_bytes = patterns.iter().map(|pattern| pattern.bytes.len()).max().unwrap_or(0);
        Self {
            overlap_bytes: (longest_bytes + MIN_WRAP_COLUMNS) * MAX_ENCODED_BYTES,
            alphabet: Alphabet::new(patterns.iter().flat_map(|pattern| &pattern.bytes).copied()),
            long_prefilter: Prefilter::new(&select_patterns(false)),
            // Only the leftmost match kinds search with SIMD.
            short_prefilter: (!short.is_empty())
                .then(|| AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(short)),
            automaton: OnceCell::new(),
            patterns,
        }
    }

    /// The byte ranges of `text` that hold a secret, sorted and disjoint.
    pub(super) fn find_spans(&self, text: &[u8], includes_short: bool) -> Vec<Range<usize>> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        self.find_at_depth(text, includes_short, 0)
    }

    fn find_at_depth(&self, text: &[u8], includes_short: bool, depth: usize) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        // In `%20abcd`, only decoding shows that `abcd` is a token.
        let mut has_rejected_match = false;
        if self.may_match(text) {
            let build = || AhoCorasick::new(self.patterns.iter().map(|pattern| &pattern.bytes));
            let Ok(automaton) = self.automaton.get_or_try_init(build) else {
                // Fails closed.
                spans.push(0..text.len());
                return spans;
            };
            for matched in automaton.find_overlapping_iter(text) {
                let pattern = self.patterns.get(matched.pattern().as_usize());
                let Some(pattern) = pattern.filter(|pattern| includes_short || !pattern.is_short())
                else {
                    continue;
                };
                match pattern.get_span(text, matched.range()) {
                    Some(span) => push_span(&mut spans, span),
                    None => has_rejected_match = true,
                }
            }
        }
        if depth == MAX_DECODING_DEPTH {
            return merge_spans(spans);
        }

        // Below depth 0, `text` is already one window.
        let max_chunk_bytes = MIN_CHUNK_BYTES.max(8 * self.overlap_bytes);
        let chunk_bytes = if depth == 0 { max_chunk_bytes } else { text.len().max(1) };
        for chunk_start in (0..text.len()).step_by(chunk_bytes) {
            let chunk_end = chunk_start + chunk_bytes;
            let window_start = chunk_start.saturating_sub(self.overlap_bytes);
            let window_end = text.len().min(chunk_end + self.overlap_bytes);
            let window = text.get(window_start..window_end).unwrap_or_default();
            if has_rejected_match || self.alphabet.has_relevant_escape(window) {
                let matched = self.find_in_decoded(window, includes_short, depth).into_iter();
                let matched =
                    matched.map(|span| window_start + span.start..window_start + span.end);
                // A match outside the chunk may lack its context, and another window contains all of it.
                spans.extend(
                    matched.filter(|span| span.start < chunk_end && chunk_start < span.end),
                );
            }
        }
        merge_spans(spans)
    }

    /// The spans of `text` that hold a secret after one more level of escapes is decoded.
    fn find_in_decoded(
        &self,
        text: &[u8],
        includes_short: bool,
        depth: usize,
    ) -> Vec<Range<usize>> {
        let decoded = escapes::decode_text(text);
        if decoded == text {
            return Vec::new();
        }
        let mut spans = self.find_at_depth(&decoded, includes_short, depth + 1);
        escapes::map_to_source(text, &mut spans);
        spans
    }

    fn may_match(&self, text: &[u8]) -> bool {
        self.long_prefilter.may_match(text)
            || self.short_prefilter.as_ref().is_some_and(|prefilter| {
                prefilter.as_ref().map_or(true, |automaton| automaton.is_match(text))
            })
    }
}

/// Sorts `spans`, and joins those that overlap.
pub(super) fn merge_spans(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_unstable_by_key(|span| span.start);
    let mut merged = Vec::new();
    for span in spans {
        push_span(&mut merged, span);
    }
    merged
}

/// Appends `span`, or joins it to the last span if they overlap.
fn push_span(spans: &mut Vec<Range<usize>>, span: Range<usize>) {
    match spans.last_mut() {
        Some(last) if span.start < last.end && last.start < span.end => {
            *last = last.start.min(span.start)..last.end.max(span.end);
        }
        _ => spans.push(span),
    }
}

/// The patterns are secret.
impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Matcher(..)")
    }
}
