//! One gateway process: its runtime, and the snapshot that new requests get.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arc_swap::ArcSwap;

use super::{HostMode, Registry, RequestContext, Runtime, SetupError, Snapshot, setup};
use crate::config::{Config, Env};
use crate::time::Clock;

#[derive(Debug)]
pub(crate) struct Instance {
    pub(crate) runtime: &'static Runtime,
    snapshot: ArcSwap<Snapshot>,
}

impl Instance {
    pub(crate) fn start(
        config: Config,
        env: &'static Env,
        host_mode: HostMode,
        registry: Registry,
        clock: Clock,
    ) -> Result<Self, SetupError> {
        let catalog = setup::build_catalog(config, &registry, host_mode)?;
        let runtime = setup::build_runtime(&catalog, env, host_mode, registry, clock)?;
        let runtime = Box::leak(Box::new(runtime));
        let snapshot = Snapshot::new(runtime, catalog, None)?;
        Ok(Self { runtime, snapshot: ArcSwap::from_pointee(snapshot) })
    }

    /// Call it once for each request, so that the request sees one config throughout.
    pub(crate) fn create_context(&self) -> RequestContext {
        RequestContext::new(self.runtime, self.snapshot.load_full())
    }

    /// Makes `config` the config of every later request. Servers whose entries are unchanged keep their
    /// connections, and the previous snapshot is freed with its last request. On error nothing changes.
    #[cfg_attr(not(test), expect(dead_code, reason = "no command or route replaces the config"))]
    pub(crate) fn replace_config(&self, config: Config) -> Result<(), SetupError> {
        let runtime = self.runtime;
        let catalog = setup::build_catalog(config, &runtime.registry, runtime.host_mode)?;
        let snapshot = Snapshot::new(runtime, catalog, Some(&self.snapshot.load()))?;
        let previous = self.snapshot.swap(Arc::new(snapshot));
        previous.is_replaced.store(true, Ordering::Release);
        Ok(())
    }
}
