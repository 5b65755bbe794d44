//! Digests, the keys that derive from `GATEWAY_SECRET`, and TLS trust.

mod digest;
mod encryption;
mod key_rotation;
mod keyring;
mod signed;
mod signing;
#[cfg(test)]
mod tests;
mod tls;
mod token;

pub(crate) use digest::{ContentDigest, Hex, Sha256Digest};
pub(crate) use encryption::{DecryptError, Encrypted};
pub(crate) use key_rotation::{KeyRotationProof, TrustedKeys};
pub(crate) use keyring::{KeyId, Keyring, MacKey, Purpose, SecretError};
pub(crate) use signed::Signed;
pub(crate) use signing::{PublicKey, Signature, SigningKey};
pub(crate) use tls::{TlsRoots, is_loopback, is_secure_url};
pub(crate) use token::TokenError;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the operating system's random number generator failed: {0}")]
pub(crate) struct RngError(getrandom::Error);

pub(crate) fn generate_random_bytes<const N: usize>() -> Result<Hex<N>, RngError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(RngError)?;
    Ok(Hex(bytes))
}

/// Generates an id such as `sus_0123456789abcdef`.
pub(crate) fn generate_id(prefix: &str) -> Result<String, RngError> {
    Ok(format!("{prefix}_{}", generate_random_bytes::<8>()?))
}

/// Generates an id that sorts before those with a smaller `millis`, so ascending order is newest first.
pub(crate) fn generate_time_ordered_id(prefix: &str, millis: i64) -> Result<String, RngError> {
    Ok(format!("{}{}", format_time_ordered_prefix(prefix, millis), generate_random_bytes::<6>()?))
}

/// Returns the prefix shared by the ids generated at `millis`.
pub(crate) fn format_time_ordered_prefix(prefix: &str, millis: i64) -> String {
    const MAX_MILLIS: i64 = (1 << 48) - 1;
    format!("{prefix}_{:012x}", MAX_MILLIS - millis.clamp(0, MAX_MILLIS))
}

/// Returns `true` with probability `rate`.
pub(crate) fn sample_bernoulli(rate: f64) -> Result<bool, RngError> {
    let Hex(bytes) = generate_random_bytes()?;
    Ok(f64::from(u32::from_be_bytes(bytes)) < rate * (f64::from(u32::MAX) + 1.0))
}
