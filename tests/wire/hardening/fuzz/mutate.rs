//! Mutations that often keep the input well-formed, so that it passes the first parser.

use std::ops::Range;

use fastrand::Rng;
use regex::bytes::Regex;

const NUMBERS: &str = "0 -0 1 -1 2 12 100 366 1200 1201 0.5 0.01 0.005 1e-7 1e15 1e28 1e999 -1e999 \
    255 65535 65536 4294967295 4294967296 9007199254740993 9223372036854775807 \
    -9223372036854775808 18446744073709551616 999999999999999 0.000000000000000001 \
    0.999999999999999999 79228162514264337593543950335";
const VALUES: &str = r##"null true false [] {} [[]] [null] [{}] {"":{}} "" "*" "." "#" "#/" "é" "İ" "😀" "\u0000"
    "\ud800" "\r\n" "\"" "%ff" "{" "${" "${}" "${vault:a}" "${A:-}" "a:" ":@" "__" "0000-01-01"
    "9999-12-31" "2024-02-29" "-009999-01-01" "9999-12-30T22:00:00Z" {"$ref":"#"}"##;
const FRAGMENTS: &str =
    "{ } [ ] ( ) \" ' \\ , : ; . = & % + - * / $ # @ ! ? _ 0 e é ß \u{feff} \\u %00 %c3 ${ // /*";

pub(super) struct Mutator {
    rng: Rng,
    scalar_pattern: Regex,
    /// The strings, words and numbers of all samples.
    dictionary: Vec<Vec<u8>>,
}

impl Mutator {
    pub(super) fn new(seed: u64, samples: &[String]) -> Self {
        let scalar_pattern = Regex::new(r#"(?-u)"(?:[^"\\]|\\.)*"|[\w.-]+"#).unwrap();
        let found = samples.iter().flat_map(|sample| scalar_pattern.find_iter(sample.as_bytes()));
        let dictionary = found.map(|found| found.as_bytes().to_vec()).collect();
        Self { rng: Rng::with_seed(seed), scalar_pattern, dictionary }
    }

    pub(super) fn mutate(&mut self, sample: &str) -> Vec<u8> {
        let mut text = sample.as_bytes().to_vec();
        for _ in 0..self.rng.choice([1, 1, 1, 2, 2, 4]).unwrap() {
            let (range, replacement) = match self.rng.u8(..4) {
                0 => self.mutate_bytes(&text),
                _ => self.mutate_value(&text),
            };
            text.splice(range, replacement);
        }
        text
    }

    fn mutate_bytes(&mut self, text: &[u8]) -> (Range<usize>, Vec<u8>) {
        let start = self.rng.usize(..=text.len());
        let [byte_end, span_end] =
            [1, self.rng.usize(..40)].map(|length| text.len().min(start + length));
        match self.rng.u8(..8) {
            0 => (start..byte_end, vec![self.rng.u8(..)]),
            1 => (
                start..byte_end,
                text[start..byte_end].iter().map(|byte| byte ^ (1 << self.rng.u8(..7))).collect(),
            ),
            2 => (start..span_end, Vec::new()),
            3 => (start..text.len(), Vec::new()),
            4 => (start..start, text[start..span_end].repeat(self.rng.usize(1..4))),
            5 => (start..start, self.choose_token(FRAGMENTS).repeat(self.rng.usize(..300))),
            6 => (start..start, vec![self.rng.choice(*b" \t\r\n").unwrap()]),
            _ => (start..start, self.choose_token(FRAGMENTS)),
        }
    }

    fn mutate_value(&mut self, text: &[u8]) -> (Range<usize>, Vec<u8>) {
        let scalars = self.scalar_pattern.find_iter(text).map(|found| found.range());
        let scalars: Vec<_> = scalars
            .filter(|range| text.get(range.end) != Some(&b':') || self.rng.u8(..8) == 0)
            .collect();
        let Some(mut range) = self.rng.choice(scalars) else { return self.mutate_bytes(text) };
        let is_numeric = text[range.clone()].iter().all(|byte| b"\".-0123456789".contains(byte));
        let replacement = match self.rng.u8(..8) {
            0..=5 if is_numeric => self.choose_token(NUMBERS),
            0 => self.choose_token(NUMBERS),
            1 => [b"\"", &*self.choose_token(NUMBERS), b"\""].concat(),
            2 | 3 => self.rng.choice(&self.dictionary).unwrap().clone(),
            4 => {
                range = find_enclosing_brackets(text, range);
                self.choose_token(VALUES)
            }
            5 => {
                range = find_enclosing_brackets(text, range);
                [&text[range.clone()], &text[range.clone()]].join(&b',')
            }
            _ => self.choose_token(VALUES),
        };
        (range, replacement)
    }

    fn choose_token(&mut self, list: &str) -> Vec<u8> {
        self.rng.choice(list.split_ascii_whitespace().collect::<Vec<_>>()).unwrap().into()
    }
}

/// Returns the range of the innermost brackets around `range`, or `range` if there are none.
fn find_enclosing_brackets(text: &[u8], range: Range<usize>) -> Range<usize> {
    let find_unmatched =
        |indices: &mut dyn Iterator<Item = usize>, opening: &[u8], closing: &[u8]| {
            let mut depth = 0;
            indices.map(|index| (index, text[index])).find_map(|(index, byte)| {
                depth += i32::from(opening.contains(&byte)) - i32::from(closing.contains(&byte));
                (depth < 0).then_some(index)
            })
        };
    let start = find_unmatched(&mut (0..range.start).rev(), b"]}", b"[{");
    let end = find_unmatched(&mut (range.end..text.len()), b"[{", b"]}");
    start.zip(end).map_or(range, |(start, end)| start..end + 1)
}
