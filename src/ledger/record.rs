//! Parses and authenticates a stored record.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Receipt;
use super::chain::ChainId;
use crate::crypto::{Hex, KeyId, Keyring, Purpose, Sha256Digest};
use crate::json::Object;

pub(super) const RECORD_PREFIX: &str = r#"{"v":1,"chain":""#;

#[derive(Debug, Deserialize)]
pub(super) struct Record<'a> {
    pub(super) chain: ChainId,
    pub(super) seq: i64,
    pub(super) ts: &'a str,
    #[serde(borrow)]
    pub(super) org: Cow<'a, str>,
    pub(super) event: &'a str,
    #[serde(borrow)]
    pub(super) actor: Cow<'a, str>,
    pub(super) subject: Option<String>,
    pub(super) inputs: &'a RawValue,
    pub(super) prev: Sha256Digest,
    pub(super) key: KeyId,
    mac: Hex<32>,
    #[serde(skip)]
    pub(super) line: &'a str,
}

impl<'a> Record<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        if !line.starts_with(RECORD_PREFIX) {
            return None;
        }
        let record = serde_json::from_str(line).ok()?;
        Some(Self { line, ..record })
    }

    pub(super) fn to_receipt(&self) -> Receipt {
        Receipt { chain: self.chain, seq: self.seq, hash: Sha256Digest::hash_bytes(self.line) }
    }

    /// Whether the HMAC is valid. `None` if `keyring` does not have its key.
    pub(super) fn verify_mac(&self, keyring: &Keyring, purpose: Purpose) -> Option<bool> {
        let key = keyring.find_mac_key(purpose, self.key)?;
        let signed = self.line.strip_suffix(&format!(r#","mac":"{}"}}"#, self.mac));
        Some(
            signed.is_some_and(|signed| {
                key.verify(&[&Sha256Digest::hash_bytes(signed).0], &self.mac)
            }),
        )
    }

    pub(super) fn has_input(&self, name: &str, value: &str) -> bool {
        Object::parse(self.inputs.get())
            .is_ok_and(|inputs| inputs.get_str(name).as_deref() == Some(value))
    }
}
