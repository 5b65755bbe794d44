//! Keeps servers, with their sessions and child processes, across versions of the config.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use lru::LruCache;
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::server_key::ServerKey;
use super::{Server, UpstreamConfigError, UpstreamContext};
use crate::config::VaultValues;

/// Beyond this, the least recently used instance is evicted, and closes when its calls have ended.
pub(super) const MAX_VAULT_INSTANCES: NonZeroUsize = NonZeroUsize::new(1_000).unwrap();

/// One per process. A server closes when the last `Upstreams` or call that uses it is dropped.
#[derive(Debug, Default)]
pub(crate) struct UpstreamPool {
    state: Arc<PoolState>,
}

/// The enabled servers of one config version.
#[derive(Debug)]
pub(super) struct ServerSet {
    context: UpstreamContext,
    pub(super) entries: BTreeMap<String, Arc<PoolEntry>>,
}

/// One server, shared by every config version in which it is unchanged.
#[derive(Debug)]
pub(super) struct PoolEntry {
    id: u64,
    /// Built with empty vault values, so that other configuration errors are found at startup.
    pub(super) server: Result<Arc<Server>, UpstreamConfigError>,
    state: Arc<PoolState>,
}

#[derive(Debug)]
struct PoolState {
    server_sets: Mutex<Vec<Weak<ServerSet>>>,
    /// Includes the servers that only a call in flight still references.
    servers: Mutex<Vec<Weak<Server>>>,
    /// Keyed by entry id and owner.
    vault_instances: Mutex<LruCache<(u64, String), VaultInstance>>,
    next_entry_id: AtomicU64,
}

/// A server that was built with one owner's vault values.
#[derive(Debug)]
struct VaultInstance {
    values: VaultValues,
    server: Arc<Server>,
}

impl UpstreamPool {
    /// Ends every session and child process.
    pub(crate) async fn close(&self) {
        let servers: Vec<_> = self.state.servers.lock().iter().filter_map(Weak::upgrade).collect();
        join_all(servers.iter().map(|server| server.close())).await;
    }

    /// Builds the servers of `context`, and reuses each that a live earlier version has unchanged.
    pub(super) fn build_server_set(&self, context: &UpstreamContext) -> Arc<ServerSet> {
        let mut server_sets = self.state.server_sets.lock();
        server_sets.retain(|set| set.strong_count() > 0);
        let mut compatible_sets: Vec<_> = server_sets.iter().filter_map(Weak::upgrade).collect();
        compatible_sets.retain(|set| set.context.is_compatible_with(context));

        let mut entries = BTreeMap::new();
        for (name, config) in context.config.settings.list_enabled_servers() {
            // Even an unchanged server is built, since its checks read the file system.
            let placeholders =
                config.list_vault_names().map(|name| (name.to_owned(), "".into())).collect();
            let server = Server::new(name, context, &placeholders);
            let reusable = compatible_sets.iter().find_map(|set| set.find_unchanged(name, context));
            let entry = match reusable {
                Some(entry) if server.is_ok() => Arc::clone(entry),
                _ => Arc::new(PoolEntry {
                    id: self.state.next_entry_id.fetch_add(1, Relaxed),
                    server: server.map(|server| self.state.register_server(server)),
                    state: Arc::clone(&self.state),
                }),
            };
            entries.insert(name.to_owned(), entry);
        }
        let server_set = Arc::new(ServerSet { context: context.clone(), entries });
        server_sets.push(Arc::downgrade(&server_set));
        server_set
    }
}

impl ServerSet {
    /// Returns the entry for `name` if its server is usable and `context` configures it identically.
    fn find_unchanged(&self, name: &str, context: &UpstreamContext) -> Option<&Arc<PoolEntry>> {
        let entry = self.entries.get(name)?;
        let is_unchanged =
            ServerKey::new(&self.context.config, name) == ServerKey::new(&context.config, name);
        (is_unchanged && entry.server.is_ok()).then_some(entry)
    }
}

impl PoolEntry {
    /// Returns the instance of `owner`, after replacing it if it has other values than `values`.
    pub(super) fn get_vault_instance(
        &self,
        owner: &str,
        values: VaultValues,
        build_server: impl FnOnce(&VaultValues) -> Result<Server, UpstreamConfigError>,
    ) -> Result<Arc<Server>, UpstreamConfigError> {
        let key = (self.id, owner.to_owned());
        let mut instances = self.state.vault_instances.lock();
        if let Some(instance) = instances.get(&key)
            && instance.has_values(&values)
        {
            return Ok(Arc::clone(&instance.server));
        }
        let server = self.state.register_server(build_server(&values)?);
        instances.put(key, VaultInstance { values, server: Arc::clone(&server) });
        Ok(server)
    }
}

impl Drop for PoolEntry {
    fn drop(&mut self) {
        let mut instances = self.state.vault_instances.lock();
        let keys = instances.iter().map(|(key, _)| key);
        let released_keys: Vec<_> = keys.filter(|(id, _)| *id == self.id).cloned().collect();
        for key in released_keys {
            instances.pop(&key);
        }
    }
}

impl PoolState {
    fn register_server(&self, server: Server) -> Arc<Server> {
        let server = Arc::new(server);
        let mut servers = self.servers.lock();
        // Pruning only before the vector would grow keeps the amortized cost low.
        if servers.len() == servers.capacity() {
            servers.retain(|server| server.strong_count() > 0);
        }
        servers.push(Arc::downgrade(&server));
        server
    }
}

impl Default for PoolState {
    fn default() -> Self {
        Self {
            server_sets: Mutex::default(),
            servers: Mutex::default(),
            vault_instances: Mutex::new(LruCache::sparse(MAX_VAULT_INSTANCES)),
            next_entry_id: AtomicU64::default(),
        }
    }
}

impl VaultInstance {
    fn has_values(&self, values: &VaultValues) -> bool {
        let stored_values = self.values.values().map(ExposeSecret::expose_secret);
        stored_values.eq(values.values().map(ExposeSecret::expose_secret))
    }
}
