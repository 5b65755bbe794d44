//! Session handles: a [`Selection`] encoded as a short signed token that the caller stores.
//!
//! A model repeats the handle in its calls, so the encoding is binary, not JSON. A handle is `ses1_`
//! and a token whose body has these fields:
//!
//! - the expiry in Unix seconds (4 bytes);
//! - the number of tool overrides (1 byte), with `GATE_OPEN_BIT`;
//! - the tool digest of each override (4 bytes), with `LISTED_BIT`;
//! - the pack names, separated by commas.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::selection::ToolOverride;
use super::{Catalog, Selection, Tool, ToolId};
use crate::crypto::{Keyring, Purpose, Sha256Digest};
use crate::time::Time;

const PREFIX: &str = "ses1_";
const HANDLE_TTL: Duration = Duration::from_hours(24);
const MAX_OVERRIDES: u8 = 64;
const GATE_OPEN_BIT: u8 = 0x80;
const LISTED_BIT: u32 = 1;

/// Encodes and decodes the handles of one caller.
#[derive(Debug)]
pub(crate) struct SessionHandleCodec<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) keyring: &'a Keyring,
    /// Identifies the caller. It is covered by the signature, but is not part of the handle.
    pub(crate) binding: &'a str,
}

impl SessionHandleCodec<'_> {
    /// Also removes the oldest overrides from `selection` if it has more than `MAX_OVERRIDES`.
    pub(crate) fn encode(&self, selection: &mut Selection, now: Time) -> String {
        let excess_count = selection.overrides.len().saturating_sub(MAX_OVERRIDES.into());
        selection.overrides.drain(..excess_count);
        let expires_at = now.saturating_add(HANDLE_TTL).0.as_second();
        let override_count = u8::try_from(selection.overrides.len()).unwrap_or(MAX_OVERRIDES);
        let gate_bit = if selection.is_gate_open { GATE_OPEN_BIT } else { 0 };

        let mut body = u32::try_from(expires_at).unwrap_or(u32::MAX).to_be_bytes().to_vec();
        body.push(override_count | gate_bit);
        for tool in &selection.overrides {
            let digest = self.catalog.get_tool_digests().get_digest(tool.id);
            let listed_bit = if tool.is_listed { LISTED_BIT } else { 0 };
            body.extend((digest | listed_bit).to_be_bytes());
        }
        body.extend(selection.packs.join(",").as_bytes());
        format!("{PREFIX}{}", self.keyring.issue_token(Purpose::Session, self.binding, &body))
    }

    pub(crate) fn is_handle(session_id: &str) -> bool {
        session_id.starts_with(PREFIX)
    }

    /// Returns `None` if `handle` is invalid, expired or bound to another caller. Skips the tools and
    /// packs that are no longer in the catalog.
    pub(crate) fn decode(&self, handle: &str, now: Time) -> Option<Selection> {
        let parse_body = |body: &[u8]| {
            let (&expiry, rest) = body.split_first_chunk()?;
            let expires_at = Timestamp::from_second(u32::from_be_bytes(expiry).into()).ok()?;
            Some((self.parse_selection(rest)?, Time(expires_at)))
        };
        let token = handle.strip_prefix(PREFIX)?;
        let verified = self.keyring.verify_unexpired_token(
            Purpose::Session,
            self.binding,
            token,
            parse_body,
            now,
        );
        verified.ok().map(|(selection, _)| selection)
    }

    fn parse_selection(&self, bytes: &[u8]) -> Option<Selection> {
        let (&header, rest) = bytes.split_first()?;
        let override_count = usize::from(header & !GATE_OPEN_BIT);
        let (digests, pack_names) = rest.split_at_checked(override_count * size_of::<u32>())?;
        let overrides = digests.as_chunks().0.iter().filter_map(|&chunk| {
            let digest = u32::from_be_bytes(chunk);
            let id = self.catalog.get_tool_digests().find_tool_id(digest & !LISTED_BIT)?;
            Some(ToolOverride { id, is_listed: digest & LISTED_BIT != 0 })
        });
        let pack_names = str::from_utf8(pack_names).ok()?.split(',');
        let packs = pack_names.filter_map(|name| self.catalog.get_pack(name));
        Some(Selection {
            packs: packs.map(|(name, _)| Arc::clone(name)).collect(),
            overrides: overrides.collect(),
            is_gate_open: header & GATE_OPEN_BIT != 0,
        })
    }
}

/// A distinct 31-bit digest for each tool: that of its name, or of its salted name on a collision.
#[derive(Debug)]
pub(super) struct ToolDigests {
    /// `None` for a digest that several names share, which identifies none of them.
    tool_ids: HashMap<u32, Option<ToolId>>,
    /// Indexed by `ToolId`.
    digests: Vec<u32>,
}

impl ToolDigests {
    pub(super) fn new(tools: &[Tool]) -> Self {
        let mut digests: Vec<_> = tools.iter().map(|tool| hash_name(&tool.name)).collect();
        let mut tool_ids = HashMap::default();
        let mut colliding_ids = Vec::new();
        for (id, &digest) in digests.iter().enumerate() {
            let slot = tool_ids.entry(digest).or_insert(Some(id));
            if *slot != Some(id) {
                colliding_ids.extend(slot.take());
                colliding_ids.push(id);
            }
        }
        for tool in colliding_ids.into_iter().filter_map(|id| tools.get(id)) {
            let mut candidates =
                (0..u32::MAX).map(|salt| hash_name(&format!("{} {salt}", tool.name)));
            if let Some(salted) = candidates.find(|digest| !tool_ids.contains_key(digest))
                && let Some(digest) = digests.get_mut(tool.id)
            {
                tool_ids.insert(salted, Some(tool.id));
                *digest = salted;
            }
        }
        Self { tool_ids, digests }
    }

    /// Returns 0 if `id` is not a tool of this catalog.
    fn get_digest(&self, id: ToolId) -> u32 {
        self.digests.get(id).copied().unwrap_or(0)
    }

    fn find_tool_id(&self, digest: u32) -> Option<ToolId> {
        *self.tool_ids.get(&digest)?
    }
}

fn hash_name(name: &str) -> u32 {
    u32::from_be_bytes(Sha256Digest::hash_bytes(name).prefix().0) & !LISTED_BIT
}
