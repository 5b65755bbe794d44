//! Loads the secret from which every key is derived.

use std::fs;
use std::io;
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};

use super::{HostMode, SetupError};
use crate::auth::demo;
use crate::config::{Env, Source};
use crate::crypto;
use crate::files::{create_private_directory, write_private_file};

pub(super) fn load_secret(
    source: &Source,
    env: &Env,
    host_mode: HostMode,
) -> Result<SecretString, SetupError> {
    match env.get_secret("GATEWAY_SECRET") {
        Some(secret) if secret.expose_secret().contains(demo::SECRET) => {
            Err(SetupError::DemoSecret)
        }
        Some(secret) => Ok(secret),
        None if host_mode == HostMode::Function => Err(SetupError::NoSecret),
        None => {
            let directory = source.get_data_directory(env);
            load_or_create_secret(&directory, &source.get_secret_path(env))
                .map_err(|source| SetupError::DataDirectory { directory, source })
        }
    }
}

/// Reads the secret in the data directory, or creates it. If two processes race, the first one wins.
fn load_or_create_secret(directory: &Path, path: &Path) -> io::Result<SecretString> {
    if !path.exists() {
        create_private_directory(directory)?;
        let secret = crypto::generate_random_bytes::<32>().map_err(io::Error::other)?;
        match write_private_file(path, &secret.to_string())?.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(failure.error);
            }
            _ => {}
        }
    }
    Ok(fs::read_to_string(path)?.into())
}
