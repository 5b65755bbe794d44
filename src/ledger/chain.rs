//! The record format. A record's hash is the SHA-256 of its line; its `mac` is the HMAC of the
//! SHA-256 of the line up to `,"mac"`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Event, LedgerEntry};
use crate::crypto::{self, Hex, KeyId, MacKey, RngError, Sha256Digest};
use crate::json;
use crate::time::Time;

pub(super) const VERSION: u32 = 1;
/// The `prev` of a chain's first record.
pub(super) const GENESIS_HASH: Sha256Digest = Hex([0; 32]);

pub(crate) type ChainId = Hex<8>;

/// Identifies one record. Its holder can later prove that the record was deleted or modified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Receipt {
    pub(super) chain: ChainId,
    pub(super) seq: i64,
    pub(super) hash: Sha256Digest,
}

/// The principal that caused an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Actor {
    pub(crate) id: Arc<str>,
    /// The user whom the principal's token identifies.
    pub(crate) subject: Option<Arc<str>>,
}

impl Actor {
    /// The user of a CLI command, who has direct access to the secret and the database.
    pub(crate) fn new_operator() -> Self {
        Self { id: "operator".into(), subject: None }
    }

    pub(crate) fn is_reserved(id: &str) -> bool {
        [Self::new_operator(), Self::new_gateway()].iter().any(|reserved| *reserved.id == *id)
    }

    /// The actor of events that no caller requested.
    pub(crate) fn new_gateway() -> Self {
        Self { id: "gateway".into(), subject: None }
    }
}

#[derive(Serialize)]
struct UnsignedRecord<'a> {
    v: u32,
    chain: ChainId,
    seq: i64,
    ts: Time,
    org: &'a str,
    event: Event,
    actor: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    inputs: &'a RawValue,
    prev: Sha256Digest,
    key: KeyId,
}

/// A chain that this instance alone appends to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chain {
    pub(super) head: Receipt,
}

impl Chain {
    pub(super) fn new() -> Result<Self, RngError> {
        Ok(Self {
            head: Receipt { chain: crypto::generate_random_bytes()?, seq: 0, hash: GENESIS_HASH },
        })
    }

    /// Appends the record of `entry` to `output`, as one line.
    pub(super) fn append(
        &mut self,
        key: &MacKey,
        org: &str,
        actor: &Actor,
        entry: &LedgerEntry,
        now: Time,
        output: &mut Vec<u8>,
    ) {
        let Receipt { chain, seq, hash: prev } = self.head;
        let seq = seq + 1;
        let line_start = output.len();
        let LedgerEntry { event, ref inputs, .. } = *entry;
        json::write(
            output,
            &UnsignedRecord {
                v: VERSION,
                chain,
                seq,
                ts: now,
                org,
                event,
                actor: &actor.id,
                subject: actor.subject.as_deref(),
                inputs,
                prev,
                key: key.id(),
            },
        );
        // Removes the closing brace, so that `mac` can follow.
        output.pop();

        // One pass over the line serves both the HMAC and the hash.
        let hasher = Sha256::new_with_prefix(output.split_at(line_start).1);
        let mac_start = output.len();
        output.extend_from_slice(br#","mac":"#);
        json::write(output, &key.sign(&[&hasher.clone().finalize()]));
        output.push(b'}');
        let hash = Hex(hasher.chain_update(output.split_at(mac_start).1).finalize().into());
        output.push(b'\n');
        self.head = Receipt { chain, seq, hash };
    }
}
