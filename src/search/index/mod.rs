//! BM25 over stems. A query word also matches, with a lower weight, its synonyms, stems with the
//! same prefix, compound names that contain it, and words within a small edit distance.

mod builder;

use std::collections::BTreeMap;
use std::ops::Bound;

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use self::builder::IndexBuilder;
use super::to_f32;
use super::tokenizer::{for_each_word, is_stop_word, normalize_name};
use crate::catalog::{Tool, ToolId};

const TYPO_WEIGHT: f32 = 0.7;
const PREFIX_WEIGHT: f32 = 0.5;
const SYNONYM_WEIGHT: f32 = 0.5;
const COMPOUND_WEIGHT: f32 = 0.3;
const GENERIC_WORD_WEIGHT: f32 = 0.4;

/// Words that are common in queries and say little about the requested tool.
const GENERIC_WORDS: &str = "app assist assistance detail find get info information make new \
                             plugin recommend show suggest tool understand";

const MAX_QUERY_TERMS: usize = 64;
/// Applies separately to the prefix, compound and typo expansions of each query word.
const MAX_EXPANSIONS: usize = 32;
/// A shorter stem is expanded only to its synonyms.
const MIN_EXPANDED_STEM_CHARS: usize = 4;
const SHARED_PREFIX_CHARS: usize = 5;

/// An index into [`Index::postings`].
type TermId = usize;

#[derive(Debug, Default)]
pub(super) struct Index {
    tool_count: usize,
    stems: BTreeMap<String, TermId>,
    postings: Vec<Vec<Posting>>,
    /// Typos are matched against unstemmed words, since a typo changes the stem unpredictably.
    spellings: Vec<Spelling>,
    /// Long words of tool names, which may be several words without separators.
    compounds: BTreeMap<String, TermId>,
    /// Maps a stem to its line of `synonyms.txt`.
    synonyms: HashMap<String, &'static str>,
    /// Maps a normalized name to tool ids.
    names: HashMap<String, Vec<ToolId>>,
}

#[derive(Clone, Copy, Debug)]
struct Posting {
    tool_id: u32,
    /// The weighted term frequency, which [`IndexBuilder::finish`] saturates and normalizes.
    frequency: f32,
}

#[derive(Debug)]
struct Spelling {
    letters: LetterMask,
    word: String,
    term_id: TermId,
}

/// The set of letters in a word. One edit changes at most two bits, so it is a cheap prefilter.
#[derive(Clone, Copy, Debug)]
struct LetterMask(u32);

impl Index {
    pub(super) fn new(tools: &[Tool]) -> Self {
        let mut builder = IndexBuilder::new();
        for (tool, tool_id) in tools.iter().zip(0..) {
            builder.add_tool(tool, tool_id);
        }
        builder.finish()
    }

    /// Returns the ids of the tools called `name`, in any case style, with or without their server.
    pub(super) fn find_by_name(&self, name: &str) -> &[ToolId] {
        self.names.get(&normalize_name(name)).map_or(&[], Vec::as_slice)
    }

    /// Returns a score for each tool, indexed by tool id.
    pub(super) fn score_tools(&self, query: &str) -> Vec<f32> {
        let stemmer = create_stemmer();
        let mut words_by_stem = BTreeMap::new();
        for_each_word(query, |word| {
            if !is_stop_word(word) && words_by_stem.len() < MAX_QUERY_TERMS {
                words_by_stem.insert(stemmer.stem(word).into_owned(), word.to_owned());
            }
        });

        let mut scores = vec![0.0; self.tool_count];
        // Only the best expansion of each query word counts for a tool.
        let mut best_matches = vec![0.0_f32; self.tool_count];
        let mut matched_tool_ids = Vec::new();
        for (stem, word) in &words_by_stem {
            for (term_id, weight) in self.expand_word(stem, word, &stemmer) {
                for posting in self.postings.get(term_id).into_iter().flatten() {
                    let tool_id = posting.tool_id as usize;
                    let Some(best_match) = best_matches.get_mut(tool_id) else { continue };
                    if *best_match == 0.0 {
                        matched_tool_ids.push(tool_id);
                    }
                    *best_match = best_match.max(weight * posting.frequency);
                }
            }
            let idf = self.compute_idf(stem, matched_tool_ids.len());
            let weight = if is_generic(stem, &stemmer) { GENERIC_WORD_WEIGHT } else { 1.0 };
            for tool_id in matched_tool_ids.drain(..) {
                if let Some(score) = scores.get_mut(tool_id)
                    && let Some(best_match) = best_matches.get_mut(tool_id)
                {
                    *score += std::mem::take(best_match) * idf * weight;
                }
            }
        }
        scores
    }

    /// Computes the inverse document frequency of `stem`. If no tool has `stem` itself, uses
    /// `matched_tool_count`, the number of tools that have one of its expansions.
    fn compute_idf(&self, stem: &str, matched_tool_count: usize) -> f32 {
        let postings = self.find_term(stem).and_then(|term_id| self.postings.get(term_id));
        let document_count = to_f32(postings.map_or(matched_tool_count, Vec::len));
        ((to_f32(self.tool_count) - document_count + 0.5) / (document_count + 0.5)).ln_1p()
    }

    /// Returns each term that matches the query `word`, with its weight.
    fn expand_word(&self, stem: &str, word: &str, stemmer: &Stemmer) -> Vec<(TermId, f32)> {
        let exact_term = self.find_term(stem);
        let synonyms = self.synonyms.get(stem);
        let mut terms = Vec::from_iter(exact_term.map(|term_id| (term_id, 1.0)));
        for synonym in synonyms.into_iter().flat_map(|group| group.split(' ')) {
            if let Some(term_id) = self.find_term(&stemmer.stem(synonym)) {
                terms.push((term_id, SYNONYM_WEIGHT));
            }
        }
        if !stem.chars().all(char::is_alphabetic) || stem.chars().count() < MIN_EXPANDED_STEM_CHARS
        {
            return terms;
        }
        terms.extend(self.find_prefix_matches(stem).map(|term_id| (term_id, PREFIX_WEIGHT)));
        terms.extend(self.find_compound_matches(stem).map(|term_id| (term_id, COMPOUND_WEIGHT)));
        if exact_term.is_none() && synonyms.is_none() {
            terms.extend(self.find_typo_matches(word).map(|term_id| (term_id, TYPO_WEIGHT)));
        }
        terms
    }

    fn find_term(&self, stem: &str) -> Option<TermId> {
        self.stems.get(stem).copied()
    }

    /// Finds the terms that start with the first [`SHARED_PREFIX_CHARS`] of `stem`, or that equal
    /// its first [`MIN_EXPANDED_STEM_CHARS`].
    fn find_prefix_matches(&self, stem: &str) -> impl Iterator<Item = TermId> {
        let prefix = take_chars(stem, SHARED_PREFIX_CHARS);
        self.stems
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
            .take_while(move |(candidate, _)| candidate.starts_with(prefix))
            .map(|(_, &term_id)| term_id)
            .take(MAX_EXPANSIONS)
            .chain(self.find_term(take_chars(stem, MIN_EXPANDED_STEM_CHARS)))
    }

    /// Finds the compounds that contain `stem` and at least three more bytes.
    fn find_compound_matches(&self, stem: &str) -> impl Iterator<Item = TermId> {
        self.compounds
            .iter()
            .filter(move |(compound, _)| {
                compound.len() >= stem.len() + 3 && compound.contains(stem)
            })
            .map(|(_, &term_id)| term_id)
            .take(MAX_EXPANSIONS)
    }

    fn find_typo_matches(&self, word: &str) -> impl Iterator<Item = TermId> {
        let letters = LetterMask::new(word);
        let max_edits = if word.len() < 9 { 1 } else { 2 };
        let is_similar = move |spelling: &&Spelling| {
            (letters.0 ^ spelling.letters.0).count_ones() as usize <= 2 * max_edits
                && spelling.word.len().abs_diff(word.len()) <= max_edits
                && strsim::osa_distance(word, &spelling.word) <= max_edits
        };
        self.spellings
            .iter()
            .filter(is_similar)
            .map(|spelling| spelling.term_id)
            .take(MAX_EXPANSIONS)
    }
}

impl LetterMask {
    fn new(word: &str) -> Self {
        Self(word.chars().fold(0, |mask, letter| mask | 1 << (u32::from(letter) % 32)))
    }
}

fn is_generic(stem: &str, stemmer: &Stemmer) -> bool {
    GENERIC_WORDS.split(' ').any(|word| word.starts_with(stem) && stemmer.stem(word) == stem)
}

fn take_chars(text: &str, char_count: usize) -> &str {
    text.char_indices().nth(char_count).map_or(text, |(offset, _)| text.split_at(offset).0)
}

fn create_stemmer() -> Stemmer {
    Stemmer::create(Algorithm::English)
}
