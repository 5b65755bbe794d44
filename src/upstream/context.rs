//! The dependencies that all servers of one config version share.

use std::ptr;
use std::sync::Arc;

use super::GatewaySecrets;
use crate::config::{Config, Env};
use crate::http_client::HttpClient;

#[derive(Clone, Debug)]
pub(crate) struct UpstreamContext {
    pub(crate) config: Arc<Config>,
    pub(crate) env: &'static Env,
    pub(crate) client: &'static HttpClient,
    /// False in a serverless function, which cannot start processes or read local files.
    pub(crate) is_local: bool,
    pub(super) secrets: Arc<GatewaySecrets>,
}

impl UpstreamContext {
    pub(crate) fn new(
        config: Arc<Config>,
        env: &'static Env,
        client: &'static HttpClient,
        is_local: bool,
    ) -> Self {
        let secrets = Arc::new(GatewaySecrets::new(Arc::clone(&config), env, is_local));
        Self { config, env, client, is_local, secrets }
    }

    /// Whether both contexts build the same server from the same entry. It always collects both
    /// sets of secrets, after which the servers of either context no longer reference its config.
    pub(super) fn is_compatible_with(&self, other: &Self) -> bool {
        self.secrets.has_same_values(&other.secrets)
            && ptr::eq(self.env, other.env)
            && ptr::eq(self.client, other.client)
            && self.is_local == other.is_local
            && self.config.directory == other.config.directory
    }
}
