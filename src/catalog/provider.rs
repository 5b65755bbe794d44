//! What provides a catalog entry: the gateway itself, or an upstream server.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::builtin::BuiltinTool;
use super::definition;
use super::pattern::RESOURCES;
use crate::config::{
    Binding, Config, Lockfile, LockfileError, Pin, PinnedServer, Section, ServerConfig,
};
use crate::crypto::Hex;

/// Resources are not pinned, so the entry for all resources of a server has this placeholder.
static RESOURCES_PIN: Pin<'static> = Pin {
    name: Cow::Borrowed(RESOURCES),
    read_only: true,
    bytes: 0,
    lean_bytes: None,
    sha256: Hex([0; 32]),
};

#[derive(Debug)]
pub(super) enum Provider {
    Builtin(Box<BuiltinTool>),
    Upstream(UpstreamTool),
}

#[derive(Debug)]
pub(super) struct UpstreamTool {
    pub(super) server: Arc<UpstreamServer>,
    pub(super) section: Section,
    /// The index in `server.get_pins(section)`. Unused for `Section::Templates`.
    pin_index: usize,
    pub(super) read_only_override: Option<bool>,
}

impl UpstreamTool {
    pub(super) fn new(
        server: &Arc<UpstreamServer>,
        section: Section,
        pin_index: usize,
        read_only_override: Option<bool>,
    ) -> Self {
        Self { server: Arc::clone(server), section, pin_index, read_only_override }
    }

    #[expect(clippy::indexing_slicing, reason = "`pin_index` enumerates these immutable pins")]
    pub(super) fn get_pin(&self) -> &Pin<'_> {
        match self.section {
            Section::Templates => &RESOURCES_PIN,
            section => &self.server.get_pins(section)[self.pin_index],
        }
    }

    pub(super) fn read_definition(&self) -> Result<String, LockfileError> {
        let lockfile = self.server.lockfile();
        definition::read_pinned(lockfile, self.server.name(), self.section, self.get_pin())
    }

    /// Returns the arguments in `definition` that the server's `bind` sets.
    pub(super) fn find_bound_arguments(&self, definition: &str) -> Vec<(String, Binding)> {
        let config = self.server.config();
        if config.bind.is_empty() {
            return Vec::new();
        }
        let arguments = definition::list_arguments(self.section, definition).into_iter();
        arguments
            .filter_map(|argument| {
                config.find_binding(&argument).map(|binding| (argument, binding))
            })
            .collect()
    }

    pub(super) fn get_description_override(&self) -> Option<&str> {
        if self.section != Section::Tools {
            return None;
        }
        self.server.config().get_tool_description(&self.get_pin().name)
    }
}

self_cell::self_cell!(
    /// One server's parts of a `Config`, resolved once and shared by that server's entries.
    pub(super) struct UpstreamServer {
        owner: Arc<Config>,
        #[covariant]
        dependent: ServerParts,
    }
);

struct ServerParts<'a> {
    name: &'a str,
    config: &'a ServerConfig,
    /// `None` if the server is not in the lockfile.
    pinned: Option<&'a PinnedServer<'a>>,
}

impl UpstreamServer {
    pub(super) fn list_enabled(config: &Arc<Config>) -> Vec<Arc<Self>> {
        let resolve = |name: &str| {
            Self::try_new(Arc::clone(config), |root| {
                let (name, config) = root.settings.mcp_servers.get_key_value(name).ok_or(())?;
                Ok::<_, ()>(ServerParts { name, config, pinned: root.lockfile.servers().get(name) })
            })
        };
        config
            .settings
            .list_enabled_servers()
            .flat_map(|(name, _)| resolve(name))
            .map(Arc::new)
            .collect()
    }

    pub(super) fn name(&self) -> &str {
        self.borrow_dependent().name
    }

    pub(super) fn config(&self) -> &ServerConfig {
        self.borrow_dependent().config
    }

    pub(super) fn lockfile(&self) -> &Lockfile {
        &self.borrow_owner().lockfile
    }

    pub(super) fn get_prefix(&self) -> &str {
        self.config().prefix.as_deref().unwrap_or(self.name())
    }

    pub(super) fn get_pins(&self, section: Section) -> &[Pin<'_>] {
        self.borrow_dependent().pinned.map_or(&[], |pinned| pinned.get_pins(section))
    }

    pub(super) fn has_resources(&self) -> bool {
        self.borrow_dependent().pinned.is_some_and(|pinned| pinned.resources.is_some())
    }
}

impl fmt::Debug for UpstreamServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UpstreamServer({})", self.name())
    }
}
