//! A claim as clients see it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Citation, Claim, Document, EngineRun, LockState, TokenEvent};
use crate::crypto::Sha256Digest;
use crate::features::spend::ProposalView;
use crate::time::Time;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimView {
    id: String,
    title: String,
    narrative: String,
    agent_id: String,
    subject: Option<String>,
    created_at: Time,
    documents: Vec<Document>,
    engine_outputs: Vec<EngineRun>,
    token_events: Vec<TokenEvent>,
    #[schemars(with = "Vec<ProposalView>")]
    proposals: Vec<Box<RawValue>>,
    receipts: Vec<Citation>,
    locked_by: Option<String>,
    locked_at: Option<Time>,
    lock_state: LockState,
    /// An approver passes this when locking, so that only the reviewed content is sealed.
    digest: Sha256Digest,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimSummary {
    id: String,
    title: String,
    agent_id: String,
    lock_state: LockState,
    document_count: usize,
    created_at: Time,
    locked_by: Option<String>,
    locked_at: Option<Time>,
}

impl Claim {
    pub(crate) fn into_view(self) -> ClaimView {
        ClaimView {
            lock_state: self.get_lock_state(),
            digest: self.compute_digest(),
            id: self.id,
            title: self.title,
            narrative: self.narrative,
            agent_id: self.agent_id,
            subject: self.subject,
            created_at: self.created_at,
            documents: self.documents,
            engine_outputs: self.engine_outputs,
            token_events: self.token_events,
            proposals: self.proposals,
            receipts: self.receipts,
            locked_by: self.locked_by,
            locked_at: self.locked_at,
        }
    }

    pub(crate) fn into_summary(self) -> ClaimSummary {
        ClaimSummary {
            lock_state: self.get_lock_state(),
            document_count: self.documents.len(),
            id: self.id,
            title: self.title,
            agent_id: self.agent_id,
            created_at: self.created_at,
            locked_by: self.locked_by,
            locked_at: self.locked_at,
        }
    }
}
