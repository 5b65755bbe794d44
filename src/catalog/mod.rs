//! The index of all tools: their names, packs, allowlists and token costs.

mod access;
mod build;
mod builtin;
mod cost;
mod definition;
mod filter;
mod handle;
mod names;
pub(crate) mod operation;
mod organisation;
mod pack_summary;
mod param_headers;
mod pattern;
mod project;
mod provider;
mod resources;
mod schema;
mod schema_minify;
mod selection;
#[cfg(test)]
mod tests;
mod token_cost;
mod token_report;
mod tool;
mod uri_template;
mod warnings;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use once_cell::sync::OnceCell;

pub(crate) use access::Access;
pub(crate) use builtin::{BuiltinRole, BuiltinSpec, CONTEXT_PACK, CORE_PACK, Effect, InputSchema};
pub(crate) use cost::TokenCost;
pub(crate) use definition::create_pin;
pub(crate) use handle::SessionHandleCodec;
pub(crate) use organisation::OrganisationConfig;
pub(crate) use param_headers::ParamHeader;
pub(crate) use project::Project;
pub(crate) use schema::{ArgumentError, Violation};
pub(crate) use selection::{Selection, SelectionOutcome, SelectionRequest};
pub(crate) use token_cost::{ListMode, ListTokenCost};
pub(crate) use token_report::{
    CatalogTokenReport, PackTokenCost, ServerTokenCost, SessionTokenCost, TOKEN_HEURISTIC,
    TokenHeuristic,
};
pub(crate) use tool::Tool;
pub(crate) use uri_template::UriTemplate;

use self::handle::ToolDigests;
use crate::config::{Config, PinnedServer};

/// The index of an entry in one catalog. Tools are listed in this order.
pub(crate) type ToolId = usize;
/// A set of `ToolId`s of one catalog.
pub(crate) type ToolSet = FixedBitSet;

#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) config: Arc<Config>,
    /// The built-in tools, then each server's tools, then the prompts and resources.
    entries: Vec<Tool>,
    builtin_count: usize,
    /// Includes the built-in tools.
    tool_count: usize,
    /// The entries that each rule matches, in the order of `rules`.
    tools_by_rule: Vec<ToolSet>,
    ids_by_name: HashMap<Box<str>, ToolId>,
    tool_digests: OnceCell<ToolDigests>,
    servers: BTreeMap<Box<str>, Range<ToolId>>,
    packs: BTreeMap<Arc<str>, OnceCell<ToolSet>>,
    projects: Vec<Project>,
}

impl Catalog {
    /// Finds a tool by its listed name, a built-in tool's dotted name, or `server:tool`.
    pub(crate) fn find_tool(&self, name: &str) -> Option<&Tool> {
        let find_listed = |name: &str| self.entries.get(*self.ids_by_name.get(name)?);
        if let Some(tool) = find_listed(name) {
            return Some(tool);
        }
        let (server, name) = name.split_once(':')?;
        let is_match = |tool: &&Tool| tool.server() == server && tool.original_name() == name;
        // The default listed name usually avoids the linear search.
        find_listed(&format!("{server}__{name}"))
            .filter(is_match)
            .or_else(|| self.get_server_tools(server).iter().find(is_match))
    }

    pub(crate) fn tools(&self) -> &[Tool] {
        self.entries.split_at(self.tool_count).0
    }

    pub(crate) fn builtins(&self) -> &[Tool] {
        self.entries.split_at(self.builtin_count).0
    }

    pub(crate) fn get_server_tools(&self, server: &str) -> &[Tool] {
        self.servers.get(server).and_then(|ids| self.entries.get(ids.clone())).unwrap_or_default()
    }

    /// Yields the tools in `set`, without prompts and resources.
    pub(crate) fn iter_tools<'a>(&'a self, set: &ToolSet) -> impl Iterator<Item = &'a Tool> {
        set.ones().filter_map(|id| self.tools().get(id))
    }

    pub(crate) fn build_set<'a>(&self, tools: impl IntoIterator<Item = &'a Tool>) -> ToolSet {
        let mut set = ToolSet::with_capacity(self.entries.len());
        set.extend(tools.into_iter().map(|tool| tool.id));
        set
    }

    /// Includes prompts and resources.
    pub(crate) fn build_full_set(&self) -> ToolSet {
        let mut set = self.build_set([]);
        set.insert_range(..);
        set
    }

    pub(crate) fn pack_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.packs.keys().map(|name| &**name)
    }

    pub(crate) fn projects(&self) -> impl Iterator<Item = &Project> {
        self.projects.iter()
    }

    pub(crate) fn get_pinned_server(&self, server: &str) -> Option<&PinnedServer<'_>> {
        self.config.lockfile.servers().get(server)
    }

    /// Returns the indexes of the rules whose `tools` match `tool`.
    pub(crate) fn get_rule_indexes<'a>(&self, tool: &'a Tool) -> &'a [usize] {
        tool.rule_indexes.get_or_init(|| {
            let rules = self.tools_by_rule.iter().enumerate();
            rules.filter(|(_, tools)| tools.contains(tool.id)).map(|(index, _)| index).collect()
        })
    }

    fn prompts_and_resources(&self) -> &[Tool] {
        self.entries.split_at(self.tool_count).1
    }

    /// Returns all tools, prompts and resources of `servers`.
    fn build_server_set<'a>(&self, servers: impl Iterator<Item = &'a str>) -> ToolSet {
        let list_entries = |server| {
            let others = self.prompts_and_resources().iter();
            self.get_server_tools(server)
                .iter()
                .chain(others.filter(move |entry| entry.server() == server))
        };
        self.build_set(servers.flat_map(list_entries))
    }

    /// A built-in pack, a server and a configured pack that share `name` form one pack.
    fn get_pack(&self, name: &str) -> Option<(&Arc<str>, &ToolSet)> {
        let (shared_name, members) = self.packs.get_key_value(name)?;
        let members = members.get_or_init(|| {
            let builtins = self.builtins().iter().filter(|tool| tool.pack() == name);
            let patterns = self.config.settings.packs.get(name).into_iter().flatten();
            let configured = patterns.flat_map(|pattern| self.match_pattern(pattern));
            self.build_set(builtins.chain(self.get_server_tools(name)).chain(configured))
        });
        Some((shared_name, members))
    }

    fn get_tool_digests(&self) -> &ToolDigests {
        self.tool_digests.get_or_init(|| ToolDigests::new(self.tools()))
    }
}
