//! The part of the config that one organisation may read. With one organisation, that is all of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Catalog, Tool};
use crate::config::{RuleConfig, Settings};

#[derive(Clone, Copy, Debug)]
pub(crate) struct OrganisationConfig<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    org: &'a str,
    is_only_org: bool,
}

impl<'a> OrganisationConfig<'a> {
    pub(crate) fn new(catalog: &'a Catalog, org: &'a str) -> Self {
        let settings = &catalog.config.settings;
        let is_only_org = settings.principals.iter().all(|principal| principal.org_id == org);
        Self { catalog, settings, org, is_only_org }
    }

    /// Returns the built-in scopes, the scopes of this organisation's principals, and the unassigned
    /// scopes that are not specific to other organisations.
    pub(crate) fn list_scopes(self) -> BTreeMap<&'a str, Vec<&'a str>> {
        let mut scopes = BTreeMap::new();
        for (name, patterns) in &self.settings.scopes {
            let grantees =
                self.settings.principals.iter().filter(|grantee| grantee.scopes.contains(name));
            let grantee_orgs: Vec<_> = grantees.map(|grantee| grantee.org_id.as_str()).collect();
            let is_visible = self.is_only_org
                || self.catalog.config.builtin_scopes.contains(name)
                || grantee_orgs.contains(&self.org)
                || (grantee_orgs.is_empty() && !self.is_foreign_group(patterns));
            if is_visible {
                scopes.insert(name.as_str(), self.list_visible_patterns(patterns));
            }
        }
        scopes
    }

    /// Another organisation's rule is `null`, so that `rules[N]` in a ledger record keeps its index.
    pub(crate) fn list_rules(self) -> Vec<Value> {
        self.settings.rules.iter().map(|rule| self.describe_rule(rule)).collect()
    }

    pub(crate) fn get_jwt(self) -> Value {
        let mut jwt = json!(self.settings.jwt);
        if let Some(Value::Object(groups)) = jwt.get_mut("groups") {
            groups.retain(|_, id| id.as_str().is_some_and(|id| self.has_principal(id)));
        }
        jwt
    }

    /// Returns `None` if `rule` has no condition or this organisation may not read it.
    pub(crate) fn get_condition(self, rule: &RuleConfig) -> Option<&str> {
        rule.when.as_deref().filter(|condition| self.is_readable(condition))
    }

    /// The config does not list every subject or minted identity, so an expression that reads
    /// `principal` may contain only strings that are known to belong to this organisation.
    fn is_readable(self, expression: &str) -> bool {
        if self.is_only_org {
            return true;
        }
        let mut strings = expression.split(['"', '\'']).skip(1).step_by(2);
        if expression.contains("principal") {
            return strings.all(|string| {
                [self.org, "agent", "human"].contains(&string) || self.has_principal(string)
            });
        }
        !strings.any(|string| self.is_foreign_name(string))
    }

    /// Whether `name` is that of another organisation, or of a principal or server of one.
    fn is_foreign_name(self, name: &str) -> bool {
        let mut others = self.settings.principals.iter().filter(|other| other.org_id != self.org);
        others.any(|other| other.id == name || other.org_id == name)
            || self
                .settings
                .mcp_servers
                .get(name)
                .is_some_and(|server| !server.is_available_to(self.org))
    }

    pub(crate) fn list_approvers(self, rule: &RuleConfig) -> Option<Vec<String>> {
        let org_approvers = rule.approvers.as_ref()?.iter().filter(|id| self.has_principal(id));
        Some(org_approvers.cloned().collect())
    }

    pub(super) fn list_pack_names(self) -> impl Iterator<Item = &'a str> {
        self.catalog.pack_names().filter(move |&name| {
            self.settings.packs.get(name).is_none_or(|patterns| !self.is_foreign_group(patterns))
        })
    }

    /// Whether the `patterns` of a scope or pack refer to servers of other organisations only.
    fn is_foreign_group(self, patterns: &[String]) -> bool {
        if self.is_only_org {
            return false;
        }
        let tools = patterns.iter().flat_map(|pattern| self.catalog.match_pattern(pattern));
        let (org_tools, foreign_tools): (Vec<_>, Vec<_>) =
            tools.filter(|tool| tool.builtin().is_none()).partition(|tool| self.has_tool(tool));
        org_tools.is_empty()
            && (!foreign_tools.is_empty() || self.list_visible_patterns(patterns).is_empty())
    }

    pub(super) fn is_withheld(self, rule: &RuleConfig) -> bool {
        let price = rule.spend.iter().map(|price| &price.amount_cents);
        !rule.when.iter().chain(price).all(|expression| self.is_readable(expression))
    }

    fn describe_rule(self, rule: &RuleConfig) -> Value {
        let tools = self.list_visible_patterns(&rule.tools);
        if tools.is_empty() {
            return Value::Null;
        }
        if self.is_withheld(rule) {
            return json!({ "tools": tools, "mode": rule.mode, "withheld": true });
        }
        let mut description = json!(rule);
        if let Value::Object(members) = &mut description {
            members.insert("tools".to_owned(), json!(tools));
            members
                .extend(self.list_approvers(rule).map(|ids| ("approvers".to_owned(), json!(ids))));
        }
        description
    }

    fn list_visible_patterns(self, patterns: &[String]) -> Vec<&str> {
        let is_visible = |pattern: &&str| {
            self.is_only_org
                || self.names_org_server(pattern)
                || self.catalog.match_pattern(pattern).into_iter().any(|tool| self.has_tool(tool))
        };
        patterns.iter().map(String::as_str).filter(is_visible).collect()
    }

    /// Whether `pattern` names a server of this organisation. That server may be disabled or not yet
    /// locked, and so have no tool to match.
    fn names_org_server(self, pattern: &str) -> bool {
        let servers = &self.settings.mcp_servers;
        if let Some((name, _)) = pattern.split_once(':') {
            return servers.get(name).is_some_and(|server| server.is_available_to(self.org));
        }
        // Servers can share a prefix, and then the pattern may be about another organisation's.
        let mut candidates = servers.iter().filter(|(name, server)| {
            let prefix = server.prefix.as_deref().unwrap_or(name);
            pattern.strip_prefix(prefix).is_some_and(|rest| rest.starts_with("__"))
        });
        candidates.clone().next().is_some()
            && candidates.all(|(_, server)| server.is_available_to(self.org))
    }

    fn has_tool(self, tool: &Tool) -> bool {
        tool.builtin().is_some() || self.settings.is_server_available(tool.server(), self.org)
    }

    fn has_principal(self, id: &str) -> bool {
        self.settings.list_org_principals(self.org).any(|principal| principal.id == id)
    }
}
