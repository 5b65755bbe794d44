//! Reads the authorization state, and checks credentials against it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::activation::Activation;
use super::{AuthorizationState, AuthorizationStateRow, TenantState};
use crate::auth::{
    AuthenticationError, Caller, Grant, Identity, KeyOwner, MintedKey, RevocableCredential,
};
use crate::error::RequestError;
use crate::policy::check_suspensions;
use crate::runtime::{RequestContext, retry_on_conflict};
use crate::store::{Row, StoreError};

/// How long a read-only call may rely on the cache. Below the documented five seconds.
pub(crate) const MAX_STATE_AGE: Duration = Duration::from_secs(4);

/// Anyone can send guessed keys, so their lookups must not take all of the store's connections.
static KEY_LOOKUPS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct AuthorizationService<'a> {
    context: &'a RequestContext,
    tenant: &'a TenantState,
}

/// Refuses a minted key or an OAuth grant that has been revoked, on any instance.
pub(crate) async fn check_not_revoked(
    context: &RequestContext,
    caller: &Caller,
) -> Result<(), RequestError> {
    if caller.claims.revocable.is_none() {
        return Ok(());
    }
    let Ok(service) = AuthorizationService::new(context, caller.org()) else { return Ok(()) };
    Box::pin(service.load_state_for(caller)).await?;
    Ok(())
}

/// As [`check_not_revoked`], and also refuses a caller who is suspended.
pub(crate) async fn check_active(
    context: &RequestContext,
    caller: &Caller,
) -> Result<(), RequestError> {
    let Ok(service) = AuthorizationService::new(context, caller.org()) else { return Ok(()) };
    let state = service.load_state_for(caller).await?;
    Ok(check_suspensions(&state.suspensions, |target| target.matches_caller(caller))?)
}

impl<'a> AuthorizationService<'a> {
    /// Fails if the gateway runs log-only.
    pub(crate) fn new(context: &'a RequestContext, org: &str) -> Result<Self, StoreError> {
        Ok(Self { context, tenant: context.get_tenant(org)? })
    }

    /// Returns the cached state, unless it is older than `max_age`.
    pub(crate) async fn get_state(
        self,
        max_age: Duration,
    ) -> Result<Arc<AuthorizationState>, RequestError> {
        match self.tenant.get_cached_state(max_age) {
            Some(state) => Ok(state),
            None => Box::pin(self.load_state()).await,
        }
    }

    /// Reads the store. It first records the snapshot's config, if the newest on the ledger is another.
    pub(crate) async fn load_state(self) -> Result<Arc<AuthorizationState>, RequestError> {
        retry_on_conflict(|| async move {
            loop {
                let started_at = self.context.now();
                let row = self.tenant.store().read(AuthorizationStateRow::ID).await?;
                let (version, row) = Row::into_parts_or_default(row);
                let activation = Activation::new(self.context, self.tenant);
                if !activation.is_due(&row) {
                    return Ok(self.tenant.update_cache(version, row, started_at));
                }
                // This increments the row's version, so the row is read again.
                activation.record(version, row).await?;
            }
        })
        .await
    }

    /// As [`load_state`](Self::load_state), and refuses `caller` if its credential is revoked.
    pub(crate) async fn load_state_for(
        self,
        caller: &Caller,
    ) -> Result<Arc<AuthorizationState>, RequestError> {
        let state = self.load_state().await?;
        self.check_credential(&state, caller).await?;
        Ok(state)
    }

    /// Refuses `caller` if its credential is revoked at the version of `state`.
    pub(crate) async fn check_credential(
        self,
        state: &AuthorizationState,
        caller: &Caller,
    ) -> Result<(), RequestError> {
        match &caller.claims.revocable {
            Some(RevocableCredential::Key(key)) => {
                self.resolve_minted_key(state, *key).await.map(drop)
            }
            Some(RevocableCredential::Grant(id)) if !state.valid_grants.lock().contains(id) => {
                let grant = Box::pin(self.tenant.store().read::<Grant>(id)).await?;
                if grant.is_none_or(|grant| grant.value.revoked_at.is_some()) {
                    return Err(AuthenticationError::Invalid.into());
                }
                state.valid_grants.lock().insert(id.clone());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(in crate::runtime) async fn resolve_minted_key(
        self,
        state: &AuthorizationState,
        key: MintedKey,
    ) -> Result<Arc<Caller>, RequestError> {
        let cached = state.minted_callers.lock().get(&key).cloned();
        let caller = match cached {
            Some(caller) => caller,
            None => Box::pin(self.load_minted_caller(state, key)).await?,
        };
        let caller = caller.ok_or(AuthenticationError::Invalid)?;
        if caller.claims.expires_at.is_some_and(|expiry| expiry <= self.context.now()) {
            return Err(AuthenticationError::Expired.into());
        }
        Ok(caller)
    }

    /// Caches only a key that was minted, so that guesses cannot fill the memory.
    async fn load_minted_caller(
        self,
        state: &AuthorizationState,
        key: MintedKey,
    ) -> Result<Option<Arc<Caller>>, StoreError> {
        let _permit = KEY_LOOKUPS.acquire().await;
        let store = self.tenant.store();
        let Some(owner) = store.read::<KeyOwner>(&key.get_row_id()).await? else { return Ok(None) };
        let identity = store.read::<Identity>(&owner.value.identity).await?;
        let catalog = self.context.catalog();
        let caller =
            identity.and_then(|row| row.value.into_caller(catalog, store.org, key)).map(Arc::new);
        state.minted_callers.lock().insert(key, caller.clone());
        Ok(caller)
    }
}
