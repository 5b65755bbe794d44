//! The config and the environment that a command operates on.

use std::path::PathBuf;
use std::sync::Arc;

use crate::app;
use crate::catalog::Catalog;
use crate::config::{Config, ConfigError, EmbeddedFiles, Env, FileError, Source};
use crate::crypto::Keyring;
use crate::runtime::{HostMode, Instance, SetupError};
use crate::upstream::UpstreamContext;

#[derive(Debug)]
pub(super) struct Workspace {
    pub(super) source: Source,
    pub(super) env: &'static Env,
}

impl Workspace {
    /// `config_path` defaults to `GATEWAY_CONFIG`, then to the config in the current directory.
    pub(super) fn open(
        config_path: Option<PathBuf>,
        files: &'static EmbeddedFiles,
    ) -> Result<Self, FileError> {
        let config_path =
            config_path.or_else(|| Env::default().get("GATEWAY_CONFIG").map(PathBuf::from));
        Self::from_source(Source::discover(config_path, files)?)
    }

    pub(super) fn from_source(source: Source) -> Result<Self, FileError> {
        let env = Box::leak(Box::new(Env::load(&source.get_env_path())?));
        Ok(Self { source, env })
    }

    /// The instance's runtime is never freed, so a command calls this at most once.
    pub(super) fn start_instance(&self, host_mode: HostMode) -> Result<Instance, SetupError> {
        app::start_instance(&self.source, self.env, host_mode)
    }

    /// Uses `GATEWAY_SECRET` if it is set, and otherwise starts an instance to get its keyring.
    pub(super) fn load_keyring(&self) -> Result<&'static Keyring, SetupError> {
        match self.env.get_secret("GATEWAY_SECRET") {
            Some(secret) => Ok(Box::leak(Box::new(Keyring::parse(&secret)?))),
            None => Ok(self.start_instance(HostMode::Command)?.runtime.keyring),
        }
    }

    /// For a command that uses upstreams without an instance, and so needs no keys or store.
    pub(super) fn create_upstream_context(&self, config: Arc<Config>) -> UpstreamContext {
        let host_mode = HostMode::Command;
        let client = host_mode.create_http_client(self.env);
        UpstreamContext::new(config, self.env, client, host_mode.is_local())
    }
}

pub(super) fn build_catalog(config: Config) -> Result<Arc<Catalog>, ConfigError> {
    Catalog::new(Arc::new(config), &app::list_builtins()).map(Arc::new)
}
