//! Builds the runtime from the environment, and checks that a config can be served in it.

mod error;
mod host_mode;
mod secret;
mod storage;

use std::sync::Arc;

use once_cell::sync::OnceCell;

pub(crate) use error::SetupError;
pub(crate) use host_mode::HostMode;

use super::denials::DenialThrottle;
use super::{Registry, Runtime};
use crate::auth::{KeyTable, demo};
use crate::catalog::Catalog;
use crate::config::{Config, ConfigError, Env, Origin, Settings};
use crate::crypto::{Keyring, Sha256Digest};
use crate::telemetry::Telemetry;
use crate::time::Clock;
use crate::upstream::UpstreamPool;

pub(super) fn build_catalog(
    config: Config,
    registry: &Registry,
    host_mode: HostMode,
) -> Result<Arc<Catalog>, ConfigError> {
    let catalog = Catalog::new(Arc::new(config), &registry.builtins)?;
    if host_mode != HostMode::Command {
        catalog.check_rules()?;
    }
    Ok(Arc::new(catalog))
}

/// The first config, in `catalog`, decides only whether demo mode is on and where the data directory is.
pub(super) fn build_runtime(
    catalog: &Catalog,
    env: &'static Env,
    host_mode: HostMode,
    registry: Registry,
    clock: Clock,
) -> Result<Runtime, SetupError> {
    let source = &catalog.config.source;
    let is_shipped_config = !matches!(source.origin, Origin::File(_));
    let is_demo = env.get("GATEWAY_DEMO").as_deref() == Some("1")
        || (host_mode.is_private()
            && is_shipped_config
            && !KeyTable::has_configured_credentials(catalog, env));
    let secret = if is_demo {
        validate_demo(&catalog.config.settings, env)?;
        demo::SECRET.into()
    } else {
        secret::load_secret(source, env, host_mode)?
    };
    let keyring = Box::leak(Box::new(Keyring::parse(&secret)?));
    let store = storage::select_store(source, env, host_mode, is_demo, clock)?;
    let storage = Box::leak(Box::new(storage::build_storage(store, keyring, host_mode, clock)));
    let http_client = host_mode.create_http_client(env);
    Ok(Runtime {
        env,
        keyring,
        clock,
        host_mode,
        is_demo,
        http_client,
        telemetry: Telemetry::new(env, http_client, clock),
        logs_requests: host_mode != HostMode::Command
            && env.get("GATEWAY_LOG").as_deref() == Some("requests"),
        platform_url: get_vercel_url(env).map_or_else(OnceCell::new, OnceCell::with_value),
        cron_key: env.get("CRON_SECRET").map(Sha256Digest::hash_bytes),
        denials: Arc::new(DenialThrottle::new(storage)),
        storage,
        upstream_pool: UpstreamPool::default(),
        registry,
    })
}

/// Applies to the first config and to every replacement.
pub(super) fn validate_config(runtime: &Runtime, catalog: &Catalog) -> Result<(), SetupError> {
    let settings = &catalog.config.settings;
    if runtime.is_demo {
        validate_demo(settings, runtime.env)?;
    } else if !KeyTable::has_configured_credentials(catalog, runtime.env) {
        return Err(SetupError::NoKeys);
    }
    let has_servers = settings.list_enabled_servers().next().is_some();
    if has_servers && !runtime.storage.has_store() && !runtime.env.contains(storage::STORE_VARIABLE)
    {
        return Err(SetupError::NoStore);
    }
    Ok(())
}

/// The demo keys are public, so they must reach no real server, payment rail or database.
fn validate_demo(settings: &Settings, env: &Env) -> Result<(), SetupError> {
    if settings.list_enabled_servers().next().is_some() {
        return Err(SetupError::DemoConflict("servers in `mcpServers`"));
    }
    if settings.rails.stripe.is_some() || settings.rails.x402.is_some() {
        return Err(SetupError::DemoConflict("payment `rails`"));
    }
    let mut variables = storage::URL_VARIABLES.into_iter().chain(["STRIPE_SECRET_KEY"]);
    match variables.find(|name| env.contains(name)) {
        Some(name) => Err(SetupError::DemoConflict(name)),
        None => Ok(()),
    }
}

fn get_vercel_url(env: &Env) -> Option<String> {
    let is_production = env.get("VERCEL_ENV").is_none_or(|name| name == "production");
    let production_host =
        if is_production { env.get("VERCEL_PROJECT_PRODUCTION_URL") } else { None };
    let host = production_host.or_else(|| env.get("VERCEL_URL"))?;
    Some(format!("https://{host}"))
}
