//! Stored key rotation proofs, which outlive the secrets that signed them.

use std::collections::BTreeSet;

use super::TenantLedger;
use crate::crypto::KeyRotationProof;
use crate::store::{StoreError, Stored, Write};

impl Stored for KeyRotationProof {
    const KIND: &'static str = "handover";
}

impl TenantLedger {
    /// Lists the proofs of the current secrets and the stored proofs of earlier rotations.
    pub(crate) async fn list_handovers(&self) -> Result<Vec<KeyRotationProof>, StoreError> {
        let rows = self.tenant.list_all::<KeyRotationProof>().await?;
        let mut proofs: BTreeSet<_> = rows.into_iter().map(|row| row.value).collect();
        proofs.extend(self.keyring.sign_rotation_proofs());
        Ok(proofs.into_iter().collect())
    }

    /// Returns the writes that store the proofs of the current secrets.
    pub(crate) fn build_handover_writes(&self) -> impl Iterator<Item = Write> {
        self.keyring
            .sign_rotation_proofs()
            .map(|proof| Write::put(&format!("{} {}", proof.from, proof.to), &proof))
    }
}
