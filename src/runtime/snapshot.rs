//! One version of the config, and every cache derived from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Extensions;
use parking_lot::Mutex;

use super::identity::ServerIdentity;
use super::storage::Storage;
use super::{HostMode, IdentityProvider, Runtime, SetupError, TenantState, setup};
use crate::auth::{KeyTable, KeyTableOptions, TokenCache};
use crate::catalog::Catalog;
use crate::config::{ConfigError, Settings};
use crate::policy::RuleSet;
use crate::upstream::{UpstreamContext, Upstreams};

/// A `Caller` holds its grants as indexes into one catalog, so every cache of callers is here.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) rules: RuleSet,
    pub(crate) keys: KeyTable,
    pub(crate) identity: ServerIdentity,
    pub(crate) identity_provider: Option<Arc<IdentityProvider>>,
    pub(crate) upstreams: Upstreams,
    pub(super) tokens: TokenCache,
    /// Empty if the gateway runs log-only.
    pub(super) tenants: BTreeMap<String, TenantState>,
    pub(super) is_replaced: AtomicBool,
    feature_states: Mutex<Extensions>,
}

/// A value that a feature derives from the config. It is built on first use and freed with its snapshot.
pub(crate) trait FeatureState: Send + Sync + 'static {
    /// Must not call [`Snapshot::get_state`], which holds a lock meanwhile.
    fn build(snapshot: &Snapshot) -> Self;
}

impl Snapshot {
    pub(super) fn new(
        runtime: &'static Runtime,
        catalog: Arc<Catalog>,
        previous: Option<&Self>,
    ) -> Result<Self, SetupError> {
        setup::validate_config(runtime, &catalog)?;
        let settings = &catalog.config.settings;
        let key_use = KeyTableOptions {
            is_demo: runtime.is_demo,
            presents_agent_key: runtime.host_mode == HostMode::Stdio,
        };
        let keys = KeyTable::new(&catalog, runtime.env, key_use)?;
        let identity = ServerIdentity::new(&settings.identity, runtime.keyring)?;
        let identity_provider = build_identity_provider(runtime, settings, previous)?;
        let rules = RuleSet::new(&catalog).map_err(ConfigError::from)?;
        let upstream_context = UpstreamContext::new(
            Arc::clone(&catalog.config),
            runtime.env,
            runtime.http_client,
            runtime.host_mode.is_local(),
        );
        Ok(Self {
            rules,
            keys,
            identity,
            identity_provider,
            upstreams: Upstreams::new(upstream_context, &runtime.upstream_pool),
            tokens: TokenCache::default(),
            tenants: open_tenants(runtime.storage, settings),
            is_replaced: AtomicBool::new(false),
            feature_states: Mutex::default(),
            catalog,
        })
    }

    /// A request that has waited for long must not go on under a config that is no longer in force.
    pub(crate) fn is_replaced(&self) -> bool {
        self.is_replaced.load(Ordering::Acquire)
    }

    pub(crate) fn get_state<T: FeatureState>(&self) -> Arc<T> {
        let mut states = self.feature_states.lock();
        Arc::clone(states.get_or_insert_with(|| Arc::new(T::build(self))))
    }
}

/// An unchanged provider keeps its fetched keys, which must outlast an outage of the provider.
fn build_identity_provider(
    runtime: &Runtime,
    settings: &Settings,
    previous: Option<&Snapshot>,
) -> Result<Option<Arc<IdentityProvider>>, SetupError> {
    let Some(config) = &settings.jwt else { return Ok(None) };
    if let Some(previous) = previous
        && previous.catalog.config.settings.jwt == settings.jwt
    {
        return Ok(previous.identity_provider.clone());
    }
    Ok(Some(Arc::new(IdentityProvider::new(config, runtime)?)))
}

fn open_tenants(storage: &Storage, settings: &Settings) -> BTreeMap<String, TenantState> {
    let Storage::Store(ledgers) = storage else { return BTreeMap::new() };
    let open_tenant = |org: &str| (org.to_owned(), TenantState::new(ledgers.get_or_open(org)));
    settings.list_orgs().into_iter().map(open_tenant).collect()
}
