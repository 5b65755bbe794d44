//! The entries of the lockfile's index. They borrow their names from its text.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::crypto::{Hex, Sha256Digest};
use crate::protocol::Revision;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PinnedServer<'a> {
    /// The negotiated MCP revision, so that a cold start need not probe. `None` for an OpenAPI server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) protocol: Option<Revision>,
    /// Whether the server uses the HTTP+SSE transport of 2024-11-05.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) sse: bool,
    pub(crate) address_digest: Option<Hex<8>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) completes: bool,
    /// The URI prefixes of the server's resources, if it has any. Resources are not pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resources: Option<BTreeSet<String>>,
    #[serde(borrow)]
    pub(crate) tools: Vec<Pin<'a>>,
    #[serde(borrow, skip_serializing_if = "Vec::is_empty")]
    pub(crate) prompts: Vec<Pin<'a>>,
    #[serde(borrow, skip_serializing_if = "Vec::is_empty")]
    pub(crate) templates: Vec<Pin<'a>>,
}

/// The kinds of definition that are pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Tools,
    Prompts,
    Templates,
}

impl Section {
    pub(crate) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Templates];

    /// Returns the key of the definition `name` in its server's `definitions` object.
    pub(crate) fn format_key(self, name: &str) -> String {
        match self {
            Self::Tools => name.to_owned(),
            Self::Prompts => format!("@prompt {name}"),
            Self::Templates => format!("@template {name}"),
        }
    }
}

impl<'a> PinnedServer<'a> {
    pub(crate) fn get_pins(&self, section: Section) -> &[Pin<'a>] {
        match section {
            Section::Tools => &self.tools,
            Section::Prompts => &self.prompts,
            Section::Templates => &self.templates,
        }
    }
}

/// The data that routing and token reports need, so that they do not read the definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pin<'a> {
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    pub(crate) read_only: bool,
    /// The size of the part of the definition that a model reads, without the name.
    pub(crate) bytes: usize,
    /// The size with a minified schema, if it differs from `bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lean_bytes: Option<usize>,
    /// The digest of the definition as compact JSON.
    pub(crate) sha256: Sha256Digest,
}
