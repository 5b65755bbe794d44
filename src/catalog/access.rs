//! The allowlist and default tool list of one caller.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::pack_summary::PackSummary;
use super::{
    BuiltinRole, CORE_PACK, Catalog, OrganisationConfig, Project, TokenCost, Tool, ToolSet,
};
use crate::config::{CALC, LimitConfig, PrincipalConfig, UNRESTRICTED_SCOPE};

/// One principal's view of the catalog at one endpoint. Each set is computed on first use.
#[derive(Debug)]
pub(crate) struct Access {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) project: Option<Project>,
    org: String,
    /// The patterns of the principal's `scopes` and `allow`.
    patterns: Vec<String>,
    /// The OAuth token's scopes, which restrict what `patterns` grant.
    token_scopes: Option<Vec<String>>,
    default_packs: Option<Vec<String>>,
    allowed: OnceCell<ToolSet>,
    default_list: OnceCell<ToolSet>,
    full_cost: OnceCell<TokenCost>,
    pub(super) pack_summary: OnceCell<Option<PackSummary>>,
    limits: Vec<Limit>,
}

#[derive(Debug)]
struct Limit {
    config: LimitConfig,
    governed_tools: OnceCell<ToolSet>,
}

impl Access {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        principal: &PrincipalConfig,
        token_scopes: Option<Vec<String>>,
        project: Option<Project>,
    ) -> Self {
        // A principal that is restricted to projects has no grants outside a project endpoint.
        let patterns = if project.is_some() || principal.projects.is_none() {
            let scopes = &catalog.config.settings.scopes;
            let scope_patterns = principal.scopes.iter().filter_map(|name| scopes.get(name));
            scope_patterns.flatten().chain(&principal.allow).cloned().collect()
        } else {
            Vec::new()
        };
        let limits = principal.limits.iter().cloned();
        Self {
            catalog,
            project,
            org: principal.org_id.clone(),
            patterns,
            token_scopes,
            default_packs: principal.list.clone(),
            allowed: OnceCell::new(),
            default_list: OnceCell::new(),
            full_cost: OnceCell::new(),
            pack_summary: OnceCell::new(),
            limits: limits
                .map(|config| Limit { config, governed_tools: OnceCell::new() })
                .collect(),
        }
    }

    /// Returns `None` both for an unknown and for a forbidden tool, so that a caller cannot
    /// enumerate tool names.
    pub(crate) fn find_tool(&self, name: &str) -> Option<&Tool> {
        self.catalog.find_tool(name).filter(|tool| self.is_allowed(tool))
    }

    pub(crate) fn is_allowed(&self, tool: &Tool) -> bool {
        self.get_allowed_tools().contains(tool.id)
    }

    pub(crate) fn get_allowed_tools(&self) -> &ToolSet {
        self.allowed.get_or_init(|| {
            let mut allowed = self.compute_granted_tools();
            if let Some(scopes) = &self.token_scopes {
                let mut scope_tools = self.catalog.build_set([]);
                for scope in scopes {
                    scope_tools |= self.compute_scope_tools(scope);
                }
                allowed &= scope_tools;
            }
            for tool in self.catalog.builtins() {
                if tool.is_context_tool() {
                    allowed.insert(tool.id);
                } else if tool.builtin_role() == Some(BuiltinRole::Gate) {
                    allowed.set(tool.id, self.project.is_some());
                }
            }
            allowed
        })
    }

    /// If only the token's scopes forbid the tool `name`, returns a space-separated list of scopes
    /// that would allow it.
    pub(crate) fn find_required_scopes(&self, name: &str) -> Option<String> {
        let token_scopes = self.token_scopes.as_ref()?;
        let tool = self.catalog.find_tool(name)?;
        if self.is_allowed(tool) || !self.compute_granted_tools().contains(tool.id) {
            return None;
        }
        let defined_scopes = self.get_organisation_config().list_scopes().into_keys();
        let missing_scope = defined_scopes
            .chain([UNRESTRICTED_SCOPE])
            .find(|scope| self.compute_scope_tools(scope).contains(tool.id))?;
        let scopes: Vec<_> =
            token_scopes.iter().map(String::as_str).chain([missing_scope]).collect();
        Some(scopes.join(" "))
    }

    pub(crate) fn get_organisation_config(&self) -> OrganisationConfig<'_> {
        OrganisationConfig::new(&self.catalog, &self.org)
    }

    /// Returns all entries except those of servers that the caller's organisation may not use.
    pub(crate) fn compute_org_tools(&self) -> ToolSet {
        let servers = self.catalog.config.settings.list_enabled_servers();
        let foreign_servers = servers.filter(|(_, server)| !server.is_available_to(&self.org));
        let foreign_tools = self.catalog.build_server_set(foreign_servers.map(|(name, _)| name));
        &self.catalog.build_full_set() ^ &foreign_tools
    }

    /// Yields the principal's limits that apply to at least one of `tools`.
    pub(crate) fn find_limits(
        &self,
        tools: [Option<&Tool>; 2],
    ) -> impl Iterator<Item = &LimitConfig> {
        let is_applicable = move |limit: &&Limit| {
            let find_governed = || self.catalog.find_governed_tools(&limit.config.tools);
            let mut tools = tools.iter().flatten();
            tools.any(|tool| limit.governed_tools.get_or_init(find_governed).contains(tool.id))
        };
        self.limits.iter().filter(is_applicable).map(|limit| &limit.config)
    }

    /// Whether `tool` can be called only after `begin_session`.
    pub(crate) fn is_gated(&self, tool: &Tool) -> bool {
        self.project.as_ref().is_some_and(|project| {
            project.is_gated()
                && project.list_attached_servers().any(|server| server == tool.server())
        })
    }

    /// Returns the tools that a gated project lists before `begin_session`. `None` without a gate.
    pub(super) fn build_pre_gate_list(&self) -> Option<ToolSet> {
        use BuiltinRole::{Gate, ReadOnlyRelay, Relay};

        let project = self.project.as_ref().filter(|project| project.is_gated())?;
        let entry_points = self.select_builtins(|tool| {
            matches!(tool.builtin_role(), Some(Gate | Relay | ReadOnlyRelay))
        });
        Some(&entry_points | &self.catalog.build_server_set(project.list_ungated_servers()))
    }

    pub(super) fn get_default_list(&self) -> &ToolSet {
        self.default_list.get_or_init(|| self.build_default_list())
    }

    /// Returns the cost of listing every allowed tool.
    pub(super) fn get_full_cost(&self) -> TokenCost {
        *self.full_cost.get_or_init(|| {
            let tools: Vec<_> = self.catalog.iter_tools(self.get_allowed_tools()).collect();
            self.compute_list_cost(&tools)
        })
    }

    fn build_default_list(&self) -> ToolSet {
        let catalog = &*self.catalog;
        let mut list = self.select_builtins(Tool::is_context_tool);
        list |= self.build_pre_gate_list().unwrap_or_else(|| {
            catalog.build_server_set(self.project.iter().flat_map(Project::list_ungated_servers))
        });
        if let Some(packs) = &self.default_packs {
            for (_, members) in packs.iter().filter_map(|name| catalog.get_pack(name)) {
                list |= members;
            }
            return &list & self.get_allowed_tools();
        }
        list |= self.select_builtins(|tool| tool.pack() == CORE_PACK);
        list &= self.get_allowed_tools();

        // Without a configured `list`, add every server's tools if the total is below `listTokens`.
        let server_tools = catalog
            .iter_tools(self.get_allowed_tools())
            .filter(|tool| tool.builtin().is_none() || tool.server() == CALC);
        let extended_list = &list | &catalog.build_set(server_tools);
        let token_count = TokenCost::from_tools(catalog.iter_tools(&extended_list)).tokens;
        if token_count < catalog.config.settings.thresholds.list { extended_list } else { list }
    }

    /// Returns the principal's grants at this endpoint, before `token_scopes` restrict them.
    fn compute_granted_tools(&self) -> ToolSet {
        let mut granted = self.match_patterns(&self.patterns);
        if let Some(project) = &self.project {
            granted &= self.catalog.build_server_set(project.list_attached_servers());
            granted |= self.catalog.build_server_set(project.list_ungated_servers());
        }
        &granted & &self.compute_org_tools()
    }

    fn compute_scope_tools(&self, scope: &str) -> ToolSet {
        match self.catalog.config.settings.scopes.get(scope) {
            Some(patterns) => self.match_patterns(patterns),
            None if scope == UNRESTRICTED_SCOPE => self.catalog.build_full_set(),
            None => self.catalog.build_set([]),
        }
    }

    fn match_patterns(&self, patterns: &[String]) -> ToolSet {
        self.catalog
            .build_set(patterns.iter().flat_map(|pattern| self.catalog.match_pattern(pattern)))
    }

    fn select_builtins(&self, predicate: impl Fn(&Tool) -> bool) -> ToolSet {
        self.catalog.build_set(self.catalog.builtins().iter().filter(|tool| predicate(tool)))
    }
}
