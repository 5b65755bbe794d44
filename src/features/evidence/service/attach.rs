//! Validates a requested attachment and adds it to a claim.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::Deserialize;

use super::read::read_claim;
use crate::auth::Caller;
use crate::crypto::{self, Sha256Digest};
use crate::error::{FieldError, NotFound, RequestError};
use crate::features::evidence::error::AttachError;
use crate::features::evidence::model::{Attachment, Citation, Document, TokenEvent};
use crate::features::spend::{ProposalState, read_proposal};
use crate::json;
use crate::ledger::Receipt;
use crate::money::Cents;
use crate::runtime::{
    AccessBasis, Idempotency, PreparedChange, ReadOnlyContext, RequestContext, commit_with_retry,
};
use crate::time::Time;

const DEFAULT_DOCUMENT_NAME: &str = "source.txt";
const MAX_DOCUMENT_NAME_BYTES: usize = 255;
const MAX_MODEL_NAME_BYTES: usize = 200;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct AttachRequest {
    claim_id: String,
    document: Option<NewDocument>,
    tokens: Option<NewTokens>,
    proposal_id: Option<String>,
    receipt: Option<Receipt>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewDocument {
    name: Option<String>,
    content: Option<String>,
    content_base64: Option<String>,
    sha256: Option<Sha256Digest>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewTokens {
    model: String,
    tokens: u64,
    amount_cents: Cents,
}

/// `basis` applies to the claim, and also to an attached proposal or ledger record.
pub(crate) async fn attach_to_claim(
    context: &RequestContext,
    caller: &Caller,
    request: AttachRequest,
    basis: AccessBasis,
    idempotency: Option<&Idempotency>,
) -> Result<Attachment, RequestError> {
    let AttachRequest { claim_id, document, tokens, proposal_id, receipt } = request;
    let attachment = match (document, tokens, proposal_id, receipt) {
        (Some(document), None, None, None) => {
            Attachment::Document(document.into_document(caller, context.now())?)
        }
        (None, Some(tokens), None, None) => {
            Attachment::Tokens(tokens.into_event(&claim_id, context.now())?)
        }
        (None, None, Some(id), None) => load_proposal(context, caller, &id, basis).await?,
        (None, None, None, Some(receipt)) => load_citation(context, caller, receipt, basis).await?,
        _ => return Err(AttachError::AmbiguousAttachment.into()),
    };
    let store = context.get_store(caller.org())?;
    let prepare = || async {
        let mut row = read_claim(store, caller, &claim_id, basis).await?;
        let (transaction, stored) = row.value.add_attachment(row.version, attachment.clone())?;
        Ok::<_, RequestError>(PreparedChange::new(transaction, stored))
    };
    Ok(commit_with_retry(context, caller, idempotency, prepare).await?.response)
}

async fn load_proposal(
    context: &ReadOnlyContext,
    caller: &Caller,
    id: &str,
    basis: AccessBasis,
) -> Result<Attachment, RequestError> {
    let proposal = read_proposal(context.get_store(caller.org())?, id).await?.value;
    if basis == AccessBasis::Owner && !proposal.is_owned_by(caller) {
        return Err(NotFound("proposal").into());
    }
    let now = context.now();
    if proposal.get_state(now) != ProposalState::Settled {
        return Err(AttachError::ProposalNotSettled.into());
    }
    Ok(Attachment::Proposal(json::to_raw(&proposal.into_view(now))))
}

async fn load_citation(
    context: &RequestContext,
    caller: &Caller,
    receipt: Receipt,
    basis: AccessBasis,
) -> Result<Attachment, RequestError> {
    match context.get_tenant(caller.org())?.ledger.find_verified_record(receipt).await? {
        Some(record) if basis == AccessBasis::Role || record.actor == caller.actor => {
            Ok(Attachment::Receipt(Citation { receipt, record: record.line }))
        }
        _ => Err(AttachError::UnknownReceipt.into()),
    }
}

impl NewDocument {
    fn into_document(self, caller: &Caller, now: Time) -> Result<Document, RequestError> {
        let name = self.name.unwrap_or_else(|| DEFAULT_DOCUMENT_NAME.to_owned());
        FieldError::check_length("name", &name, MAX_DOCUMENT_NAME_BYTES)?;
        let content = match (self.content, self.content_base64) {
            (Some(_), Some(_)) => return Err(AttachError::AmbiguousContent.into()),
            (None, Some(encoded)) => Some(decode_base64(encoded)?),
            (text, None) => text.map(String::into_bytes),
        };
        let sha256 = match (content.as_ref().map(Sha256Digest::hash_bytes), self.sha256) {
            (Some(actual), Some(expected)) if actual != expected => {
                return Err(AttachError::DigestMismatch.into());
            }
            (Some(digest), _) | (None, Some(digest)) => digest,
            (None, None) => return Err(AttachError::MissingContent.into()),
        };
        if sha256 == Sha256Digest::hash_bytes("") {
            return Err(AttachError::EmptyDocument.into());
        }
        Ok(Document {
            id: crypto::generate_id("doc")?,
            name,
            sha256,
            bytes: content.map(|bytes| bytes.len()),
            attached_by: caller.format_name(),
            at: now,
        })
    }
}

impl NewTokens {
    fn into_event(self, claim_id: &str, now: Time) -> Result<TokenEvent, RequestError> {
        FieldError::check_length("model", &self.model, MAX_MODEL_NAME_BYTES)?;
        Ok(TokenEvent {
            id: crypto::generate_id("tok")?,
            claim_id: claim_id.to_owned(),
            model: self.model,
            tokens: self.tokens,
            amount_cents: self.amount_cents,
            at: now,
        })
    }
}

/// Ignores whitespace, since the `base64` command wraps its output.
fn decode_base64(mut encoded: String) -> Result<Vec<u8>, AttachError> {
    encoded.retain(|character| !character.is_ascii_whitespace());
    STANDARD_PAD_INDIFFERENT.decode(encoded).map_err(|_| AttachError::InvalidBase64)
}
