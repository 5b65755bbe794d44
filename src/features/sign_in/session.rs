//! Opens, resumes and closes browser sessions. A session is valid on every instance.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::json;

use super::SessionError;
use crate::auth::{AuthenticationError, Caller, OpenSession, SessionCookie, UserIdentity};
use crate::crypto::{self, Sha256Digest, Signed};
use crate::error::{ErrorKind, RequestError};
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::runtime::{
    IdentityProvider, ReadOnlyContext, RequestContext, SignInError, check_active,
    record_denied_request,
};
use crate::store::Write;
use crate::upstream::oauth_client::{Callback, PendingAuthorization};

const KEY_ENCRYPTION_CONTEXT: &[&str] = &["session"];

pub(crate) struct Session {
    pub(crate) user: UserIdentity,
    pub(crate) caller: Arc<Caller>,
    /// The cookie's value. Signed form fields are bound to it.
    pub(crate) token: String,
}

impl Session {
    pub(crate) const LIFETIME: Duration = Duration::from_hours(1);

    /// A prefix of the row's id correlates the session's two records.
    fn build_entry(&self, event: Event) -> LedgerEntry {
        LedgerEntry::new(
            event,
            &json!({ "session": Sha256Digest::hash_bytes(&self.token).prefix::<8>() }),
        )
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({})", self.user.get_user_id())
    }
}

/// `token` is the value of the session cookie.
pub(crate) async fn resume_session(
    context: &ReadOnlyContext,
    token: String,
) -> Result<Session, RequestError> {
    let keyring = context.keyring();
    let (cookie, _) = SessionCookie::verify(keyring, context.get_audience(), &token, context.now())
        .map_err(AuthenticationError::from)?;
    let has_store = context.has_store();
    let user = match cookie {
        SessionCookie::Stored { human, .. } if has_store => Some(human),
        SessionCookie::Key(encrypted) if !has_store => {
            let key = keyring.decrypt(KEY_ENCRYPTION_CONTEXT, &encrypted).ok();
            key.and_then(|key| find_user_by_key(context, key.expose_secret()))
        }
        SessionCookie::IdToken(id_token) if !has_store && has_provider_sign_in(context) => {
            let claims = get_provider(context)?.verify_id_token(&id_token).await?;
            Some(UserIdentity::Provider(claims.user))
        }
        _ => None,
    };
    let user = user.ok_or(AuthenticationError::Invalid)?;
    let caller = resolve_user(context, &user).ok_or(AuthenticationError::Invalid)?;
    if has_store {
        let store = context.get_store(caller.org())?;
        let row = store.read::<OpenSession>(&OpenSession::compute_row_id(&token)).await?;
        row.ok_or(AuthenticationError::Invalid)?;
    }
    Ok(Session { user, caller, token })
}

/// With a store, this invalidates every copy of the cookie.
pub(super) async fn close_session(
    context: &RequestContext,
    session: &Session,
) -> Result<(), RequestError> {
    let mut transaction = Transaction::from(session.build_entry(Event::SESSION_CLOSED));
    if context.has_store() {
        transaction.writes.push(Write::delete_if_present::<OpenSession>(
            &OpenSession::compute_row_id(&session.token),
        ));
    }
    context.commit(&session.caller, transaction).await?;
    Ok(())
}

pub(super) async fn open_key_session(
    context: &RequestContext,
    key: &str,
) -> Result<Session, RequestError> {
    let key = key.trim();
    let user = find_user_by_key(context, key).ok_or(SessionError::NotHumanKey)?;
    let encrypted_key = context.keyring().encrypt(KEY_ENCRYPTION_CONTEXT, key)?;
    open_session(context, user, SessionCookie::Key(encrypted_key)).await
}

pub(super) async fn open_provider_session(
    context: &RequestContext,
    authorization: &PendingAuthorization,
    callback: &Callback,
) -> Result<Session, RequestError> {
    let (user, id_token) = get_provider(context)?.finish_sign_in(authorization, callback).await?;
    open_session(context, UserIdentity::Provider(user), SessionCookie::IdToken(id_token)).await
}

pub(super) fn has_provider_sign_in(context: &ReadOnlyContext) -> bool {
    get_provider(context).is_ok_and(IdentityProvider::has_sign_in)
}

pub(super) fn get_provider(context: &ReadOnlyContext) -> Result<&IdentityProvider, SignInError> {
    context.snapshot.identity_provider.as_deref().ok_or(SignInError::NotConfigured)
}

async fn open_session(
    context: &RequestContext,
    user: UserIdentity,
    log_only_cookie: SessionCookie,
) -> Result<Session, RequestError> {
    let caller = resolve_user(context, &user).ok_or(SessionError::NoMappedGroup)?;
    if let Err(error) = check_active(context, &caller).await {
        if let ErrorKind::Forbidden(reason) = error.code.kind {
            record_denied_request(context, &caller, "sign-in", reason).await;
        }
        return Err(error);
    }
    let cookie = if context.has_store() {
        SessionCookie::Stored { human: user.clone(), nonce: crypto::generate_random_bytes()? }
    } else {
        log_only_cookie
    };
    let expires_at = context.now().saturating_add(Session::LIFETIME);
    let token = cookie.sign(context.keyring(), context.get_audience(), expires_at);
    let session = Session { user, caller, token };
    let mut transaction = Transaction::from(session.build_entry(Event::SESSION_OPENED));
    if context.has_store() {
        let write = Write::insert(&OpenSession::compute_row_id(&session.token), &OpenSession);
        transaction.writes.push(write.with_ttl(Session::LIFETIME));
    }
    context.commit(&session.caller, transaction).await?;
    Ok(session)
}

fn resolve_user(context: &ReadOnlyContext, user: &UserIdentity) -> Option<Arc<Caller>> {
    user.to_caller(context.catalog(), &context.snapshot.keys, context.keyring())
}

fn find_user_by_key(context: &ReadOnlyContext, key: &str) -> Option<UserIdentity> {
    UserIdentity::from_key(key.as_bytes(), &context.snapshot.keys, context.keyring())
}
