//! Splits names and prose into words.

use std::sync::LazyLock;

use foldhash::HashSet;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().collect());

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Calls `visit` with each word of `text`, in lower case and without accents. A word also ends at a
/// camel-case or digit boundary. Scripts without spaces yield each character and each bigram.
pub(super) fn for_each_word(text: &str, mut visit: impl FnMut(&str)) {
    let characters: Vec<char> = if text.is_ascii() {
        text.chars().collect()
    } else {
        text.nfkd().filter(|&character| !is_combining_mark(character)).collect()
    };
    let mut word = String::new();
    let mut previous = ' ';
    for (index, &current) in characters.iter().chain(&[' ']).enumerate() {
        let next = characters.get(index + 1).copied().unwrap_or(' ');
        let is_word_character = current.is_alphanumeric() && !is_unspaced_script(current);
        // The exception for `s` keeps a plural acronym, such as `URLs`, in one word.
        let is_case_boundary = current.is_uppercase()
            && (previous.is_lowercase() || (next.is_lowercase() && next != 's'));
        let is_digit_boundary = current.is_numeric() != previous.is_numeric();
        if !word.is_empty() && (!is_word_character || is_case_boundary || is_digit_boundary) {
            visit(&word);
            word.clear();
        }
        if is_word_character {
            word.extend(current.to_lowercase());
        } else if is_unspaced_script(current) {
            visit(current.encode_utf8(&mut [0; 4]));
            if is_unspaced_script(next) {
                visit(&String::from_iter([current, next]));
            }
        }
        previous = current;
    }
}

/// Collects the words that [`for_each_word`] yields.
pub(super) fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for_each_word(text, |word| words.push(word.to_owned()));
    words
}

/// Removes case and separators, so that `getUser` and `get_user` compare equal.
pub(super) fn normalize_name(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn is_unspaced_script(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{eff}' // Thai and Lao
            | '\u{1000}'..='\u{109f}' // Myanmar
            | '\u{1780}'..='\u{17ff}' // Khmer
            | '\u{3040}'..='\u{30ff}' // Kana
            | '\u{3400}'..='\u{9fff}' // Han
            | '\u{20000}'..='\u{323af}' // Han extensions
    )
}
