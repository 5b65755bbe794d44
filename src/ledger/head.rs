//! The head of a chain, stored until a checkpoint covers it.

use serde::{Deserialize, Serialize};

use super::Receipt;
use crate::crypto::{Hex, KeyId, Keyring, Purpose};
use crate::json;
use crate::store::{Stored, Write};

/// The last record of a chain that has advanced since the last checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) receipt: Receipt,
    key: KeyId,
    mac: Hex<32>,
}

impl Stored for Head {
    const KIND: &'static str = "head";
}

impl Head {
    pub(super) fn build_write(keyring: &Keyring, org: &str, receipt: Receipt) -> Write {
        let key = keyring.get_current_mac_key(Purpose::Head);
        let mac = key.sign(&[&json::to_vec(&(org, receipt), 0)]);
        Write::put(&receipt.chain.to_string(), &Self { receipt, key: key.id(), mac })
    }

    /// Whether the HMAC is valid. `None` if `keyring` does not have its key.
    pub(super) fn verify_mac(&self, keyring: &Keyring, org: &str) -> Option<bool> {
        let key = keyring.find_mac_key(Purpose::Head, self.key)?;
        Some(key.verify(&[&json::to_vec(&(org, self.receipt), 0)], &self.mac))
    }
}
