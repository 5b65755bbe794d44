//! Prompts, resources and resource templates. Their entries follow the tools in the catalog, and are
//! never part of a tool list.

use std::cmp::Reverse;

use serde_json::value::RawValue;

use super::definition::{self, ListingOptions};
use super::{Access, Catalog, Tool, UriTemplate};
use crate::config::{LockfileError, Section};

impl Catalog {
    /// Finds the entry that controls access to the definition `name` in `section` of `server`.
    pub(crate) fn find_entry(&self, server: &str, section: Section, name: &str) -> Option<&Tool> {
        let is_match = |entry: &&Tool| {
            entry.section() == section
                && entry.server() == server
                && (section == Section::Templates || entry.original_name() == name)
        };
        self.get_server_tools(server).iter().chain(self.prompts_and_resources()).find(is_match)
    }

    pub(crate) fn parse_uri_templates(&self, server: &str) -> Vec<UriTemplate<'_>> {
        let pins = self.get_pinned_server(server).into_iter().flat_map(|pinned| &pinned.templates);
        pins.map(|pin| UriTemplate::parse(&pin.name)).collect()
    }

    pub(crate) fn list_templates(
        &self,
        server: &str,
    ) -> impl Iterator<Item = Result<Box<RawValue>, LockfileError>> {
        self.get_pinned_server(server).into_iter().flat_map(|pinned| &pinned.templates).map(
            move |pin| {
                let pinned = definition::read_pinned(
                    &self.config.lockfile,
                    server,
                    Section::Templates,
                    pin,
                )?;
                Ok(definition::build_listed(Section::Templates, &pinned, ListingOptions::default()))
            },
        )
    }

    /// Yields a message for each definition that is missing from the lockfile or differs from its pin.
    pub(crate) fn list_integrity_errors(&self) -> impl Iterator<Item = String> {
        let defined = self.entries.iter().filter(|entry| entry.section() != Section::Templates);
        let templates = self.servers.keys().flat_map(|server| self.list_templates(server));
        let errors = defined
            .filter_map(|entry| entry.get_definition().err())
            .chain(templates.filter_map(Result::err));
        let errors: Vec<_> = self
            .config
            .lockfile
            .check_definitions()
            .map_or_else(|error| vec![error], |()| errors.collect());
        errors.into_iter().map(|error| error.to_string())
    }
}

impl Access {
    pub(crate) fn list_prompts(&self) -> impl Iterator<Item = &Tool> {
        self.list_allowed_entries(Section::Prompts)
    }

    /// Yields one entry for each server whose resources the caller may read.
    pub(crate) fn list_resource_servers(&self) -> impl Iterator<Item = &Tool> {
        self.list_allowed_entries(Section::Templates)
    }

    /// Returns the servers that may have `uri`, in descending order of their longest matching prefix.
    pub(crate) fn find_resource_servers(&self, uri: &str) -> Vec<&Tool> {
        let measure_prefix = |entry: &Tool| {
            let pinned = self.catalog.get_pinned_server(entry.server())?;
            let templates = pinned.templates.iter().filter_map(|pin| pin.name.split('{').next());
            let known_prefixes =
                templates.chain(pinned.resources.iter().flatten().map(String::as_str));
            let prefixes = known_prefixes
                .flat_map(|prefix| [prefix, prefix.split_inclusive(':').next().unwrap_or(prefix)]);
            prefixes.filter(|prefix| uri.starts_with(prefix)).map(str::len).max()
        };
        let mut ranked: Vec<_> = self
            .list_resource_servers()
            .map(|entry| (Reverse(measure_prefix(entry)), entry))
            .collect();
        ranked.sort_by_key(|&(prefix_length, _)| prefix_length);
        // A `uri` that matches no prefix is routed only if there is a single server.
        let is_only_server = ranked.len() == 1;
        ranked
            .into_iter()
            .filter(|(prefix_length, _)| is_only_server || prefix_length.0.is_some())
            .map(|(_, entry)| entry)
            .collect()
    }

    fn list_allowed_entries(&self, section: Section) -> impl Iterator<Item = &Tool> {
        self.catalog
            .prompts_and_resources()
            .iter()
            .filter(move |entry| entry.section() == section && self.is_allowed(entry))
    }
}
