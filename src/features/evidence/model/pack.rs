//! Locking a claim, and the signed pack that this produces.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Citation, Claim, ClaimError, Document, EngineRun, LockState, TokenEvent};
use crate::auth::Caller;
use crate::crypto::{PublicKey, Sha256Digest, Signature, SigningKey};
use crate::json;
use crate::ledger::{Event, Transaction};
use crate::store::{Stored, Version, Write};
use crate::time::Time;

pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const PACK_LABEL: &str = "pack";
const CONTROL_ID: &str = "ICFR-CFO-MESH-01";

/// The content of a claim at the time that it was locked.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "EvidencePack")]
pub(crate) struct Pack {
    #[serde(rename = "v")]
    format_version: u32,
    pub(crate) control_id: String,
    pub(crate) org: String,
    pub(crate) claim_id: String,
    pub(crate) title: String,
    pub(crate) narrative: String,
    pub(crate) agent_id: String,
    pub(crate) subject: Option<String>,
    pub(crate) created_at: Time,
    lock_state: LockState,
    pub(crate) locked_by: String,
    pub(crate) notes: Option<String>,
    /// The digest of the claim that the approver reviewed.
    pub(crate) digest: Sha256Digest,
    pub(crate) documents: Vec<Document>,
    pub(crate) engines: Vec<EngineRun>,
    pub(crate) token_sources: Vec<TokenEvent>,
    pub(crate) proposals: Vec<Box<RawValue>>,
    pub(crate) receipts: Vec<Citation>,
    pub(crate) sealed_at: Time,
}

/// A pack's JSON text and its signature, which are generated only once. The row's id is the claim's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SealedPack {
    pub(super) pack: Box<RawValue>,
    pub(super) signer: PublicKey,
    pub(super) sig: Signature,
}

impl Stored for SealedPack {
    const KIND: &'static str = "claim.pack";
}

/// An approver's decision to lock a claim.
#[derive(Debug)]
pub(crate) struct ClaimApproval<'a> {
    pub(crate) approver: &'a Caller,
    pub(crate) reviewed_digest: Sha256Digest,
    pub(crate) notes: Option<String>,
}

/// The inputs of an `evidence.sealed` record.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Seal {
    pack_sha256: Sha256Digest,
    signer: PublicKey,
    sig: Signature,
}

impl Claim {
    /// Locks the claim and seals its pack. `runs` are the claim's engine runs with their content. The
    /// transaction conflicts if the claim's row has changed since `version`.
    pub(crate) fn prepare_lock(
        &mut self,
        version: Version,
        approval: &ClaimApproval<'_>,
        runs: Vec<EngineRun>,
        key: &SigningKey,
        now: Time,
    ) -> Result<Transaction, ClaimError> {
        self.check_lockable(approval, &runs)?;
        self.locked_by = Some(approval.approver.format_name());
        self.locked_at = Some(now);
        let sealed = SealedPack::new(&Pack::new(self, runs, approval, now), key);
        Ok(Transaction {
            entries: vec![
                self.build_entry(Event::CLAIM_LOCKED, &json::Empty {}),
                self.build_entry(Event::EVIDENCE_SEALED, &sealed.to_seal()),
            ],
            writes: vec![Write::replace(&self.id, version, self), Write::insert(&self.id, &sealed)],
        })
    }

    fn check_lockable(
        &self,
        approval: &ClaimApproval<'_>,
        runs: &[EngineRun],
    ) -> Result<(), ClaimError> {
        if self.is_owned_by(approval.approver) {
            return Err(ClaimError::ApproverIsOwner);
        }
        if self.get_lock_state() == LockState::Locked {
            return Err(ClaimError::Locked);
        }
        if self.documents.is_empty() {
            return Err(ClaimError::NoDocument);
        }
        if self.compute_digest() != approval.reviewed_digest {
            return Err(ClaimError::DigestMismatch);
        }
        let expected_digests = self.engine_outputs.iter().map(|run| run.sha256);
        if !runs.iter().map(EngineRun::compute_digest).eq(expected_digests) {
            return Err(ClaimError::RunCorrupt);
        }
        Ok(())
    }
}

impl Pack {
    fn new(
        claim: &Claim,
        engines: Vec<EngineRun>,
        approval: &ClaimApproval<'_>,
        sealed_at: Time,
    ) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            control_id: CONTROL_ID.to_owned(),
            org: approval.approver.org().to_owned(),
            claim_id: claim.id.clone(),
            title: claim.title.clone(),
            narrative: claim.narrative.clone(),
            agent_id: claim.agent_id.clone(),
            subject: claim.subject.clone(),
            created_at: claim.created_at,
            lock_state: LockState::Locked,
            locked_by: approval.approver.format_name(),
            notes: approval.notes.clone(),
            digest: claim.compute_digest(),
            documents: claim.documents.clone(),
            engines,
            token_sources: claim.token_events.clone(),
            proposals: claim.proposals.clone(),
            receipts: claim.receipts.clone(),
            sealed_at,
        }
    }
}

impl SealedPack {
    fn new(pack: &Pack, key: &SigningKey) -> Self {
        let pack = json::to_raw(pack);
        let sig = key.sign(&build_signed_message(PACK_LABEL, &pack));
        Self { pack, signer: key.public, sig }
    }

    pub(super) fn to_seal(&self) -> Seal {
        Seal { pack_sha256: hash_canonical(&self.pack), signer: self.signer, sig: self.sig }
    }
}

/// The bytes that a signature of `value` covers. `label` separates packs from endorsements.
pub(super) fn build_signed_message(label: &str, value: &RawValue) -> Vec<u8> {
    let digest = hash_canonical(value);
    format!("governed-mcp evidence {label} {FORMAT_VERSION} {digest}").into_bytes()
}

/// Ignores whitespace, key order and escapes, so that a pack stays valid after a JSON tool rewrites it.
fn hash_canonical(value: &RawValue) -> Sha256Digest {
    Sha256Digest::hash_bytes(json::canonicalize(value.get()))
}
