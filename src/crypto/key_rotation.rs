//! Proofs that extend trust from one public key to the next when the secret rotates.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Keyring, PublicKey, Signature};

/// A statement that `to` succeeds `from`, signed by both keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyRotationProof {
    pub(crate) from: PublicKey,
    pub(crate) to: PublicKey,
    from_sig: Signature,
    to_sig: Signature,
}

/// The keys reachable from an auditor's trusted keys through valid rotation proofs.
#[derive(Debug)]
pub(crate) struct TrustedKeys {
    /// The auditor's keys and their successors.
    current: BTreeSet<PublicKey>,
    /// The keys in `current` and their predecessors.
    all: BTreeSet<PublicKey>,
}

impl Keyring {
    /// Signs a proof from each retired key to the current key.
    pub(crate) fn sign_rotation_proofs(&self) -> impl Iterator<Item = KeyRotationProof> {
        self.signing_keys().skip(1).map(|retired_key| {
            let current_key = self.signing_key();
            let from = retired_key.public;
            let statement = format_statement(from, current_key.public);
            KeyRotationProof {
                from,
                to: current_key.public,
                from_sig: retired_key.sign(&statement),
                to_sig: current_key.sign(&statement),
            }
        })
    }
}

impl KeyRotationProof {
    fn is_valid(&self) -> bool {
        let statement = format_statement(self.from, self.to);
        self.from.verify(&statement, &self.from_sig) && self.to.verify(&statement, &self.to_sig)
    }
}

impl TrustedKeys {
    pub(crate) fn new(trusted: &[PublicKey], proofs: &[KeyRotationProof]) -> Self {
        let valid = proofs.iter().filter(|proof| proof.is_valid());
        let forward_edges: Vec<_> = valid.map(|proof| (proof.from, proof.to)).collect();
        let backward_edges: Vec<_> = forward_edges.iter().map(|&(from, to)| (to, from)).collect();
        let current = find_reachable_keys(trusted.iter().copied().collect(), &forward_edges);
        Self { all: find_reachable_keys(current.clone(), &backward_edges), current }
    }

    /// Excludes predecessors: one may have been retired because it leaked, so its signature cannot
    /// authenticate a whole file.
    pub(crate) fn is_current(&self, key: &PublicKey) -> bool {
        self.current.contains(key)
    }

    pub(crate) fn contains(&self, key: &PublicKey) -> bool {
        self.all.contains(key)
    }
}

fn format_statement(from: PublicKey, to: PublicKey) -> Vec<u8> {
    format!("governed-mcp handover 1 {from} {to}").into_bytes()
}

fn find_reachable_keys(
    mut keys: BTreeSet<PublicKey>,
    edges: &[(PublicKey, PublicKey)],
) -> BTreeSet<PublicKey> {
    while edges.iter().any(|(from, to)| keys.contains(from) && keys.insert(*to)) {}
    keys
}
