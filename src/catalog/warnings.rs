//! Finds names in the config that match nothing. An unmatched grant is only a warning, but an
//! unmatched restriction is an error.

use wildmatch::WildMatch;

use super::{Catalog, Tool, UriTemplate, filter, names};
use crate::config::PathSegment::{Index, Key};
use crate::config::{Diagnostic, Diagnostics, PathSegment, Pin, ServerConfig, UNGATED_GLOBAL};
use crate::json::eq_ignore_case;
use crate::text::did_you_mean;

impl Catalog {
    pub(crate) fn list_warnings(&self) -> Vec<Diagnostic> {
        let settings = &self.config.settings;
        let mut warnings = Vec::new();
        for (section, groups) in [("scopes", &settings.scopes), ("packs", &settings.packs)] {
            for (name, patterns) in groups {
                warnings.extend(self.find_unmatched_patterns(&[Key(section), Key(name)], patterns));
            }
        }
        for (index, principal) in settings.principals.iter().enumerate() {
            let path = |key| [Key("principals"), Index(index), Key(key)];
            warnings.extend(self.find_unmatched_patterns(&path("allow"), &principal.allow));
            for pack in principal.list.iter().flatten().filter(|pack| self.get_pack(pack).is_none())
            {
                let hint = did_you_mean(pack, self.pack_names());
                warnings.push(
                    self.config.create_diagnostic(
                        &path("list"),
                        format!("there is no pack `{pack}`{hint}"),
                    ),
                );
            }
        }
        warnings.extend(self.find_unmatched_overrides(false));
        warnings.extend(self.find_unmatched_filters());
        warnings.extend(self.find_unmatched_bindings());
        warnings.extend(self.find_ungated_credentials());
        warnings
    }

    /// Fails if a pattern of a rule or limit, or a `readOnly` override, matches nothing, since a
    /// misspelled name would silently leave a tool ungoverned.
    pub(crate) fn check_rules(&self) -> Result<(), Diagnostics> {
        let settings = &self.config.settings;
        let mut errors = Diagnostics::default();
        for (index, rule) in settings.rules.iter().enumerate() {
            let path = [Key("rules"), Index(index), Key("tools")];
            errors.extend(self.find_unmatched_patterns(&path, &rule.tools));
        }
        for (principal_index, principal) in settings.principals.iter().enumerate() {
            for (index, limit) in principal.limits.iter().enumerate() {
                let path = [
                    Key("principals"),
                    Index(principal_index),
                    Key("limits"),
                    Index(index),
                    Key("tools"),
                ];
                errors.extend(self.find_unmatched_patterns(&path, &limit.tools));
            }
        }
        errors.extend(self.find_unmatched_overrides(true));
        errors.into_result()
    }

    /// Yields the enabled servers that are not in the lockfile.
    pub(crate) fn list_unlocked_servers(&self) -> impl Iterator<Item = &str> {
        let config = &*self.config;
        let servers = config.settings.list_enabled_servers();
        servers.map(|(name, _)| name).filter(|&name| !config.lockfile.servers().contains_key(name))
    }

    /// Reports servers with credentials in `ungated-global`, where no grant is required.
    fn find_ungated_credentials(&self) -> Vec<Diagnostic> {
        let settings = &self.config.settings;
        let mut diagnostics = Vec::new();
        let Some(global) = settings.projects.get(UNGATED_GLOBAL) else { return diagnostics };
        for name in &global.servers {
            if settings.mcp_servers.get(name).is_some_and(ServerConfig::has_credentials) {
                let message = format!(
                    "`{name}` carries credentials, and here every principal may use it, whatever its `allow`"
                );
                diagnostics.push(
                    self.config.create_diagnostic(&[Key("projects"), Key(UNGATED_GLOBAL)], message),
                );
            }
        }
        diagnostics
    }

    /// Reports keys of a server's `tools` that name no pinned tool. `sets_read_only` selects the
    /// overrides with or without `readOnly`.
    fn find_unmatched_overrides(&self, sets_read_only: bool) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (name, server) in self.list_locked_servers() {
            let list_tools = || self.get_pinned_tools(name).iter().map(|pin| &*pin.name);
            for (key, overrides) in &server.tools {
                if overrides.read_only.is_some() == sets_read_only
                    && !list_tools().any(|tool| tool == key)
                {
                    diagnostics.push(self.config.create_diagnostic(
                        &[Key("mcpServers"), Key(name), Key("tools"), Key(key)],
                        format!("`{name}` has no tool `{key}`{}", did_you_mean(key, list_tools())),
                    ));
                }
            }
        }
        diagnostics
    }

    /// Reports items of a server's `includeTools` and `excludeTools` that match no pinned tool.
    fn find_unmatched_filters(&self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (name, server) in self.list_locked_servers() {
            let list_tools = || self.get_pinned_tools(name).iter().map(|pin| &*pin.name);
            let included =
                server.include_tools.iter().flatten().filter(|pattern| {
                    !list_tools().any(|tool| WildMatch::new(pattern).matches(tool))
                });
            let excluded = server.exclude_tools.iter().filter(|pattern| {
                !list_tools().any(|tool| filter::matches_exclusion(name, pattern, tool))
            });
            let unmatched = included
                .map(|pattern| ("includeTools", pattern))
                .chain(excluded.map(|pattern| ("excludeTools", pattern)));
            for (key, pattern) in unmatched {
                let hint = did_you_mean(pattern, list_tools());
                diagnostics.push(self.config.create_diagnostic(
                    &[Key("mcpServers"), Key(name), Key(key)],
                    format!("`{pattern}` in `{key}` matches no tool of `{name}`{hint}"),
                ));
            }
        }
        diagnostics
    }

    /// Reports keys of a server's `bind` that no tool, prompt or resource template takes.
    fn find_unmatched_bindings(&self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (name, server) in self.list_locked_servers() {
            let is_used = |key: &str| {
                let prompts =
                    self.prompts_and_resources().iter().filter(|entry| entry.server() == name);
                let templates = self.parse_uri_templates(name);
                let mut variables = templates.iter().flat_map(UriTemplate::list_variables);
                variables.any(|variable| eq_ignore_case(variable, key))
                    || self.get_server_tools(name).iter().chain(prompts).any(|tool| {
                        tool.get_bound_arguments().is_ok_and(|bound| {
                            bound.iter().any(|(name, _)| eq_ignore_case(name, key))
                        }) || tool.get_route().is_some_and(|route| route.has_input(key))
                    })
            };
            for key in server.bind.keys().filter(|key| !is_used(key)) {
                diagnostics.push(self.config.create_diagnostic(
                    &[Key("mcpServers"), Key(name), Key("bind"), Key(key)],
                    format!("no tool of `{name}` takes the argument `{key}`, so nothing is bound"),
                ));
            }
        }
        diagnostics
    }

    fn list_locked_servers(&self) -> impl Iterator<Item = (&str, &ServerConfig)> {
        self.config
            .settings
            .list_enabled_servers()
            .filter(|(name, _)| self.get_pinned_server(name).is_some())
    }

    fn find_unmatched_patterns(
        &self,
        path: &[PathSegment<'_>],
        patterns: &[String],
    ) -> Vec<Diagnostic> {
        let unmatched = patterns.iter().enumerate().filter(|(_, pattern)| {
            self.match_pattern(pattern).is_empty() && !self.names_unserved_tool(pattern)
        });
        unmatched
            .map(|(index, pattern)| {
                let message =
                    format!("`{pattern}` matches no tool{}", self.suggest_correction(pattern));
                self.config.create_diagnostic(&[path, &[Index(index)]].concat(), message)
            })
            .collect()
    }

    fn suggest_correction(&self, pattern: &str) -> String {
        match pattern.split_once(':') {
            Some((server, tool)) if self.servers.contains_key(server) => {
                did_you_mean(tool, self.get_server_tools(server).iter().map(Tool::original_name))
            }
            _ if let Some(server) = self.list_unlocked_servers().next() => {
                format!("; if it is a tool of `{server}`, run `governed-mcp lock`")
            }
            Some((server, _)) => did_you_mean(server, self.servers.keys().map(|name| &**name)),
            None if self.servers.contains_key(pattern) => {
                format!("; for the whole server write `{pattern}:*`")
            }
            None => did_you_mean(pattern, self.tools().iter().map(|tool| &*tool.name)),
        }
    }

    /// Includes the tools that the server's filters exclude.
    fn get_pinned_tools(&self, server: &str) -> &[Pin<'_>] {
        self.get_pinned_server(server).map_or(&[], |pinned| &pinned.tools)
    }

    /// Whether `pattern` names a server that is disabled or not locked, or a tool that is excluded.
    /// Such a tool cannot be called, so an unmatched rule for it is harmless.
    fn names_unserved_tool(&self, pattern: &str) -> bool {
        self.config.settings.mcp_servers.iter().any(|(server, config)| {
            let prefix = names::format_prefix(config.prefix.as_deref().unwrap_or(server));
            let tool_pattern = match pattern.split_once(':') {
                Some((named, tool)) => (named == server).then_some(tool),
                None if prefix.is_empty() => None,
                None => pattern.strip_prefix(&prefix),
            };
            let Some(glob) = tool_pattern.map(WildMatch::new) else { return false };
            config.disabled
                || self.get_pinned_server(server).is_none()
                || self.get_pinned_tools(server).iter().any(|pin| {
                    glob.matches(&pin.name) && filter::is_excluded(server, config, &pin.name)
                })
        })
    }
}
