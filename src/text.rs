//! Helpers for quoting untrusted text in errors and records.

const MAX_NAME_BYTES: usize = 128;

/// The lowest normalized Damerau-Levenshtein similarity that [`did_you_mean`] suggests.
const MIN_SIMILARITY: f64 = 0.6;

/// Returns the longest prefix of `text` that fits in `max_bytes` and ends on a character boundary.
pub(crate) fn truncate(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes)).unwrap_or_default()
}

/// Truncates a name or a key to [`MAX_NAME_BYTES`].
pub(crate) fn truncate_name(name: &str) -> &str {
    truncate(name, MAX_NAME_BYTES)
}

/// Returns `; did you mean …?` with the candidate most similar to `word`, or an empty string if
/// none reaches [`MIN_SIMILARITY`].
pub(crate) fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let word = truncate_name(word).to_lowercase();
    let score_candidate = |candidate: &'a str| {
        (strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase()), candidate)
    };
    candidates
        .into_iter()
        .map(score_candidate)
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map_or_default(|(_, candidate)| format!("; did you mean `{candidate}`?"))
}
