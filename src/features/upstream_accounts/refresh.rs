//! Reads a connection's access token, and refreshes it when needed. A refresh token may be single-use, so
//! a refresh holds a lease on the connection's row.

use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;

use super::AccountRef;
use super::model::{
    Connection, Secrets, decrypt_secrets, prepare_lease, prepare_removal, prepare_renewal,
};
use crate::error::RequestError;
use crate::ledger::Actor;
use crate::runtime::{Poller, RequestContext, RetryError, retry_on_conflict};
use crate::store::Row;
use crate::time::Time;
use crate::upstream::oauth_client::{OAuthClientError, OAuthHttpClient, Tokens};

/// Longer than the timeout of a request to the authorization server.
const LEASE_DURATION: Duration = Duration::from_secs(15);
const POLL_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// Returns `None` if a user must connect the account. The server has just refused `rejected_token`.
pub(super) async fn get_stored_token(
    context: &RequestContext,
    account: &AccountRef<'_>,
    actor: &Actor,
    rejected_token: Option<&str>,
) -> Result<Option<String>, RequestError> {
    let poller = Poller::new(POLL_INTERVAL, POLL_TIMEOUT);
    let history = Mutex::new(PollHistory {
        was_rejected: rejected_token.is_some(),
        stale_token: rejected_token.map(str::to_owned),
        observed_lease: None,
    });
    loop {
        match retry_on_conflict(|| poll_connection(context, account, actor, &history)).await? {
            PollOutcome::Usable(token) => return Ok(Some(token)),
            PollOutcome::NotConnected => return Ok(None),
            PollOutcome::LeaseHeldElsewhere => {}
            PollOutcome::LeaseAcquired(refresh) => {
                // A separate task, since cancelling the request during a refresh would lose the grant.
                let task = tokio::spawn(refresh.run());
                match task.await.map_err(|_| RetryError::Contended)?? {
                    RefreshOutcome::Refreshed(token) => return Ok(Some(token)),
                    RefreshOutcome::Failed(error) => return Err(account.wrap_error(error)),
                    RefreshOutcome::RowChanged => {}
                }
            }
        }
        if !poller.wait().await {
            return Err(RetryError::Contended.into());
        }
    }
}

/// What one request has seen in its earlier reads of the row.
struct PollHistory {
    /// Whether the server has refused a token during this request.
    was_rejected: bool,
    /// The access token that must be replaced.
    stale_token: Option<String>,
    /// The expiry of another request's lease, and when this request first read it.
    observed_lease: Option<(Time, Instant)>,
}

enum TokenAction {
    Use,
    Reconnect,
    Wait,
    Refresh { refresh_token: String },
}

enum PollOutcome {
    Usable(String),
    NotConnected,
    LeaseHeldElsewhere,
    LeaseAcquired(Box<Refresh>),
}

/// One use of a refresh token. It releases the lease of `leased_row`.
struct Refresh {
    context: RequestContext,
    org: String,
    actor: Actor,
    leased_row: Row<Connection>,
    secrets: Secrets,
    refresh_token: String,
    http_client: OAuthHttpClient,
    client_secret: Option<SecretString>,
    has_configured_client: bool,
}

/// The result of the token request.
enum RefreshResponse {
    Renewed(Box<Secrets>),
    /// The user must connect the account again.
    GrantInvalid,
    Failed(OAuthClientError),
}

enum StoreOutcome {
    Stored,
    /// Another request has removed, reconnected or refreshed the account since the lease was acquired.
    Superseded,
}

enum RefreshOutcome {
    Refreshed(String),
    Failed(OAuthClientError),
    /// The row was removed or replaced, and must be read again.
    RowChanged,
}

impl PollHistory {
    fn decide_action(
        &mut self,
        tokens: &Tokens,
        leased_until: Option<Time>,
        now: Time,
    ) -> TokenAction {
        let is_usable = match &self.stale_token {
            // A token that has replaced the stale one was just issued, so a refresh could not improve it.
            Some(stale_token) => *stale_token != tokens.access,
            None => !tokens.is_refresh_due(now),
        };
        if is_usable {
            return TokenAction::Use;
        }
        self.stale_token = Some(tokens.access.clone());
        let Some(refresh_token) = &tokens.refresh else {
            return if self.was_rejected { TokenAction::Reconnect } else { TokenAction::Use };
        };
        if let Some(expiry) = leased_until
            && now < expiry
        {
            // The holder's clock may be ahead, so the wait is also bounded by this instance's clock.
            self.observed_lease.take_if(|(observed_expiry, _)| *observed_expiry != expiry);
            let (_, first_read_at) = self.observed_lease.get_or_insert((expiry, Instant::now()));
            if first_read_at.elapsed() < LEASE_DURATION {
                return TokenAction::Wait;
            }
        }
        TokenAction::Refresh { refresh_token: refresh_token.clone() }
    }
}

/// Reads the row once, and acquires its lease if this request must refresh the token.
async fn poll_connection(
    context: &RequestContext,
    account: &AccountRef<'_>,
    actor: &Actor,
    history: &Mutex<PollHistory>,
) -> Result<PollOutcome, RequestError> {
    let tenant = context.get_tenant(account.org)?;
    let Some(mut row) = tenant.store().read::<Connection>(&account.id).await? else {
        return Ok(PollOutcome::NotConnected);
    };
    let Some(secrets) = decrypt_secrets(&row, context.get_vault(account.org)) else {
        return Ok(PollOutcome::NotConnected);
    };
    let now = context.now();
    let action = history.lock().decide_action(&secrets.tokens, row.value.leased_until, now);
    let refresh_token = match action {
        TokenAction::Use => return Ok(PollOutcome::Usable(secrets.tokens.access)),
        TokenAction::Reconnect => return Ok(PollOutcome::NotConnected),
        TokenAction::Wait => return Ok(PollOutcome::LeaseHeldElsewhere),
        TokenAction::Refresh { refresh_token } => refresh_token,
    };
    tenant.commit(actor, prepare_lease(&mut row, Some(now.saturating_add(LEASE_DURATION)))).await?;
    Ok(PollOutcome::LeaseAcquired(Box::new(Refresh {
        context: context.clone(),
        org: account.org.to_owned(),
        actor: actor.clone(),
        leased_row: row,
        secrets,
        refresh_token,
        http_client: account.http_client,
        client_secret: account.client_secret().map(SecretString::from),
        has_configured_client: account.oauth.client_id.is_some(),
    })))
}

impl Refresh {
    async fn run(self) -> Result<RefreshOutcome, RequestError> {
        let response = self.request_tokens().await;
        let stored = retry_on_conflict(|| self.store_response(&response)).await?;
        Ok(match (response, stored) {
            (RefreshResponse::Renewed(secrets), StoreOutcome::Stored) => {
                RefreshOutcome::Refreshed(secrets.tokens.access)
            }
            (RefreshResponse::Failed(error), _) => RefreshOutcome::Failed(error),
            (RefreshResponse::Renewed(_), StoreOutcome::Superseded)
            | (RefreshResponse::GrantInvalid, _) => RefreshOutcome::RowChanged,
        })
    }

    async fn request_tokens(&self) -> RefreshResponse {
        let Secrets { registration, scopes, .. } = &self.secrets;
        let client_secret = self.client_secret.as_ref().map(ExposeSecret::expose_secret);
        match registration
            .refresh_tokens(self.http_client, client_secret, &self.refresh_token)
            .await
        {
            Ok(tokens) => RefreshResponse::Renewed(Box::new(Secrets {
                registration: registration.clone(),
                tokens,
                scopes: scopes.clone(),
            })),
            Err(OAuthClientError::InvalidGrant) => RefreshResponse::GrantInvalid,
            // The server has deleted the dynamic registration, which only a new connection replaces.
            Err(OAuthClientError::Refused(code))
                if code == "invalid_client" && !self.has_configured_client =>
            {
                RefreshResponse::GrantInvalid
            }
            Err(error) => RefreshResponse::Failed(error),
        }
    }

    async fn store_response(
        &self,
        response: &RefreshResponse,
    ) -> Result<StoreOutcome, RequestError> {
        let context = &self.context;
        let tenant = context.get_tenant(&self.org)?;
        let row = tenant.store().read::<Connection>(&self.leased_row.id).await?;
        let Some(mut row) = row.filter(|row| row.value.has_same_tokens(&self.leased_row.value))
        else {
            return Ok(StoreOutcome::Superseded);
        };
        let transaction = match response {
            RefreshResponse::Renewed(secrets) => {
                prepare_renewal(&mut row, context.get_vault(&self.org), secrets, context.now())?
            }
            RefreshResponse::GrantInvalid => prepare_removal(&row),
            RefreshResponse::Failed(_) => prepare_lease(&mut row, None),
        };
        tenant.commit(&self.actor, transaction).await?;
        Ok(StoreOutcome::Stored)
    }
}
