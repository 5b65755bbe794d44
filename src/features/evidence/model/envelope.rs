//! A sealed pack as clients receive it, and its offline verification.
//!
//! The pack is signed by the key that was current when the claim was locked. That key may since have
//! been retired because it leaked, so the current key endorses the whole envelope. Only a trusted key
//! or its successor is accepted as the endorser.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::pack::{FORMAT_VERSION, PACK_LABEL, Seal, build_signed_message};
use super::{Pack, SealedPack};
use crate::crypto::{
    KeyRotationProof, PublicKey, Sha256Digest, Signature, SigningKey, TrustedKeys,
};
use crate::json::{self, Object};
use crate::ledger::{Receipt, VerifiedRecord};

/// The name of the envelope's member, and the label of its signature.
const ENDORSEMENT: &str = "endorsement";

/// A sealed pack, with everything that `governed-mcp evidence verify` needs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "EvidenceEnvelope")]
pub(crate) struct Envelope {
    #[schemars(with = "Pack")]
    pack: Box<RawValue>,
    pub(crate) signer: PublicKey,
    pub(crate) sig: Signature,
    /// The receipt of the `evidence.sealed` record.
    pub(crate) receipt: Option<Receipt>,
    /// The hash of the record that precedes it in its chain.
    prev_sig: Option<Sha256Digest>,
    /// Whether the ledger has an `evidence.sealed` record that matches the pack.
    pub(crate) ledger_ok: bool,
    handovers: Vec<KeyRotationProof>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endorsement: Option<Endorsement>,
}

/// The current key's signature of the other members of the envelope.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Endorsement {
    signer: PublicKey,
    sig: Signature,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PackVerifyError {
    #[error("it is not an evidence pack: {0}; save the whole response of GET /v1/evidence/ID")]
    Malformed(String),
    #[error("it has format {0}, and this release knows {FORMAT_VERSION}; upgrade")]
    UnsupportedVersion(u64),
    #[error("it has been changed since the gateway signed it")]
    InvalidSignature,
    #[error(
        "it is signed by {0}, which is not linked to the trusted key; if the secret has rotated, fetch the pack again"
    )]
    UntrustedSigner(PublicKey),
    #[error("the gateway's ledger does not hold the record of its sealing")]
    NotOnLedger,
}

impl Envelope {
    /// Ed25519 is deterministic, so the result is identical until `key` rotates.
    pub(crate) fn new(
        sealed: SealedPack,
        seal_record: Option<VerifiedRecord>,
        handovers: Vec<KeyRotationProof>,
        key: &SigningKey,
    ) -> Self {
        let seal_record = seal_record.filter(|record| {
            serde_json::from_str::<Seal>(record.inputs.get())
                .is_ok_and(|seal| seal == sealed.to_seal())
        });
        let mut envelope = Self {
            pack: sealed.pack,
            signer: sealed.signer,
            sig: sealed.sig,
            receipt: seal_record.as_ref().map(|record| record.receipt),
            prev_sig: seal_record.as_ref().map(|record| record.prev),
            ledger_ok: seal_record.is_some(),
            handovers,
            endorsement: None,
        };
        let sig = key.sign(&build_signed_message(ENDORSEMENT, &json::to_raw(&envelope)));
        envelope.endorsement = Some(Endorsement { signer: key.public, sig });
        envelope
    }

    /// Parses `text` as an envelope, checks both signatures, and returns its pack.
    pub(crate) fn verify(text: &str, trusted_keys: &[PublicKey]) -> Result<Pack, PackVerifyError> {
        let mut members =
            Object::parse(text).map_err(|error| PackVerifyError::Malformed(error.to_string()))?;
        json::check_strict(text).map_err(|error| PackVerifyError::Malformed(error.to_string()))?;
        let envelope: Self = json::from_str(text).map_err(PackVerifyError::Malformed)?;
        let pack = envelope.parse_pack()?;
        let endorsement = envelope.endorsement.ok_or(PackVerifyError::InvalidSignature)?;

        members.take(ENDORSEMENT);
        let endorsed_message = build_signed_message(ENDORSEMENT, &json::to_raw(&members));
        let pack_message = build_signed_message(PACK_LABEL, &envelope.pack);
        if !endorsement.signer.verify(&endorsed_message, &endorsement.sig)
            || !envelope.signer.verify(&pack_message, &envelope.sig)
        {
            return Err(PackVerifyError::InvalidSignature);
        }

        let linked_keys = TrustedKeys::new(trusted_keys, &envelope.handovers);
        if !linked_keys.is_current(&endorsement.signer) {
            return Err(PackVerifyError::UntrustedSigner(endorsement.signer));
        }
        if !linked_keys.contains(&envelope.signer) {
            return Err(PackVerifyError::UntrustedSigner(envelope.signer));
        }
        if !envelope.ledger_ok {
            return Err(PackVerifyError::NotOnLedger);
        }
        Ok(pack)
    }

    /// Checks no signature.
    pub(crate) fn parse_pack(&self) -> Result<Pack, PackVerifyError> {
        if let Some(version) = json::get_at_path(&self.pack, ["v"])
            && let Ok(version) = version.get().parse()
            && version > u64::from(FORMAT_VERSION)
        {
            return Err(PackVerifyError::UnsupportedVersion(version));
        }
        json::from_str(self.pack.get()).map_err(PackVerifyError::Malformed)
    }
}
