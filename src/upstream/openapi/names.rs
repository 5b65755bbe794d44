//! Names for tools, arguments and schema definitions.

/// Joins the alphanumeric words of `text` with underscores.
pub(super) fn to_identifier(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// Returns the first of `stem`, `stem_2`, `stem_3` and so on that is neither empty nor taken.
pub(super) fn make_unique_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = stem.to_owned();
    let mut suffix = 1_u64;
    while name.is_empty() || is_taken(&name) {
        suffix += 1;
        name = format!("{stem}_{suffix}");
    }
    name
}
