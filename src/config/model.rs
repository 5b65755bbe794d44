//! The types of `gateway.json`. Their doc comments are published in its JSON Schema.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApprovalsConfig, Caps, Fallback, JwtConfig, LimitConfig, OAuthConfig, RailsConfig, RuleConfig,
    ServerConfig, Template, unique,
};
use crate::crypto::Sha256Digest;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with keys such as `mcpServers` and `principals`")]
#[schemars(title = "gateway.json")]
pub(crate) struct Settings {
    /// The path or URL of this file's JSON Schema, for editors.
    #[serde(rename = "$schema")]
    pub(crate) schema: serde_json::Value,
    /// The upstream servers by name, in the format that MCP clients use.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) mcp_servers: BTreeMap<String, ServerConfig>,
    /// Named lists of patterns to grant, such as `github:@readOnly`.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) scopes: BTreeMap<String, Vec<String>>,
    /// Named lists of patterns to list. Each server is also a pack.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) packs: BTreeMap<String, Vec<String>>,
    /// The agents, humans and services that may authenticate.
    pub(crate) principals: Vec<PrincipalConfig>,
    /// Allowed web origins, in addition to the gateway's origin and loopback.
    pub(crate) allowed_origins: Vec<String>,
    /// `dotted` lists built-in tools with names such as `echo.ping`, which some clients reject.
    pub(crate) tool_names: ToolNames,
    pub(crate) thresholds: Thresholds,
    pub(crate) identity: IdentityConfig,
    /// Endpoints at `/mcp/NAME`, each with its own servers and prompt.
    #[serde(deserialize_with = "unique::deserialize_map")]
    pub(crate) projects: BTreeMap<String, Arc<ProjectConfig>>,
    /// Enables semantic tool search.
    pub(crate) embeddings: Option<EmbeddingsConfig>,
    /// Policy rules for tool calls.
    pub(crate) rules: Vec<RuleConfig>,
    pub(crate) default: Fallback,
    /// The timeouts, retention and webhook of approvals.
    pub(crate) approvals: ApprovalsConfig,
    /// The payment rails that settle spend.
    pub(crate) rails: RailsConfig,
    pub(crate) jwt: Option<JwtConfig>,
    /// The gateway's OAuth authorization server.
    pub(crate) oauth: OAuthConfig,
    /// The base URL of links to the gateway.
    pub(crate) public_url: Option<String>,
}

/// The project whose servers are included in every other project.
pub(crate) const UNGATED_GLOBAL: &str = "ungated-global";
/// The name of the built-in calculator server.
pub(crate) const CALC: &str = "calc";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a project: an object with `servers`")]
pub(crate) struct ProjectConfig {
    /// Names from `mcpServers`, or `calc`.
    pub(crate) servers: Vec<String>,
    /// The instructions that are sent to a client.
    pub(crate) prompt: String,
    /// Whether a client must call `begin_session` first.
    pub(crate) gate: bool,
}

/// An OpenAI-compatible embeddings endpoint.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "an object with `url` and `model`"
)]
pub(crate) struct EmbeddingsConfig {
    pub(crate) url: Template,
    pub(crate) model: String,
    #[serde(default, deserialize_with = "unique::deserialize_map")]
    pub(crate) headers: BTreeMap<String, Template>,
    /// Allows plain HTTP to hosts other than loopback.
    #[serde(default)]
    pub(crate) allow_http: bool,
    pub(crate) timeout_ms: Option<u64>,
}

/// The gateway's id, and the expected fingerprint of its signing key.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `id` and `fingerprint`")]
pub(crate) struct IdentityConfig {
    pub(crate) id: Option<String>,
    pub(crate) fingerprint: Option<Sha256Digest>,
}

impl Settings {
    /// The servers that are not `disabled`.
    pub(crate) fn list_enabled_servers(&self) -> impl Iterator<Item = (&str, &ServerConfig)> {
        let servers = self.mcp_servers.iter().filter(|(_, server)| !server.disabled);
        servers.map(|(name, server)| (name.as_str(), server))
    }

    /// Whether `org` may use `server`. A built-in server is available to every organisation.
    pub(crate) fn is_server_available(&self, server: &str, org: &str) -> bool {
        self.mcp_servers
            .get(server)
            .is_none_or(|server| !server.disabled && server.is_available_to(org))
    }

    pub(crate) fn find_principal(&self, id: &str) -> Option<&PrincipalConfig> {
        self.principals.iter().find(|principal| principal.id == id)
    }

    pub(crate) fn list_orgs(&self) -> BTreeSet<&str> {
        self.principals.iter().map(|principal| principal.org_id.as_str()).collect()
    }

    pub(crate) fn list_org_principals<'a>(
        &'a self,
        org: &'a str,
    ) -> impl Iterator<Item = &'a PrincipalConfig> {
        self.principals.iter().filter(move |principal| principal.org_id == org)
    }

    pub(crate) fn uses_dotted_names(&self) -> bool {
        self.tool_names == ToolNames::Dotted
    }
}

// Serialized, without its keys, into the `config.activated` ledger record.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "a principal: an object with `id`, `kind` and `orgId`")]
pub(crate) struct PrincipalConfig {
    /// Included in every response, ledger record and upstream request.
    pub(crate) id: String,
    pub(crate) kind: Kind,
    /// One organisation never sees another's data.
    pub(crate) org_id: String,
    pub(crate) display_name: Option<String>,
    /// The environment variable that contains the key, or its digest as `sha256:<hex>`.
    #[serde(default, skip_serializing)]
    pub(crate) key_env: OneOrMany<String>,
    /// The key's SHA-256 in hex.
    #[serde(default, skip_serializing)]
    pub(crate) key_sha256: OneOrMany<Sha256Digest>,
    /// The scopes granted to the principal.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    /// Patterns of the allowed tools, such as `echo_ping` or `github:*`.
    #[serde(default)]
    pub(crate) allow: Vec<String>,
    /// The packs in the principal's default tool list.
    pub(crate) list: Option<Vec<String>>,
    /// Restricts the principal to these project endpoints.
    pub(crate) projects: Option<Vec<String>>,
    /// Only a human can have roles.
    #[serde(default)]
    pub(crate) roles: Vec<Role>,
    /// Rate limits on tool calls.
    #[serde(default)]
    pub(crate) limits: Vec<LimitConfig>,
    /// Spending caps. They default to zero.
    #[serde(default)]
    pub(crate) spend: Caps,
    /// The agents that a human may authorize an OAuth client to act as.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) delegates: Vec<String>,
}

impl PrincipalConfig {
    pub(crate) fn new_agent(id: &str, org: &str) -> Self {
        Self {
            id: id.to_owned(),
            kind: Kind::Agent,
            org_id: org.to_owned(),
            display_name: None,
            key_env: OneOrMany::default(),
            key_sha256: OneOrMany::default(),
            scopes: Vec::new(),
            allow: Vec::new(),
            list: None,
            projects: None,
            roles: Vec::new(),
            limits: Vec::new(),
            spend: Caps::default(),
            delegates: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Agent,
    Human,
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Admin,
    Approver,
    Auditor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ToolNames {
    #[default]
    Underscored,
    Dotted,
}

/// The token counts at or above which a tool, a pack or a list is flagged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Thresholds {
    #[serde(rename = "toolTokens")]
    pub(crate) tool: usize,
    #[serde(rename = "packTokens")]
    pub(crate) pack: usize,
    #[serde(rename = "listTokens")]
    pub(crate) list: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { tool: 512, pack: 1024, list: 2048 }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a well-formed string, or a list of them")]
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    pub(crate) fn as_slice(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}
