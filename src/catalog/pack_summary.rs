//! Appends the caller's servers and packs to the description of `context_need`, because a model
//! searches only for tools that it expects to exist.

use serde_json::value::RawValue;

use super::cost::{BYTES_PER_TOKEN, TokenCost};
use super::definition::append_description;
use super::{Access, BuiltinRole, Tool, ToolSet};
use crate::config::LockfileError;
use crate::json;
use crate::protocol::Revision;

/// The budget for the built-in tools of the default list, including the summary.
const MAX_BUILTIN_TOKENS: usize = 900;
/// The size of the summary without the pack names.
const OVERHEAD_BYTES: usize = 48;
/// The pack names get this much even if the built-in tools exceed `MAX_BUILTIN_TOKENS`.
const MIN_NAME_BYTES: usize = 160;

/// The definition of `context_need` for one caller.
#[derive(Debug)]
pub(super) struct PackSummary {
    definition: Box<RawValue>,
    added_bytes: usize,
}

impl Access {
    /// Returns the definition of `tool` as it is listed for this caller.
    pub(crate) fn get_definition<'a>(
        &'a self,
        tool: &'a Tool,
        revision: Revision,
    ) -> Result<&'a RawValue, LockfileError> {
        if is_loader(tool)
            && let Some(summary) = self.get_pack_summary()
        {
            return Ok(&summary.definition);
        }
        tool.get_definition_for(revision)
    }

    /// Returns the cost of listing `tools` for this caller.
    pub(crate) fn compute_list_cost(&self, tools: &[&Tool]) -> TokenCost {
        let mut bytes = TokenCost::from_tools(tools.iter().copied()).bytes;
        if tools.iter().any(|tool| is_loader(tool))
            && let Some(summary) = self.get_pack_summary()
        {
            bytes += summary.added_bytes;
        }
        TokenCost::from_bytes(bytes)
    }

    /// Returns each pack that contains allowed tools, with those tools. Servers come first.
    pub(crate) fn list_packs(&self) -> Vec<(&str, ToolSet)> {
        let catalog = &*self.catalog;
        let tools = catalog.build_set(
            catalog.iter_tools(self.get_allowed_tools()).filter(|tool| !tool.is_meta_tool()),
        );
        let names = self.get_organisation_config().list_pack_names();
        let packs = names.filter_map(|name| Some((name, &tools & catalog.get_pack(name)?.1)));
        let mut packs: Vec<_> = packs.filter(|(_, members)| !members.is_clear()).collect();
        packs.sort_by_key(|(name, _)| !catalog.servers.contains_key(*name));
        packs
    }

    fn get_pack_summary(&self) -> Option<&PackSummary> {
        self.pack_summary.get_or_init(|| self.build_pack_summary()).as_ref()
    }

    /// Returns `None` if the default list already contains every pack.
    fn build_pack_summary(&self) -> Option<PackSummary> {
        let default_list = self.get_default_list();
        let mut packs = self.list_packs();
        packs.retain(|(_, members)| !members.is_subset(default_list));
        if packs.is_empty() {
            return None;
        }
        let builtins =
            self.catalog.iter_tools(default_list).filter(|tool| tool.builtin().is_some());
        let max_name_bytes = (MAX_BUILTIN_TOKENS * BYTES_PER_TOKEN)
            .saturating_sub(TokenCost::from_tools(builtins).bytes + OVERHEAD_BYTES)
            .max(MIN_NAME_BYTES);
        let suffix = format!(" Packs (tools): {}.", format_pack_list(&packs, max_name_bytes));

        let loader = self.catalog.builtins().iter().find(|tool| is_loader(tool))?;
        let original = loader.get_definition().ok()?;
        let definition = append_description(original, &suffix)?;
        Some(PackSummary { added_bytes: definition.get().len() - original.get().len(), definition })
    }
}

/// Names as many of `packs` as fit in `max_bytes`, followed by the count of the others.
fn format_pack_list(packs: &[(&str, ToolSet)], max_bytes: usize) -> String {
    let mut items = Vec::new();
    let mut byte_count = 0;
    for (name, members) in packs {
        let item = format!("{name} ({})", members.count_ones(..));
        byte_count += json::to_raw(&item).get().len();
        if byte_count > max_bytes {
            items.push(format!("and {} more", packs.len() - items.len()));
            break;
        }
        items.push(item);
    }
    items.join(", ")
}

fn is_loader(tool: &Tool) -> bool {
    tool.builtin_role() == Some(BuiltinRole::Loader)
}
