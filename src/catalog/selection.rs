//! The tools that a session has loaded or released. A selection changes only what is listed, never
//! what may be called.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Access, Tool, ToolId, ToolSet};
use crate::text::truncate_name;

/// The names of the packs and tools to load or release.
#[derive(Debug, Default)]
pub(crate) struct SelectionRequest {
    pub(crate) packs: Vec<String>,
    pub(crate) tools: Vec<String>,
}

impl SelectionRequest {
    pub(crate) const MAX_NAMES: usize = 1_000;

    /// Splits comma-separated `lists`. It yields at most `MAX_NAMES + 1` names, which is enough for
    /// the caller to detect an excess.
    pub(crate) fn split_names<'a>(
        lists: impl IntoIterator<Item = &'a String>,
    ) -> impl Iterator<Item = String> {
        let names = lists.into_iter().flat_map(|list| list.split(',')).map(str::trim);
        names.filter(|name| !name.is_empty()).take(Self::MAX_NAMES + 1).map(str::to_owned)
    }
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct SelectionOutcome<'a> {
    #[schemars(with = "Vec<String>")]
    pub(crate) admitted: Vec<&'a Tool>,
    /// The requested names that are unknown or forbidden. The two cases are indistinguishable.
    pub(crate) denied: Vec<String>,
}

/// The difference between a session's list and the default list. It is valid for one `Catalog`.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub(super) packs: Vec<Arc<str>>,
    /// Oldest first.
    pub(super) overrides: Vec<ToolOverride>,
    /// Whether `begin_session` has been called.
    pub(crate) is_gate_open: bool,
}

/// One tool that was loaded or released individually.
#[derive(Clone, Copy, Debug)]
pub(super) struct ToolOverride {
    pub(super) id: ToolId,
    pub(super) is_listed: bool,
}

impl Selection {
    pub(crate) fn compute_listed_tools(&self, access: &Access) -> ToolSet {
        if !self.is_gate_open
            && let Some(list) = access.build_pre_gate_list()
        {
            return &list & access.get_allowed_tools();
        }
        let mut listed = access.get_default_list().clone();
        for (_, members) in self.packs.iter().filter_map(|name| access.catalog.get_pack(name)) {
            listed |= members;
        }
        for tool in &self.overrides {
            listed.set(tool.id, tool.is_listed);
        }
        listed &= access.get_allowed_tools();
        listed
    }

    /// Adds the allowed packs and tools in `request`.
    pub(crate) fn load_tools<'a>(
        &mut self,
        access: &'a Access,
        request: &SelectionRequest,
    ) -> SelectionOutcome<'a> {
        let catalog = &*access.catalog;
        let mut admitted = catalog.build_set([]);
        let mut denied = Vec::new();
        for name in &request.packs {
            let format_denied_pack = || format!("pack:{}", truncate_name(name));
            let Some((name, members)) = catalog.get_pack(name) else {
                denied.push(format_denied_pack());
                continue;
            };
            // Only the names of built-in tools are public, so only those are reported individually.
            let previous_denied_count = denied.len();
            for id in members.difference(access.get_allowed_tools()) {
                denied.extend(catalog.builtins().get(id).map(|tool| tool.name.to_string()));
            }
            if members.is_disjoint(access.get_allowed_tools()) {
                if denied.len() == previous_denied_count {
                    denied.push(format_denied_pack());
                }
                continue;
            }
            admitted.extend(members.intersection(access.get_allowed_tools()));
            self.overrides.retain(|tool| !members.contains(tool.id));
            if !self.packs.contains(name) {
                self.packs.push(Arc::clone(name));
            }
        }
        for name in &request.tools {
            match access.find_tool(name) {
                Some(tool) => {
                    admitted.insert(tool.id);
                    self.set_listed(access, tool, true);
                }
                None => denied.push(truncate_name(name).to_owned()),
            }
        }
        SelectionOutcome { admitted: catalog.iter_tools(&admitted).collect(), denied }
    }

    /// Removes the packs and tools in `request`. An empty `request` restores the default list.
    pub(crate) fn release_tools(&mut self, access: &Access, request: &SelectionRequest) {
        if request.packs.is_empty() && request.tools.is_empty() {
            *self = Self { is_gate_open: self.is_gate_open, ..Self::default() };
        }
        let catalog = &*access.catalog;
        let mut released =
            catalog.build_set(request.tools.iter().filter_map(|name| access.find_tool(name)));
        for (name, members) in request.packs.iter().filter_map(|name| catalog.get_pack(name)) {
            self.packs.retain(|pack| pack != name);
            released |= members;
        }
        released &= self.compute_listed_tools(access);
        for tool in catalog.iter_tools(&released).filter(|tool| !tool.is_context_tool()) {
            self.set_listed(access, tool, false);
        }
    }

    /// Stores an override only if `is_listed` differs from the default list and the loaded packs.
    pub(crate) fn set_listed(&mut self, access: &Access, tool: &Tool, is_listed: bool) {
        self.overrides.retain(|other| other.id != tool.id);
        let mut packs = self.packs.iter().filter_map(|name| access.catalog.get_pack(name));
        let is_listed_without_override = access.get_default_list().contains(tool.id)
            || packs.any(|(_, members)| members.contains(tool.id));
        if is_listed != is_listed_without_override {
            self.overrides.push(ToolOverride { id: tool.id, is_listed });
        }
    }
}
