//! OAuth grants. Codes and tokens contain the user's whole consent; the store only enforces single
//! use and revocation.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, CredentialClaims, RevocableCredential, UserIdentity};
use crate::catalog::Catalog;
use crate::crypto::{Hex, Sha256Digest, Signed};
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::store::{Row, Stored, Write};
use crate::time::Time;

/// How long a client may send a refresh token again, if it lost the response.
const RETRY_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Consent {
    pub(crate) id: String,
    pub(crate) principal: String,
    pub(crate) human: UserIdentity,
    /// The digest of the client's id.
    pub(crate) client: Hex<16>,
    /// `None` does not restrict the allowlist.
    pub(crate) scopes: Option<Vec<String>>,
    /// After this time the user must consent again.
    pub(crate) ends_at: Time,
    pub(crate) is_stored: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuthorizationCode {
    pub(crate) consent: Consent,
    pub(crate) client_name: String,
    pub(crate) redirect_host: String,
    /// The digest of the redirect URI.
    pub(crate) redirect: Hex<16>,
    pub(crate) challenge: String,
}

impl Signed for AuthorizationCode {
    const PREFIX: &'static str = "gmcpco_";
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AccessToken(pub(crate) Consent);

impl Signed for AccessToken {
    const PREFIX: &'static str = "gmcpat_";
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RefreshToken {
    pub(crate) consent: Consent,
    pub(crate) generation: u64,
}

impl Signed for RefreshToken {
    const PREFIX: &'static str = "gmcprt_";
}

/// Redeeming a code inserts this row, so a code can be redeemed only once.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "A user's consent that an OAuth client may act as an agent.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct Grant {
    id: String,
    principal: String,
    on_behalf_of: String,
    client_name: String,
    redirect_host: String,
    scopes: Option<Vec<String>>,
    created_at: Time,
    expires_at: Time,
    refreshes: u64,
    refreshed_at: Option<Time>,
    pub(crate) revoked_at: Option<Time>,
}

impl Stored for Grant {
    const KIND: &'static str = "grant";
}

/// The result of presenting a refresh token.
#[derive(Debug)]
pub(crate) enum Rotation {
    /// The generation of the token to issue, and the transaction to commit first.
    Next(u64, Transaction),
    /// The token was already rotated, so it may have been stolen.
    Reused,
}

impl Consent {
    pub(crate) fn compute_digest(text: &str) -> Hex<16> {
        Sha256Digest::hash_bytes(text).prefix()
    }

    /// `None` if `user` may no longer delegate to `self.principal`. An agent has no role.
    pub(crate) fn to_caller(&self, user: &Caller, expires_at: Option<Time>) -> Option<Caller> {
        let agent = user.list_delegates().find(|agent| agent.id == self.principal)?;
        let claims = CredentialClaims {
            additional_principal_ids: user.list_principal_ids().map(str::to_owned).collect(),
            expires_at,
            ..self.to_claims()
        };
        Some(Caller::with_claims(&user.access.catalog, agent, claims))
    }

    /// A caller only for revoking the grant, which must work even if its user may not delegate.
    pub(crate) fn to_revoking_caller(&self, catalog: &Arc<Catalog>) -> Option<Caller> {
        let agent = catalog.config.settings.find_principal(&self.principal)?;
        Some(Caller::with_claims(catalog, agent, self.to_claims()))
    }

    fn to_claims(&self) -> CredentialClaims {
        CredentialClaims {
            subject: Some(self.human.get_user_id().to_owned()),
            scopes: self.scopes.clone(),
            revocable: self.is_stored.then(|| RevocableCredential::Grant(self.id.clone())),
            is_delegated: true,
            ..CredentialClaims::default()
        }
    }
}

impl AuthorizationCode {
    pub(crate) fn redeem(self, now: Time) -> Transaction {
        let Consent { id, principal, human, scopes, ends_at, is_stored, .. } = self.consent;
        let grant = Grant {
            id,
            principal,
            on_behalf_of: human.get_user_id().to_owned(),
            client_name: self.client_name,
            redirect_host: self.redirect_host,
            scopes,
            created_at: now,
            expires_at: ends_at,
            refreshes: 0,
            refreshed_at: None,
            revoked_at: None,
        };
        let ttl = ends_at.saturating_duration_since(now);
        let write = is_stored.then(|| Write::insert(&grant.id, &grant).with_ttl(ttl));
        Transaction::new(LedgerEntry::new(Event::GRANT_ISSUED, &grant), write)
    }
}

impl Row<Grant> {
    pub(crate) fn rotate(&mut self, generation: u64, now: Time) -> Rotation {
        let grant = &mut self.value;
        let is_retry = generation.checked_add(1) == Some(grant.refreshes)
            && grant.refreshed_at.is_some_and(|time| now < time.saturating_add(RETRY_WINDOW));
        if is_retry {
            return Rotation::Next(grant.refreshes, Transaction::default());
        }
        if generation != grant.refreshes {
            return Rotation::Reused;
        }
        grant.refreshes = generation.saturating_add(1);
        grant.refreshed_at = Some(now);
        Rotation::Next(grant.refreshes, self.build_update(Event::GRANT_REFRESHED, None, now))
    }

    pub(crate) fn revoke(&mut self, reason: &str, now: Time) -> Transaction {
        if self.value.revoked_at.is_some() {
            return Transaction::default();
        }
        self.value.revoked_at = Some(now);
        self.build_update(Event::GRANT_REVOKED, Some(reason), now)
    }

    fn build_update(&self, event: Event, reason: Option<&str>, now: Time) -> Transaction {
        let entry =
            LedgerEntry::new(event, &serde_json::json!({ "id": self.id, "reason": reason }));
        let ttl = self.value.expires_at.saturating_duration_since(now);
        Transaction::new(entry, [Write::replace(&self.id, self.version, &self.value).with_ttl(ttl)])
    }
}

/// Uses PKCE's S256 method.
pub(crate) fn compute_pkce_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256Digest::hash_bytes(verifier).0)
}
