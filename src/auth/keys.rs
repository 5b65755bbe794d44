//! Bearer keys. Only their digests are retained.

use std::sync::Arc;

use secrecy::ExposeSecret;
use subtle::{ConditionallySelectable, ConstantTimeEq};

use super::{Caller, demo};
use crate::catalog::Catalog;
use crate::config::{Env, PrincipalConfig};
use crate::crypto::Sha256Digest;

/// Contains the first agent's key. Under stdio it is also the credential that the process presents.
pub(crate) const AGENT_KEY_VARIABLE: &str = "GATEWAY_AGENT_KEY";

/// Contains the first human's key.
pub(crate) const HUMAN_KEY_VARIABLE: &str = "GATEWAY_HUMAN_KEY";

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("{0} starts with `sha256:` but is not followed by 64 hex digits; correct it")]
    MalformedDigest(String),
    #[error("{0} and {1} hold the same key for different principals; give each its own")]
    Shared(String, String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyTableOptions {
    pub(crate) is_demo: bool,
    /// Whether `GATEWAY_AGENT_KEY` is being presented, and so may contain any principal's key.
    pub(crate) presents_agent_key: bool,
}

#[derive(Debug)]
pub(crate) struct KeyTable {
    keys: Vec<Key>,
    /// The settings that contain a demo key outside demo mode, and are ignored.
    pub(crate) ignored_settings: Vec<String>,
}

#[derive(Debug)]
struct Key {
    digest: Sha256Digest,
    setting: String,
    caller: Arc<Caller>,
}

impl KeyTable {
    pub(crate) fn new(
        catalog: &Arc<Catalog>,
        env: &Env,
        options: KeyTableOptions,
    ) -> Result<Self, KeyError> {
        let mut table = Self { keys: Vec::new(), ignored_settings: Vec::new() };
        for principal in &catalog.config.settings.principals {
            let digests = read_key_digests(principal, env, options.is_demo)?;
            if digests.is_empty() {
                continue;
            }
            let caller = Arc::new(Caller::new(catalog, principal));
            for (setting, digest) in digests {
                if !options.is_demo && demo::is_published(digest) {
                    table.ignored_settings.push(setting);
                } else {
                    table.keys.push(Key { digest, setting, caller: Arc::clone(&caller) });
                }
            }
        }
        table.keys.sort_by_key(|key| (key.digest, key.setting == AGENT_KEY_VARIABLE));
        if options.presents_agent_key {
            table.keys.dedup_by(|key, earlier| {
                key.digest == earlier.digest && key.setting == AGENT_KEY_VARIABLE
            });
        }
        for [key, next_key] in table.keys.array_windows() {
            if key.digest == next_key.digest && !Arc::ptr_eq(&key.caller, &next_key.caller) {
                return Err(KeyError::Shared(key.setting.clone(), next_key.setting.clone()));
            }
        }
        Ok(table)
    }

    /// Whether any key is set, usable or not, or an identity provider is configured.
    pub(crate) fn has_configured_credentials(catalog: &Catalog, env: &Env) -> bool {
        catalog.config.settings.jwt.is_some()
            || catalog.config.settings.principals.iter().any(|principal| {
                !principal.key_sha256.as_slice().is_empty()
                    || principal.key_env.as_slice().iter().any(|name| env.contains(name))
            })
    }

    pub(crate) fn can_sign_in(&self, principal_id: &str) -> bool {
        self.list_keys(principal_id).next().is_some()
    }

    /// Lists the digest and the caller of each key of `principal_id`.
    pub(super) fn list_keys(
        &self,
        principal_id: &str,
    ) -> impl Iterator<Item = (Sha256Digest, &Arc<Caller>)> {
        self.keys
            .iter()
            .filter(move |key| *key.caller.principal.id == *principal_id)
            .map(|key| (key.digest, &key.caller))
    }

    /// Compares `presented_key` with every key in constant time.
    pub(crate) fn find_caller(&self, presented_key: &[u8]) -> Option<&Arc<Caller>> {
        let digest = to_words(Sha256Digest::hash_bytes(presented_key));
        let mut match_index = u64::MAX;
        for (index, key) in (0..).zip(&self.keys) {
            match_index.conditional_assign(&index, to_words(key.digest).ct_eq(&digest));
        }
        Some(&self.keys.get(usize::try_from(match_index).ok()?)?.caller)
    }
}

/// Two wide comparisons cost a sixteenth of 32 narrow ones.
fn to_words(digest: Sha256Digest) -> [u128; 2] {
    let halves = [digest.0.first_chunk(), digest.0.last_chunk()];
    halves.map(|half| half.copied().map_or(0, u128::from_ne_bytes))
}

/// Returns the digest of each key of `principal`, with the name of the setting that contains it.
fn read_key_digests(
    principal: &PrincipalConfig,
    env: &Env,
    is_demo: bool,
) -> Result<Vec<(String, Sha256Digest)>, KeyError> {
    let configured = principal.key_sha256.as_slice().iter();
    let mut digests: Vec<_> =
        configured.map(|&digest| (format!("the keySha256 of {}", principal.id), digest)).collect();
    for variable in principal.key_env.as_slice() {
        if is_demo && let Some(key) = demo::get_key(variable) {
            digests.push((format!("the demo key of {variable}"), Sha256Digest::hash_bytes(key)));
        }
        let Some(value) = env.get_secret(variable) else { continue };
        let digest = match value.expose_secret().strip_prefix("sha256:") {
            Some(hex) => hex.parse().map_err(|_| KeyError::MalformedDigest(variable.clone()))?,
            None => Sha256Digest::hash_bytes(value.expose_secret()),
        };
        digests.push((variable.clone(), digest));
    }
    Ok(digests)
}
