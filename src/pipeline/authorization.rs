//! Suspensions and revoked credentials, which apply to every call.

use std::sync::Arc;
use std::time::Duration;

use super::Call;
use crate::auth::Caller;
use crate::error::CallError;
use crate::runtime::{
    AuthorizationService, AuthorizationState, MAX_STATE_AGE, RequestContext, check_not_revoked,
};
use crate::store::StoreError;

/// A revoked credential must not learn even the reason that its call would have been refused.
pub(super) async fn mask_if_revoked(
    context: &RequestContext,
    caller: &Caller,
    error: CallError,
) -> CallError {
    match check_not_revoked(context, caller).await {
        Ok(()) => error,
        Err(revoked) => revoked.into(),
    }
}

/// Returns `None` in log-only mode, unless `call` requires a store.
pub(super) fn get_authorization_service<'a>(
    context: &'a RequestContext,
    call: &Call<'_>,
) -> Result<Option<AuthorizationService<'a>>, StoreError> {
    match AuthorizationService::new(context, call.caller().org()) {
        Ok(service) => Ok(Some(service)),
        Err(error) if call.requires_store => Err(error),
        Err(_) => Ok(None),
    }
}

/// Checks suspensions and revocation, from the cache where that is safe.
pub(super) async fn check_cached_authorization(
    service: AuthorizationService<'_>,
    call: &Call<'_>,
) -> Result<Arc<AuthorizationState>, CallError> {
    let max_age = if call.needs_start_record() {
        // The commit of `tool.started` will show whether the cache was current.
        Duration::MAX
    } else if call.tool().is_read_only() {
        MAX_STATE_AGE
    } else {
        // A built-in commits its own change, so no earlier commit can report a suspension.
        Duration::ZERO
    };
    let state = service.get_state(max_age).await?;
    if call.check_suspensions(&state).is_err() {
        // The suspension may have been removed since.
        return Box::pin(call.check_authorization(service)).await;
    }
    service.check_credential(&state, call.caller()).await?;
    Ok(state)
}
