//! A claim: a statement with attached evidence, which an approver can lock.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Attachment, Citation, Document, EngineRun, TokenEvent};
use crate::auth::Caller;
use crate::crypto::{self, RngError, Sha256Digest};
use crate::json;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::store::{Stored, Version, Write};
use crate::time::Time;

const MAX_ATTACHMENTS: usize = 1_000;
/// Keeps the claim's pack within a function's response limit.
const MAX_BYTES: usize = 4_000_000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claim {
    pub(crate) id: String,
    pub(super) title: String,
    pub(super) narrative: String,
    pub(crate) agent_id: String,
    pub(super) subject: Option<String>,
    pub(super) created_at: Time,
    pub(super) documents: Vec<Document>,
    pub(crate) engine_outputs: Vec<EngineRun>,
    pub(super) token_events: Vec<TokenEvent>,
    pub(super) proposals: Vec<Box<RawValue>>,
    pub(super) receipts: Vec<Citation>,
    /// The total size of the attachments, including the engine runs' inputs and payloads.
    bytes: usize,
    pub(super) locked_by: Option<String>,
    pub(super) locked_at: Option<Time>,
}

impl Stored for Claim {
    const KIND: &'static str = "claim";
    const BATCH_SIZE: i64 = 25;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "ClaimLockState")]
pub(crate) enum LockState {
    #[serde(alias = "open", alias = "exploring")]
    Exploring,
    #[serde(alias = "locked")]
    Locked,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClaimError {
    #[error("the claim is locked, and can never change; open another")]
    Locked,
    #[error("the claim has no pack until an approver locks it")]
    NotLocked,
    #[error(
        "a claim holds at most {MAX_ATTACHMENTS} attachments and {MAX_BYTES} bytes; open another"
    )]
    Full,
    #[error("nobody can lock their own claim; ask another approver")]
    ApproverIsOwner,
    #[error("a claim needs a source document before it can be locked; attach one")]
    NoDocument,
    #[error(
        "the claim has changed since it was reviewed; read it again, and lock its new `digest`"
    )]
    DigestMismatch,
    #[error("an engine run of the claim was changed in the database")]
    RunCorrupt,
}

impl Claim {
    pub(crate) fn new(
        owner: &Caller,
        title: String,
        narrative: String,
        now: Time,
    ) -> Result<Self, RngError> {
        Ok(Self {
            id: crypto::generate_time_ordered_id("clm", now.as_millis())?,
            title,
            narrative,
            agent_id: owner.principal.id.to_string(),
            subject: owner.principal.subject.clone(),
            created_at: now,
            documents: Vec::new(),
            engine_outputs: Vec::new(),
            token_events: Vec::new(),
            proposals: Vec::new(),
            receipts: Vec::new(),
            bytes: 0,
            locked_by: None,
            locked_at: None,
        })
    }

    pub(crate) fn prepare_insert(&self) -> Transaction {
        let entry = self.build_entry(Event::CLAIM_OPENED, &json::Empty {});
        Transaction::new(entry, [Write::insert(&self.id, self)])
    }

    /// Returns the transaction, and the attachment as the claim stores it. For a duplicate, these are an
    /// empty transaction and the earlier attachment. `version` is that of the claim's row.
    pub(crate) fn add_attachment(
        &mut self,
        version: Version,
        attachment: Attachment,
    ) -> Result<(Transaction, Attachment), ClaimError> {
        if self.get_lock_state() == LockState::Locked {
            return Err(ClaimError::Locked);
        }
        if let Some(existing) = self.find_duplicate(&attachment) {
            return Ok((Transaction::default(), existing));
        }
        let mut writes = Vec::new();
        let stored = match attachment {
            Attachment::Run(run) => {
                writes.push(Write::insert(&run.id, &run));
                self.bytes += run.count_content_bytes();
                Attachment::Run(run.to_summary())
            }
            other => other,
        };
        self.bytes += json::to_raw(&stored).get().len();
        self.push_attachment(stored.clone());
        if self.bytes > MAX_BYTES || self.count_attachments() > MAX_ATTACHMENTS {
            return Err(ClaimError::Full);
        }
        writes.push(Write::replace(&self.id, version, self));
        let (event, detail) = describe_attachment(&stored);
        Ok((Transaction::new(self.build_entry(event, &detail), writes), stored))
    }

    pub(crate) fn is_owned_by(&self, caller: &Caller) -> bool {
        caller.is_owner(&self.agent_id, self.subject.as_deref())
    }

    pub(crate) fn get_lock_state(&self) -> LockState {
        if self.locked_at.is_some() { LockState::Locked } else { LockState::Exploring }
    }

    /// Hashes everything that an approver reviews. An engine run's content is covered by its `sha256`.
    pub(crate) fn compute_digest(&self) -> Sha256Digest {
        let runs: Vec<_> = self.engine_outputs.iter().map(EngineRun::to_summary).collect();
        let header = (&self.id, &self.title, &self.narrative, &self.agent_id, &self.subject);
        Sha256Digest::hash_json(&(
            header,
            &self.documents,
            runs,
            &self.token_events,
            &self.proposals,
            &self.receipts,
        ))
    }

    /// The entry has the claim's digest, never its title, narrative or document names.
    pub(super) fn build_entry(&self, event: Event, detail: &impl Serialize) -> LedgerEntry {
        #[derive(Serialize)]
        struct Inputs<'a, T> {
            claim: &'a str,
            digest: Sha256Digest,
            #[serde(flatten)]
            detail: T,
        }

        let inputs = Inputs { claim: &self.id, digest: self.compute_digest(), detail };
        LedgerEntry::new(event, &inputs).with_claim(&self.id)
    }

    /// Token events are never duplicates: two equal ones are two costs.
    fn find_duplicate(&self, attachment: &Attachment) -> Option<Attachment> {
        Some(match attachment {
            Attachment::Tokens(_) => return None,
            Attachment::Document(new) => {
                let is_equal = |old: &&Document| old.name == new.name && old.sha256 == new.sha256;
                Attachment::Document(self.documents.iter().find(is_equal)?.clone())
            }
            Attachment::Run(new) => Attachment::Run(
                self.engine_outputs.iter().find(|old| old.sha256 == new.sha256)?.clone(),
            ),
            Attachment::Proposal(new) => Attachment::Proposal(
                self.proposals.iter().find(|old| old.get() == new.get())?.clone(),
            ),
            Attachment::Receipt(new) => Attachment::Receipt(
                self.receipts.iter().find(|old| old.receipt == new.receipt)?.clone(),
            ),
        })
    }

    fn push_attachment(&mut self, attachment: Attachment) {
        match attachment {
            Attachment::Document(document) => self.documents.push(document),
            Attachment::Tokens(event) => self.token_events.push(event),
            Attachment::Run(run) => self.engine_outputs.push(run),
            Attachment::Proposal(proposal) => self.proposals.push(proposal),
            Attachment::Receipt(citation) => self.receipts.push(citation),
        }
    }

    fn count_attachments(&self) -> usize {
        self.documents.len()
            + self.token_events.len()
            + self.engine_outputs.len()
            + self.proposals.len()
            + self.receipts.len()
    }
}

/// Returns the ledger event for `attachment`, and the members that it adds to the entry's inputs.
fn describe_attachment(attachment: &Attachment) -> (Event, Value) {
    match attachment {
        Attachment::Document(document) => {
            (Event::DOCUMENT_ATTACHED, json!({ "sha256": document.sha256 }))
        }
        Attachment::Tokens(TokenEvent { model, tokens, amount_cents, .. }) => (
            Event::TOKENS_RECORDED,
            json!({ "model": model, "tokens": tokens, "amountCents": amount_cents }),
        ),
        Attachment::Run(run) => (
            Event::ENGINE_ATTACHED,
            json!({ "engine": run.kind, "version": run.version, "sha256": run.sha256 }),
        ),
        Attachment::Proposal(proposal) => {
            (Event::PROPOSAL_ATTACHED, json!({ "proposal": json::get_at_path(proposal, ["id"]) }))
        }
        Attachment::Receipt(citation) => {
            (Event::RECEIPT_ATTACHED, json!({ "receipt": citation.receipt }))
        }
    }
}
