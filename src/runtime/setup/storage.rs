//! Selects the store that the environment names.

use super::{HostMode, SetupError};
use crate::config::{Env, Source};
use crate::crypto::{Keyring, Purpose};
use crate::ledger::{LogLedger, LogStream};
use crate::runtime::storage::{Storage, TenantLedgers};
use crate::store::{Postgres, Store};
use crate::time::Clock;

pub(super) const STORE_VARIABLE: &str = "GATEWAY_STORE";
pub(super) const URL_VARIABLES: [&str; 2] = ["DATABASE_URL", "POSTGRES_URL"];

/// Returns `None` for log-only mode.
pub(super) fn select_store(
    source: &Source,
    env: &Env,
    host_mode: HostMode,
    is_demo: bool,
    clock: Clock,
) -> Result<Option<Store>, SetupError> {
    match env.get(STORE_VARIABLE).as_deref() {
        Some("log") => return Ok(None),
        Some(_) => return Err(SetupError::UnknownStore),
        None => {}
    }
    for variable in URL_VARIABLES {
        let Some(url) = env.get_secret(variable) else { continue };
        let is_preview = env.get("VERCEL_ENV").as_deref() == Some("preview");
        let postgres = Postgres::new(variable, &url, env.get("DATABASE_CA"), is_preview, clock)?;
        return Ok(Some(Store::Postgres(Box::new(postgres))));
    }
    if host_mode == HostMode::Function {
        return Ok(None);
    }
    let file_name = if is_demo { "demo.db" } else { "gateway.db" };
    Ok(Some(Store::new_sqlite(source.get_data_directory(env).join(file_name), clock)))
}

pub(super) fn build_storage(
    store: Option<Store>,
    keyring: &'static Keyring,
    host_mode: HostMode,
    clock: Clock,
) -> Storage {
    if let Some(store) = store {
        return Storage::Store(TenantLedgers::new(store, keyring, clock));
    }
    // Under stdio, standard output carries the protocol.
    let stream = if host_mode == HostMode::Stdio { LogStream::Stderr } else { LogStream::Stdout };
    Storage::Log(Box::new(LogLedger::new(
        keyring.get_current_mac_key(Purpose::Log).clone(),
        stream,
        clock,
    )))
}
