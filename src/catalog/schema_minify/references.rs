//! The `$ref`s of a schema, and the definitions that they resolve to.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::value::RawValue;

use crate::json::{self, Object, Token, Tokens};

const DEFINITION_SECTIONS: [&str; 2] = ["$defs", "definitions"];

pub(super) fn find_references(schema: &RawValue) -> impl Iterator<Item = Cow<'_, str>> {
    let mut previous_tokens = ["", ""];
    Tokens::new(schema.get()).filter_map(move |(token, text)| {
        let [key, colon] = previous_tokens;
        previous_tokens = [colon, text];
        (token == Token::String && (key, colon) == ("\"$ref\"", ":")).then(|| json::unquote(text))
    })
}

/// Returns the section and the name, if `reference` points into one of the root's definitions.
pub(super) fn parse_definition_reference(reference: &str) -> Option<(&str, &str)> {
    let mut segments = reference.strip_prefix("#/")?.split('/');
    let section = segments.next().filter(|section| DEFINITION_SECTIONS.contains(section))?;
    Some((section, segments.next().filter(|name| !name.contains(['~', '%']))?))
}

pub(super) fn remove_unreferenced_definitions(root: &mut Object<'_>) {
    let sections =
        DEFINITION_SECTIONS.map(|section| (section, root.take_object(section).unwrap_or_default()));
    let mut pending: Vec<_> = root.iter().map(|(_, value)| value).collect();
    let mut used = BTreeSet::new();
    while let Some(schema) = pending.pop() {
        for reference in find_references(schema) {
            let Some((section, name)) = parse_definition_reference(&reference) else { continue };
            if used.insert((section.to_owned(), name.to_owned())) {
                pending.extend(
                    sections
                        .iter()
                        .filter(|(keyword, _)| *keyword == section)
                        .filter_map(|(_, definitions)| definitions.get(name)),
                );
            }
        }
    }
    for (section, mut definitions) in sections {
        definitions.retain(|name| used.contains(&(section.to_owned(), name.to_owned())));
        if !definitions.is_empty() {
            root.set(section, json::to_raw(&definitions));
        }
    }
}
