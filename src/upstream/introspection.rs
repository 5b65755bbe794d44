//! Fetches a server's current definitions, and compares them with the lockfile.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bytes::Bytes;
use http::Method;
use serde_json::value::RawValue;

use super::mcp::{McpServer, OutgoingRequest};
use super::server::ServerKind;
use super::{Reply, Server, UpstreamConfigError, UpstreamContext, UpstreamError, openapi};
use crate::catalog::{self, ParamHeader};
use crate::config::{Pin, PinnedServer, Section};
use crate::json::{self, Object};
use crate::protocol::{RpcError, RpcErrorCode};
use crate::text::truncate_name;

const MAX_PAGES: usize = 2_000;
const MAX_RESOURCE_PREFIXES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct ServerDefinitions {
    pub(crate) pinned: PinnedServer<'static>,
    pub(crate) definitions: BTreeMap<String, Box<RawValue>>,
    /// One message for each definition that was omitted.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeKind {
    Added,
    Changed,
    Removed,
}

/// One definition that differs from the lockfile.
#[derive(Debug)]
pub(crate) struct Drift<'a> {
    pub(crate) kind: ChangeKind,
    pub(crate) section: Section,
    pub(crate) pin: &'a Pin<'a>,
}

impl Server {
    /// Returns all of the server's definitions or an error, never a partial result.
    pub(crate) async fn fetch_definitions(
        &self,
        context: &UpstreamContext,
    ) -> Result<ServerDefinitions, UpstreamError> {
        let config = context.config.settings.mcp_servers.get(&self.name);
        let config = config.ok_or_else(|| {
            UpstreamError::Misconfigured(UpstreamConfigError::NotConfigured.to_string())
        })?;
        let mut fetched = ServerDefinitions::default();
        fetched.pinned.address_digest = Some(config.compute_address_digest());
        match &self.kind {
            ServerKind::Mcp(server) => self.fetch_mcp_definitions(server, &mut fetched).await?,
            ServerKind::OpenApi(endpoint) => {
                let load = openapi::load_document(config, context, endpoint);
                let document = self.run_internal_request(load).await?;
                let tools = openapi::build_tools(&document, &mut fetched.warnings);
                fetched.pinned.tools = fetched.pin_definitions(Section::Tools, tools)?;
            }
        }
        Ok(fetched)
    }

    /// A serverless function has no access to an API's OpenAPI document.
    pub(crate) fn can_fetch_definitions(&self, context: &UpstreamContext) -> bool {
        context.is_local || matches!(self.kind, ServerKind::Mcp(_))
    }

    /// Checks that an API responds, which loading its OpenAPI document does not show.
    pub(crate) async fn check_reachable(&self) -> Result<(), UpstreamError> {
        if let ServerKind::OpenApi(endpoint) = &self.kind {
            let request = endpoint.send(Method::HEAD, &endpoint.uri, |_| {}, Bytes::new());
            self.run_internal_request(request).await?;
        }
        Ok(())
    }

    async fn fetch_mcp_definitions(
        &self,
        server: &McpServer,
        fetched: &mut ServerDefinitions,
    ) -> Result<(), UpstreamError> {
        let handshake = self.run_internal_request(server.negotiate_protocol()).await?;
        let has_capability = |name| handshake.capabilities.get(name).is_some();
        fetched.pinned.protocol = Some(handshake.revision);
        fetched.pinned.sse = handshake.is_sse;
        fetched.pinned.completes = has_capability("completions");

        let mut tools = self.fetch_list(server, "tools/list", "tools", MAX_PAGES).await?;
        tools.retain(|tool| {
            let Err(error) = ParamHeader::parse_all(tool) else { return true };
            let name = get_text_member(tool, "name").unwrap_or_default();
            fetched.warnings.push(format!("`{name}` is left out: {error}"));
            false
        });
        fetched.pinned.tools = fetched.pin_definitions(Section::Tools, tools)?;
        if has_capability("prompts") {
            let prompts = self.fetch_list(server, "prompts/list", "prompts", MAX_PAGES).await?;
            fetched.pinned.prompts = fetched.pin_definitions(Section::Prompts, prompts)?;
        }
        if has_capability("resources") {
            let templates = self
                .fetch_list(server, "resources/templates/list", "resourceTemplates", MAX_PAGES)
                .await?;
            fetched.pinned.templates = fetched.pin_definitions(Section::Templates, templates)?;
            let resources = self.fetch_list(server, "resources/list", "resources", 1).await?;
            fetched.pinned.resources = Some(list_uri_prefixes(&resources));
        }
        Ok(())
    }

    /// Returns the items under `key` in the first `max_pages` pages, or none if the server does
    /// not implement `method`.
    async fn fetch_list(
        &self,
        server: &McpServer,
        method: &'static str,
        key: &str,
        max_pages: usize,
    ) -> Result<Vec<Box<RawValue>>, UpstreamError> {
        let mut items = Vec::new();
        let mut seen_cursors = HashSet::new();
        let mut params = Object::default();
        while seen_cursors.len() < max_pages {
            let fetch_page = async {
                let request = OutgoingRequest::for_gateway(method, params.clone());
                let reply = server.send_request(&request).await?;
                if seen_cursors.is_empty() && is_method_not_found(&reply) {
                    return Ok(None);
                }
                reply.into_result().map(Some)
            };
            let Some(page) = self.run_internal_request(fetch_page).await? else { return Ok(items) };
            let page_items: Option<Vec<_>> = page.get_as(key).ok().flatten();
            items.extend(
                page_items.ok_or(UpstreamError::Malformed("a page of a list has no items"))?,
            );
            let Some(cursor) = page.get_str("nextCursor").filter(|cursor| !cursor.is_empty())
            else {
                return Ok(items);
            };
            params.set("cursor", json::to_raw(&cursor));
            if !seen_cursors.insert(cursor.into_owned()) {
                return Err(UpstreamError::Malformed("a list repeats a cursor"));
            }
        }
        if max_pages == MAX_PAGES {
            return Err(UpstreamError::Malformed("a list has no last page"));
        }
        Ok(items)
    }
}

impl ServerDefinitions {
    /// Sorts pins by their index in `earlier`, so that upstream ordering does not change the lockfile.
    pub(crate) fn preserve_order(&mut self, earlier: &PinnedServer<'_>) {
        let PinnedServer { tools, prompts, templates, .. } = &mut self.pinned;
        for (section, pins) in Section::ALL.into_iter().zip([tools, prompts, templates]) {
            let indexes: BTreeMap<_, _> =
                earlier.get_pins(section).iter().map(|pin| &pin.name).zip(0..).collect();
            pins.sort_by_key(|pin| indexes.get(&pin.name).copied().unwrap_or(usize::MAX));
        }
    }

    pub(crate) fn list_drift<'a>(
        &'a self,
        earlier: Option<&'a PinnedServer<'a>>,
    ) -> Vec<Drift<'a>> {
        let mut drift = Vec::new();
        for section in Section::ALL {
            let earlier_pins = earlier.into_iter().flat_map(|earlier| earlier.get_pins(section));
            let mut earlier_pins: BTreeMap<_, _> =
                earlier_pins.map(|pin| (&pin.name, pin)).collect();
            for pin in self.pinned.get_pins(section) {
                let kind = match earlier_pins.remove(&pin.name) {
                    None => ChangeKind::Added,
                    Some(earlier_pin) if earlier_pin.sha256 != pin.sha256 => ChangeKind::Changed,
                    Some(_) => continue,
                };
                drift.push(Drift { kind, section, pin });
            }
            for pin in earlier_pins.into_values() {
                drift.push(Drift { kind: ChangeKind::Removed, section, pin });
            }
        }
        drift
    }

    /// Stores `definitions`, and returns their pins.
    fn pin_definitions(
        &mut self,
        section: Section,
        definitions: Vec<Box<RawValue>>,
    ) -> Result<Vec<Pin<'static>>, UpstreamError> {
        let build_error = |reason: &str| {
            UpstreamError::Misconfigured(format!(
                "it lists a definition that cannot be pinned: {reason}"
            ))
        };
        let mut pins = Vec::new();
        for definition in definitions {
            json::check_strict(definition.get())
                .map_err(|error| build_error(&error.to_string()))?;
            let pin = catalog::create_pin(section, &json::to_compact(definition.get()))
                .ok_or_else(|| build_error("it has no name"))?;
            if self.definitions.insert(section.format_key(&pin.name), definition).is_some() {
                return Err(build_error(&format!("`{}` appears twice", truncate_name(&pin.name))));
            }
            pins.push(pin);
        }
        Ok(pins)
    }
}

fn is_method_not_found(reply: &Reply) -> bool {
    let Reply::Error(error) = reply else { return false };
    RpcError::parse(error).is_some_and(|error| error.code == RpcErrorCode::METHOD_NOT_FOUND)
}

fn get_text_member(object: &RawValue, key: &str) -> Option<String> {
    Some(Object::parse(object.get()).ok()?.get_str(key)?.into_owned())
}

/// Returns the scheme and host of each resource's URI, which suffice for routing.
fn list_uri_prefixes(resources: &[Box<RawValue>]) -> BTreeSet<String> {
    let uris = resources.iter().filter_map(|resource| get_text_member(resource, "uri"));
    let prefixes: BTreeSet<_> = uris.filter_map(|uri| get_uri_prefix(&uri)).collect();
    prefixes.into_iter().take(MAX_RESOURCE_PREFIXES).collect()
}

fn get_uri_prefix(uri: &str) -> Option<String> {
    let (scheme, rest) = uri.split_once(':')?;
    Some(match rest.strip_prefix("//").and_then(|rest| rest.split_once('/')) {
        Some((host, _)) if !host.contains('@') => format!("{scheme}://{host}/"),
        _ => format!("{scheme}:"),
    })
}
