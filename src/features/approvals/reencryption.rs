//! Re-encrypts the stored approval requests after a rotation of `GATEWAY_SECRET`.

use super::model::ApprovalRequest;
use crate::auth::Caller;
use crate::error::RequestError;
use crate::ledger::Transaction;
use crate::runtime::{RequestContext, retry_on_conflict};
use crate::store::Stored;

/// Commits one batch at a time, and returns the number of requests that it changed.
pub(crate) async fn reencrypt_requests(
    context: &RequestContext,
    admin: &Caller,
) -> Result<usize, RequestError> {
    let mut after_id = String::new();
    let mut reencrypted_count = 0;
    while let Some(batch) = retry_on_conflict(|| reencrypt_batch(context, admin, &after_id)).await?
    {
        after_id = batch.last_id;
        reencrypted_count += batch.reencrypted_count;
    }
    Ok(reencrypted_count)
}

struct Batch {
    last_id: String,
    reencrypted_count: usize,
}

/// Returns `None` if no request follows `after_id`.
async fn reencrypt_batch(
    context: &RequestContext,
    admin: &Caller,
    after_id: &str,
) -> Result<Option<Batch>, RequestError> {
    let store = context.get_store(admin.org())?;
    let rows = store.list::<ApprovalRequest>(after_id, ApprovalRequest::BATCH_SIZE).await?;
    let Some(last_id) = rows.last().map(|row| row.id.clone()) else { return Ok(None) };
    let mut writes = Vec::new();
    for mut row in rows {
        if row.value.reencrypt_payload(context.keyring(), store.org)? {
            let config = &context.settings().approvals;
            writes.push(row.value.prepare_update(row.version, config, context.now()));
        }
    }
    let reencrypted_count = writes.len();
    if reencrypted_count > 0 {
        context.commit(admin, Transaction::from_writes(writes)).await?;
    }
    Ok(Some(Batch { last_id, reencrypted_count }))
}
