//! Builds the [`Index`] from tool definitions.

use foldhash::HashMap;
use rust_stemmers::Stemmer;

use super::{Index, LetterMask, Posting, Spelling, TermId, create_stemmer};
use crate::catalog::Tool;
use crate::json::Object;
use crate::search::to_f32;
use crate::search::tokenizer::{for_each_word, is_stop_word, normalize_name, split_words};

/// BM25's term frequency saturation.
const K1: f32 = 2.0;
/// BM25's length normalization.
const B: f32 = 0.6;

const PACK_WEIGHT: f32 = 1.0;
const DESCRIPTION_WEIGHT: f32 = 1.0;
const PARAMETER_NAME_WEIGHT: f32 = 0.5;
const PARAMETER_DETAIL_WEIGHT: f32 = 0.2;

const MIN_COMPOUND_BYTES: usize = 7;

pub(super) struct IndexBuilder {
    index: Index,
    stemmer: Stemmer,
    /// Caches stemming. A stop word maps to `None`.
    terms_by_word: HashMap<String, Option<TermId>>,
    /// The weighted term frequencies of the tool that is being added.
    frequencies: HashMap<TermId, f32>,
    /// The sum of each tool's frequencies, indexed by tool id.
    tool_lengths: Vec<f32>,
}

impl IndexBuilder {
    pub(super) fn new() -> Self {
        Self {
            index: Index::default(),
            stemmer: create_stemmer(),
            terms_by_word: HashMap::default(),
            frequencies: HashMap::default(),
            tool_lengths: Vec::new(),
        }
    }

    /// Tools must be added in the order of their ids.
    pub(super) fn add_tool(&mut self, tool: &Tool, tool_id: u32) {
        self.add_names(tool);
        self.add_definition(tool);
        self.tool_lengths.push(self.frequencies.values().sum());
        for (term_id, frequency) in self.frequencies.drain() {
            if let Some(postings) = self.index.postings.get_mut(term_id) {
                postings.push(Posting { tool_id, frequency });
            }
        }
    }

    pub(super) fn finish(self) -> Index {
        let Self { mut index, stemmer, tool_lengths, .. } = self;
        index.tool_count = tool_lengths.len();
        let average_length = tool_lengths.iter().sum::<f32>() / to_f32(tool_lengths.len());
        for Posting { tool_id, frequency } in index.postings.iter_mut().flatten() {
            let relative_length =
                tool_lengths.get(*tool_id as usize).map_or(1.0, |length| length / average_length);
            *frequency =
                *frequency * (K1 + 1.0) / (*frequency + K1 * (1.0 - B + B * relative_length));
        }
        for group in include_str!("../synonyms.txt").lines() {
            for word in group.split(' ') {
                index.synonyms.insert(stemmer.stem(word).into_owned(), group);
            }
        }
        index
    }

    fn add_names(&mut self, tool: &Tool) {
        let words = split_words(tool.original_name());
        // A word weighs more in a shorter name.
        let weight = 1.0 + 4.0 / to_f32(words.len() + 1);
        for word in words {
            if let Some(term_id) = self.add_word(&word, weight)
                && word.len() >= MIN_COMPOUND_BYTES
            {
                self.index.compounds.insert(word, term_id);
            }
        }
        let mut names = [&*tool.name, tool.original_name(), &tool.format_stable_name()]
            .map(normalize_name)
            .to_vec();
        names.sort();
        names.dedup();
        for name in names {
            self.index.names.entry(name).or_default().push(tool.id);
        }
    }

    fn add_definition(&mut self, tool: &Tool) {
        let (definition, description_override) = tool.read_search_text();
        // A definition that does not parse leaves the tool searchable by its name.
        let definition = Object::parse_or_empty(&definition);
        self.add_text(tool.pack(), PACK_WEIGHT);
        for key in ["title", "description"] {
            if let Some(text) = definition.get_str(key) {
                self.add_text(&text, DESCRIPTION_WEIGHT);
            }
        }
        if let Some(description) = description_override {
            self.add_text(description, DESCRIPTION_WEIGHT);
        }
        let is_alias = !tool.name.ends_with(tool.original_name());
        if is_alias {
            self.add_text(&tool.name, DESCRIPTION_WEIGHT);
        }

        for (name, schema) in definition.get_object("inputSchema").get_object("properties").iter() {
            self.add_text(name, PARAMETER_NAME_WEIGHT);
            // A schema can also be a boolean.
            let Ok(schema) = Object::parse(schema.get()) else { continue };
            if let Some(description) = schema.get_str("description") {
                self.add_text(&description, PARAMETER_DETAIL_WEIGHT);
            }
            if let Some(values) = schema.get("enum") {
                self.add_text(values.get(), PARAMETER_DETAIL_WEIGHT);
            }
        }
    }

    fn add_text(&mut self, text: &str, weight: f32) {
        for_each_word(text, |word| _ = self.add_word(word, weight));
    }

    /// Returns `None` if `word` is a stop word.
    fn add_word(&mut self, word: &str, weight: f32) -> Option<TermId> {
        let term_id = self.resolve_term(word)?;
        *self.frequencies.entry(term_id).or_default() += weight;
        Some(term_id)
    }

    fn resolve_term(&mut self, word: &str) -> Option<TermId> {
        if let Some(&term_id) = self.terms_by_word.get(word) {
            return term_id;
        }
        let term_id = if is_stop_word(word) { None } else { Some(self.insert_term(word)) };
        self.terms_by_word.insert(word.to_owned(), term_id);
        term_id
    }

    fn insert_term(&mut self, word: &str) -> TermId {
        let Index { stems, postings, spellings, .. } = &mut self.index;
        let term_id = *stems.entry(self.stemmer.stem(word).into_owned()).or_insert(postings.len());
        postings.resize_with(stems.len(), Vec::new);
        if word.starts_with(char::is_alphabetic) {
            spellings.push(Spelling {
                letters: LetterMask::new(word),
                word: word.to_owned(),
                term_id,
            });
        }
        term_id
    }
}
