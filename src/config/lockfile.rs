//! `gateway.lock.json`: the upstream tools that the operator has reviewed and accepted.
//!
//! The small `servers` index precedes the large `definitions` section. Startup reads only the index.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use memchr::memmem;
use once_cell::sync::OnceCell;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::document::decode_text;
use super::{ConfigError, Document, FileError, PinnedServer};
use crate::crypto::Sha256Digest;
use crate::json;

const VERSION: u32 = 1;
const END_OF_INDEX: &[u8] = b"\n  \"definitions\"";
/// The number of lookups that use a substring search. After that, parsing all definitions is cheaper.
const MAX_SEARCHES: usize = 8;
const CHUNK_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LockfileError {
    #[error(
        "the lockfile is damaged at line {0}; restore gateway.lock.json from version control, or delete it and run `governed-mcp lock`"
    )]
    Malformed(usize),
    #[error("the lockfile has version {0}, which a newer release wrote; upgrade the gateway")]
    UnsupportedVersion(u32),
    #[error(
        "the lockfile's definition of {server}:{tool} is missing or was edited; run `governed-mcp lock --accept {server}`"
    )]
    DefinitionMismatch { server: String, tool: String },
}

type Index<'a> = BTreeMap<String, PinnedServer<'a>>;
/// The byte range of each definition in the lockfile's text, by server and key.
type DefinitionRanges = HashMap<String, HashMap<String, Range<usize>>>;

self_cell::self_cell!(
    /// The index with the text that it borrows from. For a file on disk, that text may end with the
    /// index.
    struct ParsedIndex {
        owner: Cow<'static, str>,
        #[covariant]
        dependent: Index,
    }
    impl {Debug}
);

impl Default for ParsedIndex {
    fn default() -> Self {
        Self::new(Cow::Borrowed(""), |_| Index::new())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Lockfile {
    index: ParsedIndex,
    /// Stays open, so that the definitions match `index` even after `lock` replaces the file.
    file: Option<File>,
    /// The full text of `file`, or `None` if reading it failed.
    file_text: OnceCell<Option<String>>,
    search_count: AtomicUsize,
    definitions: OnceCell<Result<DefinitionRanges, LockfileError>>,
}

impl Lockfile {
    pub(crate) fn parse(text: impl Into<Cow<'static, str>>) -> Result<Self, LockfileError> {
        let index = ParsedIndex::try_new(text.into(), |text| parse_index(text))?;
        Ok(Self { index, ..Self::default() })
    }

    pub(crate) fn servers(&self) -> &Index<'_> {
        self.index.borrow_dependent()
    }

    /// Returns the definition of `server` at `key` (see `Section::format_key`), as compact JSON.
    pub(crate) fn read_definition(
        &self,
        server: &str,
        key: &str,
    ) -> Result<Option<String>, LockfileError> {
        let range = self.get_definition_ranges()?.get(server).and_then(|ranges| ranges.get(key));
        Ok(range.and_then(|range| self.get_text()?.get(range.clone())).map(json::to_compact))
    }

    /// Returns the definition of `server` at `key` only if its SHA-256 is `digest`.
    pub(crate) fn read_verified_definition(
        &self,
        server: &str,
        key: &str,
        digest: Sha256Digest,
    ) -> Result<Option<String>, LockfileError> {
        let matches_digest = |text: &String| Sha256Digest::hash_bytes(text) == digest;
        if self.definitions.get().is_none()
            && self.search_count.fetch_add(1, Relaxed) < MAX_SEARCHES
            && let Some(definition) = self.search_definitions(key).find(matches_digest)
        {
            return Ok(Some(definition));
        }
        Ok(self.read_definition(server, key)?.filter(matches_digest))
    }

    /// Fails if the `definitions` section, which startup does not read, cannot be parsed.
    pub(crate) fn check_definitions(&self) -> Result<(), LockfileError> {
        if self.servers().is_empty() { Ok(()) } else { self.get_definition_ranges().map(drop) }
    }

    /// Reads `file` only up to the start of the `definitions` section.
    pub(super) fn read(path: &Path, file: File) -> Result<Self, ConfigError> {
        let mut head = Vec::new();
        loop {
            let search_start = head.len().saturating_sub(END_OF_INDEX.len());
            let byte_count = (&file)
                .take(CHUNK_BYTES)
                .read_to_end(&mut head)
                .map_err(|source| FileError::Unreadable { path: path.to_owned(), source })?;
            if byte_count == 0 {
                break;
            }
            let unsearched = head.get(search_start..).unwrap_or_default();
            if let Some(offset) = memmem::find(unsearched, END_OF_INDEX) {
                head.truncate(search_start + offset);
                break;
            }
        }
        Ok(Self { file: Some(file), ..Self::parse(Document::decode(path, head)?.text)? })
    }

    /// Yields the value at `key` of every server, found by the indentation that `lock` writes.
    fn search_definitions(&self, key: &str) -> impl Iterator<Item = String> {
        let text = self.get_text().unwrap_or_default();
        let prefix = format!("\n      {}: ", json::to_raw(key));
        memmem::find_iter(text.as_bytes(), &prefix).into_owned().filter_map(move |offset| {
            let mut rest = serde_json::Deserializer::from_str(text.get(offset + prefix.len()..)?);
            Some(json::to_compact(<&RawValue>::deserialize(&mut rest).ok()?.get()))
        })
    }

    fn get_definition_ranges(&self) -> Result<&DefinitionRanges, LockfileError> {
        let ranges = self.definitions.get_or_init(|| {
            let text = self.get_text().ok_or(LockfileError::Malformed(1))?;
            let locate = |raw: &RawValue| {
                let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
                start..start + raw.get().len()
            };
            let servers = parse_definitions(text)?.into_iter().map(|(server, definitions)| {
                (server, definitions.into_iter().map(|(key, raw)| (key, locate(raw))).collect())
            });
            Ok(servers.collect())
        });
        ranges.as_ref().map_err(Clone::clone)
    }

    /// Returns the full text, which is read from `file` on first use.
    fn get_text(&self) -> Option<&str> {
        let Some(mut file) = self.file.as_ref() else { return Some(self.index.borrow_owner()) };
        let text = self.file_text.get_or_init(|| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
            decode_text(bytes)
        });
        text.as_deref()
    }
}

fn parse_index(text: &str) -> Result<Index<'_>, LockfileError> {
    let mut head = Head::default();
    // The visitor stops after the index, so the parser reports an error for the rest of `text`.
    // `result` therefore matters only if `head` is incomplete.
    let result = serde_json::Deserializer::from_str(text).deserialize_map(&mut head);
    match head {
        Head { version: Some(VERSION), servers: Some(servers) } => Ok(servers),
        Head { version: Some(version), .. } if version != VERSION => {
            Err(LockfileError::UnsupportedVersion(version))
        }
        _ => Err(LockfileError::Malformed(result.map_or_else(|error| error.line(), |()| 1))),
    }
}

fn parse_definitions(
    text: &str,
) -> Result<HashMap<String, HashMap<String, &RawValue>>, LockfileError> {
    #[derive(Deserialize)]
    struct Tail<T> {
        definitions: T,
    }

    let tail: Tail<_> =
        serde_json::from_str(text).map_err(|error| LockfileError::Malformed(error.line()))?;
    Ok(tail.definitions)
}

#[derive(Default)]
struct Head<'a> {
    version: Option<u32>,
    servers: Option<Index<'a>>,
}

impl<'de> Visitor<'de> for &mut Head<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a lockfile")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while self.version.is_none() || self.servers.is_none() {
            match map.next_key()? {
                Some("version") => self.version = map.next_value()?,
                Some("servers") => self.servers = map.next_value()?,
                Some(_) => _ = map.next_value::<IgnoredAny>()?,
                None => break,
            }
        }
        Ok(())
    }
}

/// Builds a lockfile. Servers and definitions are sorted to keep diffs small.
#[derive(Debug, Serialize)]
pub(crate) struct LockfileBuilder<'a> {
    version: u32,
    servers: Index<'a>,
    definitions: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
}

impl<'a> LockfileBuilder<'a> {
    pub(crate) fn new() -> Self {
        Self { version: VERSION, servers: Index::new(), definitions: BTreeMap::new() }
    }

    pub(crate) fn insert(
        &mut self,
        name: &str,
        server: PinnedServer<'a>,
        definitions: BTreeMap<String, Box<RawValue>>,
    ) {
        self.servers.insert(name.to_owned(), server);
        self.definitions.insert(name.to_owned(), definitions);
    }

    /// Copies the server `name` from `previous`, if it is there.
    pub(crate) fn copy_server(
        &mut self,
        name: &str,
        previous: &'a Lockfile,
    ) -> Result<(), LockfileError> {
        let Some(server) = previous.servers().get(name) else { return Ok(()) };
        let mut definitions = BTreeMap::new();
        for (key, range) in previous.get_definition_ranges()?.get(name).into_iter().flatten() {
            let text = previous.get_text().and_then(|text| text.get(range.clone()));
            let definition = text.and_then(|text| serde_json::from_str(text).ok());
            definitions.insert(key.clone(), definition.ok_or(LockfileError::Malformed(1))?);
        }
        self.insert(name, server.clone(), definitions);
        Ok(())
    }

    pub(crate) fn render(&self) -> String {
        json::to_pretty(json::to_raw(self).get())
    }
}
