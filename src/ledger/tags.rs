//! The tags by which a segment is indexed.

use foldhash::HashSet;

use super::{Actor, LedgerEntry};
use crate::store::Tag;

/// The distinct facets and values of one segment.
#[derive(Default)]
pub(super) struct TagSet<'a>(HashSet<(&'static str, &'a str)>);

impl<'a> TagSet<'a> {
    pub(super) fn add_entry(&mut self, actor: &'a Actor, entry: &'a LedgerEntry) {
        self.0.extend([("actor", &*actor.id), ("event", entry.event.0)]);
        self.0.extend(get_indexed_family(entry.event.0).map(|family| ("family", family)));
        self.0.extend(actor.subject.as_deref().map(|subject| ("subject", subject)));
        self.0.extend(entry.indexed_member.as_ref().map(|(name, value)| (*name, &**value)));
    }

    pub(super) fn into_tags(self) -> Vec<Tag> {
        let tags = self.0.into_iter().map(|(facet, value)| Tag::new(facet, value));
        tags.chain([get_universal_tag()]).collect()
    }
}

/// The tag that every segment of records has.
pub(super) fn get_universal_tag() -> Tag {
    Tag::new("family", "")
}

/// The part of `event` before its first dot. The `tool` family has no tag, because nearly every
/// segment would have it.
pub(super) fn get_indexed_family(event: &str) -> Option<&str> {
    let family = event.split_once('.').map_or(event, |(family, _)| family);
    (!matches!(family, "" | "tool")).then_some(family)
}
