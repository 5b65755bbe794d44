//! Upstream servers, with the values that an organisation's vault holds for them.

use std::sync::Arc;

use super::{AuthorizationState, ReadOnlyContext};
use crate::config::{ServerConfig, VaultValues};
use crate::error::{DomainError, ErrorCode, RequestError};
use crate::upstream::{Server, UpstreamConfigError};
use crate::vault::Credential;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("the server `{server}` is disabled: {cause}")]
    Disabled { server: String, cause: UpstreamConfigError },
    #[error(
        "the server `{server}` needs `{entry}` from the vault; add it with `governed-mcp vault put {entry}`"
    )]
    VaultEntryMissing { server: String, entry: String },
}

impl ServerError {
    pub(crate) fn disabled(server: &str, cause: impl Into<UpstreamConfigError>) -> Self {
        Self::Disabled { server: server.to_owned(), cause: cause.into() }
    }
}

impl DomainError for ServerError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Disabled { .. } => ErrorCode::unavailable("server_disabled"),
            Self::VaultEntryMissing { .. } => ErrorCode::unavailable("vault_entry_missing"),
        }
    }
}

/// Returns a server that does not use OAuth. Its vault values are no older than `state`, which caches it.
pub(crate) async fn get_server(
    context: &ReadOnlyContext,
    name: &str,
    org: &str,
    state: Option<&AuthorizationState>,
) -> Result<Arc<Server>, RequestError> {
    let upstreams = &context.snapshot.upstreams;
    if !upstreams.get_server_config(name).is_some_and(ServerConfig::uses_vault) {
        return Ok(upstreams.get(name).map_err(|cause| ServerError::disabled(name, cause))?);
    }
    if let Some(server) = state.and_then(|state| state.servers.lock().get(name).cloned()) {
        return Ok(server);
    }
    let values = Box::pin(load_vault_values(context, name, org)).await?;
    let server = get_server_with_values(context, name, org, values)?;
    if let Some(state) = state {
        state.servers.lock().insert(name.to_owned(), Arc::clone(&server));
    }
    Ok(server)
}

/// `owner` identifies whose `values` they are. Each owner gets its own sessions and processes.
pub(crate) fn get_server_with_values(
    context: &ReadOnlyContext,
    name: &str,
    owner: &str,
    values: VaultValues,
) -> Result<Arc<Server>, ServerError> {
    let server = context.snapshot.upstreams.get_vault_instance(name, owner, values);
    server.map_err(|cause| ServerError::disabled(name, cause))
}

/// Decrypts the vault entries that the config of `server` references.
pub(crate) async fn load_vault_values(
    context: &ReadOnlyContext,
    server: &str,
    org: &str,
) -> Result<VaultValues, RequestError> {
    let mut values = VaultValues::new();
    let Some(config) = context.snapshot.upstreams.get_server_config(server) else {
        return Ok(values);
    };
    let entries: Vec<_> = config.list_vault_names().collect();
    for entry in entries {
        let Some(row) = context.get_store(org)?.read::<Credential>(entry).await? else {
            let server = server.to_owned();
            return Err(ServerError::VaultEntryMissing { server, entry: entry.to_owned() }.into());
        };
        values.insert(entry.to_owned(), context.get_vault(org).decrypt_secret(&row)?);
    }
    Ok(values)
}
