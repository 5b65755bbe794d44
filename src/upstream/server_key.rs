//! Decides whether a server is unchanged between two versions of the config.

use std::collections::BTreeMap;
use std::time::Duration;

use super::redact::{RuleSource, list_rule_sources};
use crate::config::{Config, Template};
use crate::crypto::Sha256Digest;
use crate::protocol::Revision;

/// Everything that `Server::new` reads from a server's config entry and lockfile entry. Settings
/// that only the catalog or the policy reads, such as `prefix`, do not restart a server.
#[derive(Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent setting")]
pub(super) struct ServerKey<'a> {
    url: Option<Sha256Digest>,
    headers: Vec<(&'a str, Sha256Digest)>,
    allow_http: bool,
    is_openapi: bool,
    command: Option<Sha256Digest>,
    args: Vec<Sha256Digest>,
    env: Vec<(&'a str, Sha256Digest)>,
    cwd: Option<Sha256Digest>,
    is_shared: bool,
    exposes_gateway_files: bool,
    idle_timeout_ms: Option<u64>,
    timeout: Duration,
    redaction_rules: Vec<RuleSource>,
    pinned_revision: Option<Revision>,
    is_pinned_to_sse: bool,
}

impl<'a> ServerKey<'a> {
    /// Returns `None` if `config` has no server called `name`.
    pub(super) fn new(config: &'a Config, name: &str) -> Option<Self> {
        let server = config.settings.mcp_servers.get(name)?;
        let pinned = config.lockfile.servers().get(name);
        Some(Self {
            url: server.url.as_ref().map(Template::digest),
            headers: list_digests(&server.headers),
            allow_http: server.allow_http,
            is_openapi: server.openapi.is_some(),
            command: server.command.as_ref().map(Template::digest),
            args: server.args.iter().map(Template::digest).collect(),
            env: list_digests(&server.env),
            cwd: server.cwd.as_ref().map(Template::digest),
            is_shared: server.shared,
            exposes_gateway_files: server.expose_gateway_files,
            idle_timeout_ms: server.idle_timeout_ms,
            timeout: server.timeout(),
            redaction_rules: list_rule_sources(&server.redact),
            pinned_revision: pinned.and_then(|pinned| pinned.protocol),
            is_pinned_to_sse: pinned.is_some_and(|pinned| pinned.sse),
        })
    }
}

fn list_digests(templates: &BTreeMap<String, Template>) -> Vec<(&str, Sha256Digest)> {
    templates.iter().map(|(name, template)| (name.as_str(), template.digest())).collect()
}
