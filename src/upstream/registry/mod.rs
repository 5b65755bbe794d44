//! The upstreams of one config version. A misconfigured server is disabled and affects no other.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::pool::{PoolEntry, ServerSet};
use super::{Embedder, Server, UpstreamConfigError, UpstreamContext, UpstreamPool};
use crate::config::{ServerConfig, VaultValues};

#[derive(Debug)]
pub(crate) struct Upstreams {
    pub(crate) context: UpstreamContext,
    pub(crate) embedder: Option<Embedder>,
    servers: Arc<ServerSet>,
}

impl Upstreams {
    /// Reuses each unchanged server of an earlier `Upstreams` of `pool` that has not been dropped.
    pub(crate) fn new(context: UpstreamContext, pool: &UpstreamPool) -> Self {
        let servers = pool.build_server_set(&context);
        let embedder = Embedder::new(&context);
        Self { context, embedder, servers }
    }

    pub(crate) fn get_server_config(&self, name: &str) -> Option<&ServerConfig> {
        self.context.config.settings.mcp_servers.get(name)
    }

    /// Returns a server that uses no vault values.
    pub(crate) fn get(&self, name: &str) -> Result<Arc<Server>, UpstreamConfigError> {
        self.get_entry(name)?.server.clone()
    }

    /// Returns the server's instance for `owner`, whose values `vault` holds. Its sessions and
    /// child processes last until one of the values changes.
    pub(crate) fn get_vault_instance(
        &self,
        name: &str,
        owner: &str,
        vault: VaultValues,
    ) -> Result<Arc<Server>, UpstreamConfigError> {
        let build_server = |vault: &VaultValues| Server::new(name, &self.context, vault);
        self.get_entry(name)?.get_vault_instance(owner, vault, build_server)
    }

    pub(crate) fn list_config_errors(&self) -> impl Iterator<Item = (&str, &UpstreamConfigError)> {
        let entries = self.servers.entries.iter();
        entries.filter_map(|(name, entry)| Some((name.as_str(), entry.server.as_ref().err()?)))
    }

    fn get_entry(&self, name: &str) -> Result<&Arc<PoolEntry>, UpstreamConfigError> {
        self.servers.entries.get(name).ok_or(UpstreamConfigError::NotConfigured)
    }
}
