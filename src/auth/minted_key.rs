//! The key of a machine identity. Only its digest is stored.

use secrecy::SecretString;

use crate::crypto::{self, Hex, RngError, Sha256Digest};

const PREFIX: &str = "gmcpid_";

/// A minted key's text is a prefix, a short digest of its organisation, and random bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MintedKey {
    org: Hex<8>,
    digest: Sha256Digest,
}

impl MintedKey {
    pub(crate) fn generate(org: &str) -> Result<(Self, SecretString), RngError> {
        let org = hash_org(org);
        let key = format!("{PREFIX}{org}_{}", crypto::generate_random_bytes::<24>()?);
        Ok((Self { org, digest: Sha256Digest::hash_bytes(&key) }, key.into()))
    }

    pub(crate) fn parse(key: &[u8]) -> Option<Self> {
        let (org, _) = str::from_utf8(key).ok()?.strip_prefix(PREFIX)?.split_once('_')?;
        Some(Self { org: org.parse().ok()?, digest: Sha256Digest::hash_bytes(key) })
    }

    pub(crate) fn has_org(&self, org: &str) -> bool {
        self.org == hash_org(org)
    }

    pub(crate) fn get_row_id(&self) -> String {
        self.digest.to_string()
    }
}

fn hash_org(org: &str) -> Hex<8> {
    Sha256Digest::hash_bytes(org).prefix()
}
