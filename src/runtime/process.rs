//! State that lives as long as the process, whatever the config.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::denials::DenialThrottle;
use super::storage::Storage;
use super::{DemoSeed, HostMode};
use crate::catalog::BuiltinSpec;
use crate::config::Env;
use crate::crypto::{Keyring, Sha256Digest};
use crate::http_client::HttpClient;
use crate::telemetry::Telemetry;
use crate::time::Clock;
use crate::upstream::UpstreamPool;

#[derive(Debug)]
pub(crate) struct Runtime {
    pub(crate) env: &'static Env,
    pub(crate) keyring: &'static Keyring,
    pub(crate) clock: Clock,
    pub(crate) host_mode: HostMode,
    pub(crate) is_demo: bool,
    pub(crate) http_client: &'static HttpClient,
    pub(crate) telemetry: Option<&'static Telemetry>,
    pub(crate) logs_requests: bool,
    /// The gateway's URL as the platform reports it. The config's `publicUrl` takes precedence.
    pub(crate) platform_url: OnceCell<String>,
    /// The digest of `CRON_SECRET`.
    pub(crate) cron_key: Option<Sha256Digest>,
    pub(crate) denials: Arc<DenialThrottle>,
    pub(super) storage: &'static Storage,
    pub(super) upstream_pool: UpstreamPool,
    pub(super) registry: Registry,
}

/// What the runtime needs from the features, which are above it.
#[derive(Debug)]
pub(crate) struct Registry {
    pub(crate) builtins: Vec<&'static BuiltinSpec>,
    pub(crate) demo_seed: DemoSeed,
}

impl Runtime {
    /// Writes pending records and telemetry, and ends every upstream session and child process.
    pub(crate) async fn close(&self) {
        self.denials.flush().await;
        if let Some(telemetry) = self.telemetry {
            telemetry.flush().await;
        }
        self.upstream_pool.close().await;
    }
}
