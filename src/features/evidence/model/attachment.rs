//! The evidence that can be attached to a claim.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::accounting::Engine;
use crate::crypto::Sha256Digest;
use crate::features::spend::ProposalView;
use crate::json;
use crate::ledger::Receipt;
use crate::money::Cents;
use crate::store::Stored;
use crate::time::Time;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Attachment {
    Document(Document),
    Tokens(TokenEvent),
    Run(EngineRun),
    /// A settled proposal, as it was when it was attached.
    Proposal(#[schemars(with = "ProposalView")] Box<RawValue>),
    Receipt(Citation),
}

/// A source document. Its content is not stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) sha256: Sha256Digest,
    /// The size of the content. `null` if the request gave only `sha256`.
    pub(crate) bytes: Option<usize>,
    pub(crate) attached_by: String,
    pub(crate) at: Time,
}

/// A model's token usage and its cost.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenEvent {
    pub(crate) id: String,
    pub(crate) claim_id: String,
    pub(crate) model: String,
    pub(crate) tokens: u64,
    pub(crate) amount_cents: Cents,
    pub(crate) at: Time,
}

/// One run of an accounting engine. A claim's row omits `inputs` and `payload`, which are large.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EngineRun {
    pub(crate) id: String,
    pub(crate) kind: Engine,
    pub(crate) version: u32,
    /// The digest of `inputs` and `payload`.
    pub(crate) sha256: Sha256Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inputs: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) payload: Option<Box<RawValue>>,
}

impl Stored for EngineRun {
    const KIND: &'static str = "claim.run";
}

/// A ledger record, with the receipt that identifies it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Citation {
    pub(crate) receipt: Receipt,
    pub(crate) record: Box<RawValue>,
}

/// The result of running an engine again on the `inputs` of an [`EngineRun`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reproduction {
    Matches,
    Differs,
    /// The run was made by another version of the engine, so it was not repeated.
    OtherVersion,
}

impl EngineRun {
    pub(crate) fn new(
        id: String,
        kind: Engine,
        inputs: Box<RawValue>,
        payload: Box<RawValue>,
    ) -> Self {
        Self {
            id,
            kind,
            version: kind.get_version(),
            sha256: hash_run(Some(&inputs), Some(&payload)),
            inputs: Some(inputs),
            payload: Some(payload),
        }
    }

    pub(crate) fn reproduce(&self) -> Reproduction {
        if self.version != self.kind.get_version() {
            return Reproduction::OtherVersion;
        }
        if let Some(inputs) = &self.inputs
            && let Some(expected) = &self.payload
            && let Ok(actual) = self.kind.measure_json(inputs.get())
            && json::canonicalize(actual.get()) == json::canonicalize(expected.get())
        {
            return Reproduction::Matches;
        }
        Reproduction::Differs
    }

    pub(super) fn compute_digest(&self) -> Sha256Digest {
        hash_run(self.inputs.as_deref(), self.payload.as_deref())
    }

    /// The combined size of `inputs` and `payload`.
    pub(super) fn count_content_bytes(&self) -> usize {
        self.inputs.iter().chain(&self.payload).map(|content| content.get().len()).sum()
    }

    /// A copy without `inputs` and `payload`.
    pub(super) fn to_summary(&self) -> Self {
        Self { id: self.id.clone(), inputs: None, payload: None, ..*self }
    }
}

fn hash_run(inputs: Option<&RawValue>, payload: Option<&RawValue>) -> Sha256Digest {
    Sha256Digest::hash_json(&(inputs, payload))
}
