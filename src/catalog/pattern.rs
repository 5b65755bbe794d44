//! Patterns: a name, a glob over names, `server:glob`, or `server:` with `@readOnly`, `@prompts`
//! or `@resources`. `*` and `server:*` also match prompts and resources.

use wildmatch::WildMatch;

use super::{Catalog, Tool, ToolSet};
use crate::config::Section;

pub(super) const RESOURCES: &str = "@resources";
const PROMPTS: &str = "@prompts";
const READ_ONLY: &str = "@readOnly";

impl Catalog {
    pub(crate) fn match_pattern(&self, pattern: &str) -> Vec<&Tool> {
        if pattern == "*" {
            return self.entries.iter().collect();
        }
        if !pattern.contains(['*', '?', '@']) {
            return self.find_tool(pattern).into_iter().collect();
        }
        if let Some((servers, tools)) = pattern.split_once(':') {
            let servers = WildMatch::new(servers);
            let names = WildMatch::new(tools);
            let candidates = self.servers.keys().filter(|server| servers.matches(server));
            let candidates = candidates.flat_map(|server| self.get_server_tools(server));
            let other_entries =
                self.prompts_and_resources().iter().filter(|entry| servers.matches(entry.server()));
            return match tools {
                "*" => candidates.chain(other_entries).collect(),
                READ_ONLY => candidates.filter(|tool| tool.is_read_only()).collect(),
                PROMPTS => {
                    other_entries.filter(|entry| entry.section() == Section::Prompts).collect()
                }
                RESOURCES => {
                    other_entries.filter(|entry| entry.section() == Section::Templates).collect()
                }
                _ => candidates.filter(|tool| names.matches(tool.original_name())).collect(),
            };
        }
        // Match every name that a call accepts, so that `context.*` and `context_*` are equivalent.
        let glob = WildMatch::new(pattern);
        let ids = self.ids_by_name.iter().filter(|(name, _)| glob.matches(name));
        ids.filter_map(|(_, &id)| self.entries.get(id)).collect()
    }

    /// Returns the entries that a rule or limit with `patterns` applies to. Here `*` excludes the
    /// meta tools, because a rule for all tools would otherwise block tool discovery.
    pub(crate) fn find_governed_tools(&self, patterns: &[String]) -> ToolSet {
        let match_pattern = |pattern: &String| {
            let mut tools = self.match_pattern(pattern);
            if pattern == "*" {
                tools.retain(|tool| !tool.is_meta_tool());
            }
            tools
        };
        self.build_set(patterns.iter().flat_map(match_pattern))
    }
}
