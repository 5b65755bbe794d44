//! Builds the catalog's index from a config. It reads no tool definition.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use once_cell::sync::OnceCell;

use super::builtin::BuiltinTool;
use super::pattern::RESOURCES;
use super::provider::{Provider, UpstreamServer, UpstreamTool};
use super::{BuiltinSpec, Catalog, OrganisationConfig, Project, Tool, filter, names};
use crate::config::{
    CALC, Config, ConfigError, Diagnostic, Diagnostics, Mode, PathSegment, Section,
};

impl Catalog {
    /// The id of a built-in tool is its index in `builtins`.
    pub(crate) fn new(
        config: Arc<Config>,
        builtins: &[&'static BuiltinSpec],
    ) -> Result<Self, ConfigError> {
        let settings = &config.settings;
        let pin_count: usize =
            config.lockfile.servers().values().map(|server| server.tools.len()).sum();
        let builtin_packs = builtins.iter().map(|spec| spec.pack);
        let server_packs = settings.list_enabled_servers().map(|(name, _)| name);
        let configured_packs = settings.packs.keys().map(String::as_str);
        let pack_names = builtin_packs.chain(server_packs).chain(configured_packs);
        let servers = UpstreamServer::list_enabled(&config);
        let mut catalog = Self {
            entries: Vec::with_capacity(pin_count + builtins.len()),
            builtin_count: builtins.len(),
            tool_count: 0,
            tools_by_rule: Vec::new(),
            ids_by_name: HashMap::with_capacity(pin_count + 2 * builtins.len()),
            tool_digests: OnceCell::new(),
            servers: BTreeMap::new(),
            packs: pack_names.map(|name| (name.into(), OnceCell::new())).collect(),
            projects: Project::list_all(&config),
            config,
        };
        for spec in builtins {
            catalog.add_builtin(spec)?;
        }
        for server in &servers {
            catalog.add_tools(server).map_err(Diagnostics::from)?;
        }
        catalog.tool_count = catalog.entries.len();
        for server in &servers {
            catalog.add_prompts_and_resources(server);
        }
        catalog.index_rules();
        Ok(catalog)
    }

    fn add_builtin(&mut self, spec: &'static BuiltinSpec) -> Result<(), Diagnostics> {
        let id = self.entries.len();
        if spec.pack == CALC {
            self.servers.insert(CALC.into(), id..id + 1);
        }
        let dotted_name = spec.format_dotted_name();
        let name = if self.config.settings.uses_dotted_names() { &dotted_name } else { spec.name };
        let builtin = BuiltinTool::new(spec, self.config.source.embedded)?;
        self.entries.push(Tool::new(id, name.into(), Provider::Builtin(Box::new(builtin))));
        self.ids_by_name.extend([(spec.name.into(), id), (dotted_name.into(), id)]);
        Ok(())
    }

    fn add_tools(&mut self, upstream: &Arc<UpstreamServer>) -> Result<(), Diagnostic> {
        let server = upstream.name();
        let config = upstream.config();
        let path = [PathSegment::Key("mcpServers"), PathSegment::Key(server)];
        let pins = upstream.get_pins(Section::Tools);
        let default_names = names::build_listed_names(upstream.get_prefix(), pins);
        let first_id = self.entries.len();
        for (pin_index, (pin, default_name)) in pins.iter().zip(default_names).enumerate() {
            if filter::is_excluded(server, config, &pin.name) {
                continue;
            }
            let id = self.entries.len();
            let overrides = config.tools.get(&*pin.name);
            let alias = overrides.and_then(|tool| tool.alias.as_deref());
            if alias.is_some_and(|alias| !names::is_valid(alias)) {
                let message = format!(
                    "the alias of `{}` takes 1 to 64 letters, digits, `_` and `-`",
                    pin.name
                );
                return Err(self.config.create_diagnostic(&path, message));
            }
            let (name, replaced_name) = match alias {
                Some(alias) => (alias.into(), Some(default_name)),
                None => (default_name, None),
            };
            if let Some(other_id) = self.ids_by_name.insert(name.clone(), id) {
                let other = self.entries.get(other_id).map_or(server, Tool::server);
                let message = format!(
                    "`{server}` and `{other}` both have a tool named `{name}`; give `{server}` another `prefix`, or the tool an alias"
                );
                return Err(self.config.create_diagnostic(&path, message));
            }
            // The default name still resolves, except with an empty `prefix`, where the alias may
            // exist to avoid a collision on that name.
            if let Some(replaced_name) = replaced_name
                && config.prefix.as_deref() != Some("")
            {
                self.ids_by_name.entry(replaced_name).or_insert(id);
            }
            let read_only_override = overrides.and_then(|tool| tool.read_only);
            let tool = UpstreamTool::new(upstream, Section::Tools, pin_index, read_only_override);
            self.entries.push(Tool::new(id, name, Provider::Upstream(tool)));
        }
        self.servers.insert(server.into(), first_id..self.entries.len());
        Ok(())
    }

    fn add_prompts_and_resources(&mut self, upstream: &Arc<UpstreamServer>) {
        let mut add_entry = |name, section, pin_index| {
            let provider =
                Provider::Upstream(UpstreamTool::new(upstream, section, pin_index, None));
            self.entries.push(Tool::new(self.entries.len(), name, provider));
        };
        let prompts = upstream.get_pins(Section::Prompts);
        let prompt_names = names::build_listed_names(upstream.get_prefix(), prompts);
        for (pin_index, name) in prompt_names.into_iter().enumerate() {
            add_entry(name, Section::Prompts, pin_index);
        }
        if upstream.has_resources() {
            add_entry(format!("{}:{RESOURCES}", upstream.name()).into(), Section::Templates, 0);
        }
    }

    /// Records the tools that each rule matches, and on each tool the rules that may require approval.
    fn index_rules(&mut self) {
        let rules = &self.config.settings.rules;
        self.tools_by_rule =
            rules.iter().map(|rule| self.find_governed_tools(&rule.tools)).collect();
        let orgs = self.config.settings.list_orgs();
        // The tools that an earlier unconditional rule matches. No later rule applies to them.
        let mut decided_tools = self.build_set([]);
        for (rule, tools) in rules.iter().zip(&self.tools_by_rule) {
            if rule.mode == Mode::Required {
                // All organisations read the same tool description, so it omits the `policy` of a
                // rule that is withheld from any of them.
                let is_private = orgs.len() > 1
                    && orgs.iter().any(|org| OrganisationConfig::new(self, org).is_withheld(rule));
                let policy = if is_private { None } else { rule.policy.as_deref().map(Arc::from) };
                for id in tools.difference(&decided_tools) {
                    if let Some(tool) = self.entries.get_mut(id) {
                        tool.approval_policies.push(policy.clone());
                    }
                }
            }
            if rule.when.is_none() {
                decided_tools |= tools;
            }
        }
    }
}
