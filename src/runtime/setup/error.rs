//! The errors that prevent a gateway from starting.

use std::io;
use std::path::PathBuf;

use crate::auth::KeyError;
use crate::config::ConfigError;
use crate::crypto::SecretError;
use crate::store::PostgresUrlError;

/// Each message names a setting, and never its value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(
        "GATEWAY_SECRET is not set; set it to 32 or more random characters, such as the one that `governed-mcp init` writes to .env"
    )]
    NoSecret,
    #[error("GATEWAY_SECRET holds the published demo secret; `governed-mcp init` makes a real one")]
    DemoSecret,
    #[error(
        "no principal has a key, so nobody could sign in; set GATEWAY_AGENT_KEY or another variable that `keyEnv` names (`governed-mcp init` writes them to .env)"
    )]
    NoKeys,
    #[error(
        "demo mode, whose keys are public, cannot run with {0}; unset GATEWAY_DEMO and run `governed-mcp init` to make real keys"
    )]
    DemoConflict(&'static str),
    #[error(
        "`jwt` needs the variable {variable}, with a secret of at least {min_bytes} characters; set it"
    )]
    JwtSecretMissing { variable: String, min_bytes: usize },
    #[error(transparent)]
    DatabaseUrl(#[from] PostgresUrlError),
    #[error("GATEWAY_STORE can only be `log`; unset it to use DATABASE_URL, or SQLite in the CLI")]
    UnknownStore,
    #[error(
        "the config has servers and DATABASE_URL is not set, so no suspension would apply; set DATABASE_URL, or GATEWAY_STORE=log to run without a store"
    )]
    NoStore,
    #[error(
        "no secret in GATEWAY_SECRET yields the key that the config's `identity.fingerprint` pins; set the right secret, or pin the new key"
    )]
    FingerprintMismatch,
    #[error("cannot store a secret in {}: {source}; set GATEWAY_SECRET, or GATEWAY_DATA_DIR to a writable directory", directory.display())]
    DataDirectory { directory: PathBuf, source: io::Error },
}
