//! Committing a change together with the response that reports it.

use secrecy::SecretString;
use serde::Serialize;

use super::idempotency::IdempotencyError;
use super::{
    AuthorizationStateRow, Idempotency, RequestContext, RetryableError, retry_on_conflict,
};
use crate::auth::Caller;
use crate::error::RequestError;
use crate::json;
use crate::ledger::{LedgerError, Transaction};
use crate::store::StoreError;

/// A transaction that has not been committed, and the response to return once it is.
#[derive(Debug)]
pub(crate) struct PreparedChange<T> {
    pub(crate) transaction: Transaction,
    pub(crate) response: T,
    /// A member that is added to the first response only, and is never stored.
    pub(crate) one_time_secret: Option<(&'static str, SecretString)>,
}

/// The basis on which a caller may access a resource. A tool always uses `Owner`, so no role's power reaches a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessBasis {
    Owner,
    Role,
}

impl<T> PreparedChange<T> {
    pub(crate) fn new(transaction: Transaction, response: T) -> Self {
        Self { transaction, response, one_time_secret: None }
    }

    /// Makes every instance reload its authorization state, so that the change applies at once.
    pub(crate) fn with_cache_invalidation(mut self) -> Self {
        self.transaction.writes.push(AuthorizationStateRow::increment_version());
        self
    }
}

/// Calls `prepare` and commits its change, again after each write conflict. The returned change's
/// transaction is empty.
pub(crate) async fn commit_with_retry<T, E, F>(
    context: &RequestContext,
    caller: &Caller,
    idempotency: Option<&Idempotency>,
    prepare: impl Fn() -> F,
) -> Result<PreparedChange<T>, E>
where
    T: Serialize,
    E: RetryableError + From<RequestError>,
    F: Future<Output = Result<PreparedChange<T>, E>>,
{
    retry_on_conflict(|| async {
        let mut change = prepare().await?;
        let transaction = std::mem::take(&mut change.transaction);
        commit_change(context, caller, idempotency, transaction, &change.response).await?;
        Ok(change)
    })
    .await
}

/// Commits `transaction` once. With an idempotency key, `response` is stored in the same commit.
pub(crate) async fn commit_change(
    context: &RequestContext,
    caller: &Caller,
    idempotency: Option<&Idempotency>,
    mut transaction: Transaction,
    response: &impl Serialize,
) -> Result<(), RequestError> {
    let response_index = transaction.writes.len();
    if let Some(idempotency) = idempotency {
        let body = json::to_raw(response);
        transaction.writes.push(idempotency.prepare_write(context.keyring(), 200, body));
    }
    match context.commit(caller, transaction).await {
        Ok(_) => Ok(()),
        Err(LedgerError::Store(StoreError::Conflict(index))) if index == response_index => {
            Err(IdempotencyError::ConcurrentRequest.into())
        }
        Err(error) => Err(error.into()),
    }
}
