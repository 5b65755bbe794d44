//! The resources that all workloads share.

use std::sync::Arc;

use anyhow::Result;

use super::binaries::Binaries;
use crate::fixture::store::Database;
use crate::fixture::upstream::Upstream;
use crate::options::Options;
use crate::system::cores::Cores;

#[derive(Debug)]
pub(crate) struct Harness {
    pub(crate) options: Options,
    pub(crate) cores: Cores,
    pub(crate) upstream: Arc<Upstream>,
    pub(super) binaries: Binaries,
    pub(super) database: Option<Database>,
}

impl Harness {
    pub(crate) async fn start(options: Options) -> Result<Self> {
        // Builds before pinning, so that the compiler can use every core.
        let binaries = Binaries::find_or_build(&options)?;
        let cores = Cores::pin_load_thread()?;
        let upstream = Upstream::start(options.upstream_port)?;
        let database = match &options.postgres {
            Some(url) => Some(Database::with_delay_proxy(url).await?),
            None => None,
        };
        if let Some(peer) = &options.peer {
            cores.require_pinned(peer.pid)?;
        }
        Ok(Self { options, cores, upstream, binaries, database })
    }
}
