//! One entry of `mcpServers`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ServerOAuth, Template, is_secret_name, unique};
use crate::crypto::{Hex, Sha256Digest};
use crate::json::eq_ignore_case;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "a server: an object with a `url` or a `command`")]
#[schemars(transform = add_aliases)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent key of the config")]
pub(crate) struct ServerConfig {
    /// The URL of a remote server.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(crate) url: Option<Template>,
    /// Sent with every request to `url`.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) headers: BTreeMap<String, Template>,
    /// Allows plain HTTP to hosts other than loopback.
    pub(crate) allow_http: bool,
    pub(crate) oauth: Option<ServerOAuth>,
    /// The path or URL of the OpenAPI description of the API at `url`.
    pub(crate) openapi: Option<String>,

    /// The executable of a local server that uses the stdio transport.
    pub(crate) command: Option<Template>,
    /// The arguments of `command`.
    pub(crate) args: Vec<Template>,
    /// Environment variables for `command`.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) env: BTreeMap<String, Template>,
    /// The working directory of `command`.
    pub(crate) cwd: Option<Template>,
    /// Whether callers share one process.
    pub(crate) shared: bool,
    /// How long an unused process keeps running; 0 is forever. By default 30 minutes, or 8 hours once
    /// it has run a tool that is not read-only.
    pub(crate) idle_timeout_ms: Option<u64>,
    /// Allows passing `command` a directory that contains the gateway's config, secrets or store.
    pub(crate) expose_gateway_files: bool,

    /// The prefix of the server's tool names.
    pub(crate) prefix: Option<String>,
    /// `false` disables minification of the listed schemas.
    lean: Option<bool>,
    /// The only tools that the gateway serves, as names or globs.
    pub(crate) include_tools: Option<Vec<String>>,
    /// Tools that the gateway never serves, as names or globs.
    pub(crate) exclude_tools: Vec<String>,
    /// Overrides for its tools: `alias`, `description` and `readOnly`.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) tools: BTreeMap<String, ToolConfig>,
    /// Arguments that the gateway sets from the caller's identity.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) bind: BTreeMap<String, Binding>,
    /// Globs of the resource URIs that are the same for every caller, and so exempt from `bind`.
    pub(crate) unbound_resources: Vec<String>,
    /// Globs of the prompts whose completions are the same for every caller, and so exempt from `bind`.
    pub(crate) unbound_prompts: Vec<String>,
    /// The timeout of a call; one minute by default.
    timeout_ms: Option<NonZeroU64>,
    /// Formats and patterns to redact from the server's results.
    pub(crate) redact: Vec<Redaction>,
    /// Restricts the server to these organisations.
    pub(crate) orgs: Option<Vec<String>>,
    /// Disables the server.
    pub(crate) disabled: bool,

    /// An MCP client's key, ignored so that a pasted block loads.
    #[serde(rename = "type", alias = "transport", alias = "transportType")]
    #[schemars(with = "serde_json::Value")]
    _type: IgnoredAny,
    /// An MCP client's key, ignored so that a pasted block loads.
    #[serde(rename = "autoApprove")]
    #[schemars(with = "serde_json::Value")]
    _auto_approve: IgnoredAny,
    /// An MCP client's key, ignored so that a pasted block loads.
    #[serde(rename = "alwaysAllow")]
    #[schemars(with = "serde_json::Value")]
    _always_allow: IgnoredAny,
}

/// `schemars` does not read serde's `alias`.
fn add_aliases(server: &mut Schema) {
    let Some(properties) = server.get_mut("properties").and_then(|value| value.as_object_mut())
    else {
        return;
    };
    for (key, aliases) in
        [("url", ["serverUrl", "httpUrl"]), ("type", ["transport", "transportType"])]
    {
        let schema = properties.get(key).cloned().unwrap_or_default();
        properties.extend(aliases.map(|alias| (alias.to_owned(), schema.clone())));
    }
}

/// Overrides for one tool.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `alias`, `description` or `readOnly`")]
pub(crate) struct ToolConfig {
    pub(crate) alias: Option<String>,
    pub(crate) description: Option<String>,
    /// Replaces the server's `readOnlyHint`.
    pub(crate) read_only: Option<bool>,
}

/// The attribute of the caller that a bound argument is set to.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub(crate) enum Binding {
    #[serde(rename = "principal.id")]
    Id,
    #[serde(rename = "principal.orgId")]
    OrgId,
    #[serde(rename = "principal.displayName")]
    DisplayName,
    #[serde(rename = "principal.subject")]
    Subject,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"a `redact` item is "tokens", "cards" or {"name": …, "pattern": …}"#)]
pub(crate) enum Redaction {
    Known(KnownFormat),
    Custom { name: String, pattern: String },
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KnownFormat {
    Tokens,
    Cards,
}

impl ServerConfig {
    pub(crate) fn is_available_to(&self, org: &str) -> bool {
        self.orgs.as_ref().is_none_or(|orgs| orgs.iter().any(|allowed| allowed == org))
    }

    pub(crate) fn is_lean(&self) -> bool {
        self.lean.unwrap_or(true)
    }

    pub(crate) fn get_tool_description(&self, tool: &str) -> Option<&str> {
        self.tools.get(tool)?.description.as_deref()
    }

    /// Finds the `bind` entry for the argument or URI variable `name`, ignoring case.
    pub(crate) fn find_binding(&self, name: &str) -> Option<Binding> {
        self.bind
            .iter()
            .find_map(|(bound, &binding)| eq_ignore_case(name, bound).then_some(binding))
    }

    pub(crate) fn has_credentials(&self) -> bool {
        let mut values = self.headers.iter().chain(&self.env);
        self.oauth.is_some()
            || values.any(|(name, value)| is_secret_name(name) || !value.is_literal())
            || self.url.iter().chain(&self.args).any(|part| !part.is_literal())
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout_ms.map_or(DEFAULT_TIMEOUT, |millis| Duration::from_millis(millis.get()))
    }

    pub(crate) fn uses_vault(&self) -> bool {
        self.list_vault_names().next().is_some()
    }

    pub(crate) fn list_vault_names(&self) -> impl Iterator<Item = &str> {
        self.headers.values().chain(self.env.values()).flat_map(Template::list_vault_names)
    }

    /// Returns a digest of the unrendered `url`, `command` and `args`, to detect a changed address.
    pub(crate) fn compute_address_digest(&self) -> Hex<8> {
        let parts = self.url.iter().chain(&self.command).chain(&self.args);
        Sha256Digest::hash_bytes(parts.flat_map(|part| part.digest().0).collect::<Vec<_>>())
            .prefix()
    }
}
