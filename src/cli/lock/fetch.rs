//! Fetches the servers' current definitions.

use std::cell::OnceCell;

use anyhow::{Context, Result, anyhow};
use futures_util::future::join_all;

use crate::cli::workspace::Workspace;
use crate::config::VaultValues;
use crate::features::upstream_accounts::load_operator_values;
use crate::runtime::{HostMode, Instance, SetupError};
use crate::upstream::{Server, ServerDefinitions, UpstreamContext};

pub(super) struct FetchedServer<'a> {
    pub(super) name: &'a str,
    pub(super) definitions: ServerDefinitions,
}

pub(super) struct DefinitionFetcher<'a> {
    workspace: &'a Workspace,
    upstream_context: &'a UpstreamContext,
    /// Started only for a server that uses the vault or OAuth, so that the others need no keys or store.
    instance: OnceCell<Result<Instance, SetupError>>,
}

impl<'a> DefinitionFetcher<'a> {
    pub(super) fn new(workspace: &'a Workspace, upstream_context: &'a UpstreamContext) -> Self {
        Self { workspace, upstream_context, instance: OnceCell::new() }
    }

    /// Fetches from the servers `names` concurrently, and adds to `errors` for each that fails.
    pub(super) async fn fetch_servers(
        &self,
        names: &[&'a str],
        errors: &mut Vec<String>,
    ) -> Vec<FetchedServer<'a>> {
        let results = join_all(names.iter().map(|name| self.fetch_definitions(name))).await;
        let mut servers = Vec::new();
        for (name, result) in names.iter().zip(results) {
            match result {
                Ok(definitions) => servers.push(FetchedServer { name, definitions }),
                Err(error) => errors.push(format!("the server `{name}` {error}")),
            }
        }
        servers
    }

    async fn fetch_definitions(&self, name: &str) -> Result<ServerDefinitions> {
        let server = self
            .create_server(name)
            .await
            .map_err(|error| anyhow!("cannot be queried: {error}"))?;
        let result = server.fetch_definitions(self.upstream_context).await;
        server.close().await;
        let mut definitions = result?;
        if let Some(pinned) = self.upstream_context.config.lockfile.servers().get(name) {
            definitions.preserve_order(pinned);
        }
        Ok(definitions)
    }

    async fn create_server(&self, name: &str) -> Result<Server> {
        let vault_values = self.load_vault_values(name).await?;
        Ok(Server::new(name, self.upstream_context, &vault_values)?)
    }

    /// Uses the vault and the account of the first organisation that may use the server `name`.
    async fn load_vault_values(&self, name: &str) -> Result<VaultValues> {
        let settings = &self.upstream_context.config.settings;
        let server = settings.mcp_servers.get(name).context("it is not in the config")?;
        if server.list_vault_names().next().is_none() && server.oauth.is_none() {
            return Ok(VaultValues::new());
        }
        let instance =
            self.instance.get_or_init(|| self.workspace.start_instance(HostMode::Command));
        let context = instance.as_ref().map_err(|error| anyhow!("{error}"))?.create_context();
        let org = settings
            .list_orgs()
            .into_iter()
            .find(|org| server.is_available_to(org))
            .context("no organisation may use it; name one in its `orgs`")?;
        Ok(load_operator_values(&context, name, org).await?)
    }
}
