//! Prepares the changes to an organisation's machine identities.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::{Caller, Identity, KeyOwner, MintedKey};
use crate::config::Settings;
use crate::error::{DomainError, ErrorCode, FieldError, RequestError};
use crate::ledger::{Actor, Event, LedgerEntry, TenantLedger, Transaction};
use crate::runtime::PreparedChange;
use crate::store::{ReadOnlyStore, StoreError, Write};
use crate::text::{did_you_mean, truncate_name};
use crate::time::Time;

const MAX_DISPLAY_NAME_BYTES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct IdentityService<'a> {
    pub(super) ledger: &'a TenantLedger,
    pub(super) settings: &'a Settings,
    pub(super) admin: &'a Caller,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct IdentityRequest {
    id: String,
    display_name: Option<String>,
    #[serde(default)]
    scopes: Vec<String>,
    expires_at: Option<Time>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct MintedIdentity {
    #[serde(flatten)]
    identity: Identity,
    /// The agent's key. It is not stored, so a replayed response does not have it.
    // Always `None`: the route adds the member from `one_time_secret`.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum IdentityError {
    #[error("the id `{0}` is or was in use; choose another")]
    IdInUse(String),
    #[error("no identity was minted with that id; a configured principal can be suspended")]
    NotMinted,
    #[error("the config defines no scope `{scope}`{hint}")]
    UnknownScope { scope: String, hint: String },
    #[error("`expiresAt` has passed; give a later time")]
    ExpiryInPast,
}

impl DomainError for IdentityError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::IdInUse(_) => ErrorCode::conflict("id_in_use"),
            Self::NotMinted => ErrorCode::not_found("not_found"),
            Self::UnknownScope { .. } | Self::ExpiryInPast => ErrorCode::invalid("invalid_field"),
        }
    }
}

/// Whether `id` is a configured or a minted principal of the organisation of `store`.
pub(crate) async fn principal_exists(
    settings: &Settings,
    store: ReadOnlyStore,
    id: &str,
) -> Result<bool, StoreError> {
    let is_configured = settings.list_org_principals(store.org).any(|principal| principal.id == id);
    Ok(is_configured || store.read::<Identity>(id).await?.is_some())
}

impl IdentityService<'_> {
    pub(super) async fn list_identities(self) -> Result<Vec<Identity>, StoreError> {
        let rows = self.store().list_all().await?;
        Ok(rows.into_iter().map(|row| row.value).collect())
    }

    pub(super) async fn prepare_mint(
        self,
        request: IdentityRequest,
        now: Time,
    ) -> Result<PreparedChange<MintedIdentity>, RequestError> {
        let identity = self.build_identity(request, now)?;
        let id = &identity.id;
        // A principal that was removed from the config is still an actor on the ledger.
        if Actor::is_reserved(id)
            || principal_exists(self.settings, self.store(), id).await?
            || self.ledger.has_actor(id).await?
        {
            return Err(IdentityError::IdInUse(identity.id).into());
        }
        let (key, key_text) = MintedKey::generate(self.admin.org())?;
        let writes = [
            Write::insert(id, &identity),
            Write::insert(&key.get_row_id(), &KeyOwner { identity: id.clone() }),
        ];
        Ok(PreparedChange {
            transaction: Transaction::new(
                LedgerEntry::new(Event::IDENTITY_MINTED, &identity),
                writes,
            ),
            response: MintedIdentity { identity, key: None },
            one_time_secret: Some(("key", key_text)),
        })
    }

    pub(super) async fn prepare_revoke(
        self,
        id: &str,
        now: Time,
    ) -> Result<PreparedChange<Identity>, RequestError> {
        let row = self.store().read::<Identity>(id).await?.ok_or(IdentityError::NotMinted)?;
        if row.value.revoked_at.is_some() {
            return Ok(PreparedChange::new(Transaction::default(), row.value));
        }
        let identity = Identity { revoked_at: Some(now), ..row.value };
        let transaction = Transaction::new(
            LedgerEntry::new(Event::IDENTITY_REVOKED, &identity),
            [Write::replace(id, row.version, &identity)],
        );
        Ok(PreparedChange::new(transaction, identity).with_cache_invalidation())
    }

    fn build_identity(self, request: IdentityRequest, now: Time) -> Result<Identity, RequestError> {
        let IdentityRequest { id, display_name, mut scopes, expires_at } = request;
        FieldError::check_identifier("id", &id)?;
        let display_name = display_name.unwrap_or_else(|| id.clone());
        FieldError::check_length("displayName", &display_name, MAX_DISPLAY_NAME_BYTES)?;
        self.check_scopes(&scopes)?;
        scopes.sort();
        scopes.dedup();
        if expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(IdentityError::ExpiryInPast.into());
        }
        Ok(Identity {
            id,
            display_name,
            scopes,
            created_at: now,
            created_by: self.admin.format_name(),
            expires_at,
            revoked_at: None,
        })
    }

    fn check_scopes(self, scopes: &[String]) -> Result<(), IdentityError> {
        let defined_scopes = self.admin.access.get_organisation_config().list_scopes();
        for scope in scopes {
            if !defined_scopes.contains_key(scope.as_str()) {
                let scope = truncate_name(scope);
                let hint = did_you_mean(scope, defined_scopes.keys().copied());
                return Err(IdentityError::UnknownScope { scope: scope.to_owned(), hint });
            }
        }
        Ok(())
    }

    fn store(self) -> ReadOnlyStore {
        self.ledger.tenant.as_read_only()
    }
}
