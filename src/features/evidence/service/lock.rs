//! Locks a claim, and builds the envelope of its sealed pack.

use schemars::JsonSchema;
use serde::Deserialize;

use super::read::{read_claim, read_engine_runs};
use crate::auth::Caller;
use crate::config::Role;
use crate::crypto::Sha256Digest;
use crate::error::{AccessError, FieldError, RequestError};
use crate::features::evidence::model::{
    ClaimApproval, ClaimError, ClaimView, Envelope, SealedPack,
};
use crate::runtime::{AccessBasis, Idempotency, PreparedChange, RequestContext, commit_with_retry};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockRequest {
    digest: Option<Sha256Digest>,
    notes: Option<String>,
}

pub(crate) async fn lock_claim(
    context: &RequestContext,
    approver: &Caller,
    id: &str,
    request: LockRequest,
    idempotency: Option<&Idempotency>,
) -> Result<ClaimView, RequestError> {
    AccessError::require_role(approver, Role::Approver)?;
    let notes = FieldError::check_notes(request.notes)?;
    let store = context.get_store(approver.org())?;
    // Computed before the first attempt, so that a retry never seals a concurrent attachment.
    let reviewed_digest = match request.digest {
        Some(digest) => digest,
        None => read_claim(store, approver, id, AccessBasis::Role).await?.value.compute_digest(),
    };
    let approval = ClaimApproval { approver, reviewed_digest, notes };
    let prepare = || async {
        let mut row = read_claim(store, approver, id, AccessBasis::Role).await?;
        let runs = read_engine_runs(store, &row.value).await?;
        let key = context.keyring().signing_key();
        let transaction =
            row.value.prepare_lock(row.version, &approval, runs, key, context.now())?;
        Ok::<_, RequestError>(PreparedChange::new(transaction, row.value.into_view()))
    };
    Ok(commit_with_retry(context, approver, idempotency, prepare).await?.response)
}

pub(crate) async fn build_envelope(
    context: &RequestContext,
    caller: &Caller,
    claim_id: &str,
) -> Result<Envelope, RequestError> {
    let ledger = context.get_tenant(caller.org())?.ledger;
    let store = ledger.tenant.as_read_only();
    let basis = if caller.has_any_role() { AccessBasis::Role } else { AccessBasis::Owner };
    // Fails unless `caller` may read the claim.
    read_claim(store, caller, claim_id, basis).await?;
    let sealed = store.read::<SealedPack>(claim_id).await?.ok_or(ClaimError::NotLocked)?.value;
    let seal_record = ledger.find_seal_record(claim_id).await?;
    let rotation_proofs = ledger.list_handovers().await?;
    Ok(Envelope::new(sealed, seal_record, rotation_proofs, context.keyring().signing_key()))
}
