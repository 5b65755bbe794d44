//! Rotates and revokes stored grants.

use crate::auth::{Caller, Grant, Rotation};
use crate::error::{NotFound, RequestError};
use crate::runtime::{
    PreparedChange, ReadOnlyContext, RequestContext, commit_with_retry, retry_on_conflict,
};

#[derive(Debug)]
pub(super) enum RotationOutcome {
    /// The generation of the refresh token to issue.
    Rotated(u64),
    /// The presented refresh token was already rotated.
    Reused,
    /// The grant is revoked or does not exist.
    Revoked,
}

/// `generation` is that of the presented refresh token.
pub(super) async fn rotate_grant(
    context: &RequestContext,
    caller: &Caller,
    grant_id: &str,
    generation: u64,
) -> Result<RotationOutcome, RequestError> {
    retry_on_conflict(|| async move {
        let row = context.get_store(caller.org())?.read::<Grant>(grant_id).await?;
        let Some(mut row) = row.filter(|row| row.value.revoked_at.is_none()) else {
            return Ok(RotationOutcome::Revoked);
        };
        match row.rotate(generation, context.now()) {
            Rotation::Next(next_generation, transaction) => {
                context.commit(caller, transaction).await?;
                Ok(RotationOutcome::Rotated(next_generation))
            }
            Rotation::Reused => Ok(RotationOutcome::Reused),
        }
    })
    .await
}

pub(super) async fn revoke_grant(
    context: &RequestContext,
    caller: &Caller,
    grant_id: &str,
    reason: &str,
) -> Result<(), RequestError> {
    let prepare = || prepare_revocation(context, caller.org(), grant_id, reason);
    commit_with_retry(context, caller, None, prepare).await?;
    Ok(())
}

/// The change is empty if the grant is already revoked. `reason` is recorded on the ledger.
pub(super) async fn prepare_revocation(
    context: &ReadOnlyContext,
    org: &str,
    grant_id: &str,
    reason: &str,
) -> Result<PreparedChange<Grant>, RequestError> {
    let row = context.get_store(org)?.read::<Grant>(grant_id).await?;
    let mut row = row.ok_or(NotFound("grant"))?;
    let transaction = row.revoke(reason, context.now());
    let change = PreparedChange::new(transaction, row.value);
    if change.transaction.writes.is_empty() {
        return Ok(change);
    }
    Ok(change.with_cache_invalidation())
}
