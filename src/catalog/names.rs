//! The names under which upstream tools are listed. One name outside `[A-Za-z0-9_-]{1,64}` makes
//! popular clients drop every tool.

use std::collections::HashSet;

use crate::config::Pin;
use crate::crypto::Sha256Digest;
use crate::text::truncate;

const MAX_LEN: usize = 64;
/// The length of a truncated name before its hash suffix. It leaves space for a client's prefix.
const TRUNCATED_LEN: usize = 43;

/// Returns the listed name of each of `pins`. On a collision, a name that is valid unchanged takes
/// precedence over a sanitized one.
pub(super) fn build_listed_names(prefix: &str, pins: &[Pin<'_>]) -> Vec<Box<str>> {
    let prefix = format_prefix(prefix);
    let mut names: Vec<Box<str>> =
        pins.iter().map(|pin| [&*prefix, &pin.name].concat().into()).collect();
    if names.iter().all(|name| is_valid(name)) {
        return names;
    }
    let mut used_names: HashSet<_> = names.iter().filter(|name| is_valid(name)).cloned().collect();
    for name in names.iter_mut().filter(|name| !is_valid(name)) {
        let sanitized = sanitize(name);
        *name = if is_valid(&sanitized) && !used_names.contains(&*sanitized) {
            sanitized.into()
        } else {
            let suffix = Sha256Digest::hash_bytes(&**name).prefix::<4>();
            format!("{}_{suffix}", truncate(&sanitized, TRUNCATED_LEN)).into()
        };
        used_names.insert(name.clone());
    }
    names
}

/// Returns the sanitized `prefix` with its `__` separator, or nothing for an empty `prefix`.
pub(super) fn format_prefix(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { format!("{}__", sanitize(prefix)) }
}

pub(super) fn is_valid(name: &str) -> bool {
    (1..=MAX_LEN).contains(&name.len()) && name.bytes().all(|byte| is_allowed_char(byte.into()))
}

pub(super) fn sanitize(text: &str) -> String {
    text.chars().map(|c| if is_allowed_char(c) { c } else { '_' }).collect()
}

fn is_allowed_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
