//! What a caller may do, and which features the gateway has enabled.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::auth::{Caller, Principal};
use crate::catalog::Tool;
use crate::config::{LimitConfig, Role};
use crate::features::utilities::is_web_search_enabled;
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::runtime::{ReadOnlyContext, check_oauth_enabled};
use crate::time::Time;

/// The features that are enabled if, and only if, there is a store.
const STORE_FEATURES: [&str; 8] =
    ["audit", "vault", "identities", "suspensions", "approvals", "limits", "spend", "evidence"];

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capabilities<'a> {
    #[schemars(with = "Principal")]
    principal: &'a RawValue,
    /// The gateway's `id` and the `fingerprint` of its public key.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    served_by: &'a RawValue,
    scopes: &'a [String],
    roles: &'a [Role],
    #[schemars(with = "Vec<String>")]
    tools: Vec<&'a Tool>,
    limits: &'a [LimitConfig],
    max_request_bytes: usize,
    /// When the credential expires.
    expires_at: Option<Time>,
    features: Features,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Features {
    store: &'static str,
    /// The names of the enabled features.
    #[serde(rename = "on")]
    enabled: Vec<&'static str>,
}

impl<'a> Capabilities<'a> {
    pub(super) fn new(context: &'a ReadOnlyContext, caller: &'a Caller) -> Self {
        Self {
            principal: &caller.principal_json,
            served_by: context.snapshot.identity.get_served_by(),
            scopes: &caller.config.scopes,
            roles: &caller.config.roles,
            tools: context.catalog().iter_tools(caller.access.get_allowed_tools()).collect(),
            limits: &caller.config.limits,
            max_request_bytes: MAX_MESSAGE_BYTES,
            expires_at: caller.claims.expires_at,
            features: Features {
                store: context.store_name(),
                enabled: list_enabled_features(context),
            },
        }
    }
}

fn list_enabled_features(context: &ReadOnlyContext) -> Vec<&'static str> {
    let snapshot = &context.snapshot;
    let store_features = STORE_FEATURES.map(|name| (name, context.has_store()));
    let features = store_features.into_iter().chain([
        ("webSearch", is_web_search_enabled(snapshot)),
        ("embeddings", snapshot.upstreams.embedder.is_some()),
        ("demo", context.is_demo()),
        ("jwt", snapshot.identity_provider.is_some()),
        ("oauth", check_oauth_enabled(context).is_ok()),
    ]);
    features.filter_map(|(name, is_enabled)| is_enabled.then_some(name)).collect()
}
